"""One damped round of loopy max-product, on CPU and on any device.

Each factor keeps a message to each of its variables: for each state, the best log score that the
factor and its other variables can add. A state's belief is its field plus the messages to it.
Arrays have the rows last: beliefs are [total states, rows] and messages [entries, rows], an entry
being one state of one variable of one factor.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.models.factor.tables import places_within, starts, table_ranges
from anympe_lightning.runtime.compiled import Array, kernel


class Entries(NamedTuple):
    """A slot is one variable of one factor. Factors of one variable send no messages."""

    slot_start: Array  # [slots + 1]
    slot: Array  # [entries]
    state: Array  # [entries], among the total states


def lay_out_entries(t: Tables) -> Entries:
    arities = np.diff(t.scope_start)
    counts = t.sizes[t.scope_variable] * np.repeat(arities > 1, arities)
    slot = np.repeat(np.arange(len(counts)), counts)
    return Entries(starts(counts), slot, t.offsets[t.scope_variable[slot]] + places_within(counts))


def exclusion(t: Tables) -> float:
    """A cost for the states that evidence rules out, well beyond what messages can make up."""
    spreads = table_ranges(t)[1][t.touch_factor]
    owners = np.repeat(np.arange(len(t.sizes)), np.diff(t.touch_start))
    return 100 * (1 + float(np.bincount(owners, spreads).max(initial=0.0)))


@kernel
def update_messages(
    t: Tables, e: Entries, damping: float, beliefs: Array, messages: Array, received: Array
) -> None:
    """Move the messages towards their replies to `beliefs`, and add them up in `received`."""
    rows, widest = beliefs.shape[1], 0
    for factor in range(len(t.table_start) - 1):
        width = e.slot_start[t.scope_start[factor + 1]] - e.slot_start[t.scope_start[factor]]
        widest = max(widest, width)
    incoming, best = np.empty((widest, rows), np.float32), np.empty((widest, rows), np.float32)
    total, digits = np.empty(rows, np.float32), np.zeros(widest, np.int64)
    lowest, kept, moved = np.float32(-np.inf), np.float32(damping), np.float32(1 - damping)
    for factor in range(len(t.table_start) - 1):
        first, last = t.scope_start[factor], t.scope_start[factor + 1]
        if last - first < 2:
            continue
        base = e.slot_start[first]
        for entry in range(base, e.slot_start[last]):
            state, at = e.state[entry], entry - base
            for row in range(rows):
                incoming[at, row] = beliefs[state, row] - messages[entry, row]
                best[at, row] = lowest
        for cell in range(t.table_start[factor], t.table_start[factor + 1]):
            value = np.float32(t.values[cell])
            for row in range(rows):
                total[row] = value
            for slot in range(first, last):
                at = e.slot_start[slot] - base + digits[slot - first]
                for row in range(rows):
                    total[row] += incoming[at, row]
            for slot in range(first, last):
                at = e.slot_start[slot] - base + digits[slot - first]
                for row in range(rows):
                    best[at, row] = max(best[at, row], total[row])
            for slot in range(last - 1, first - 1, -1):  # after the last cell, all are 0 again
                digits[slot - first] += 1
                if digits[slot - first] < t.sizes[t.scope_variable[slot]]:
                    break
                digits[slot - first] = 0
        for slot in range(first, last):
            for row in range(rows):
                total[row] = lowest
            for at in range(e.slot_start[slot] - base, e.slot_start[slot + 1] - base):
                for row in range(rows):
                    best[at, row] -= incoming[at, row]
                    total[row] = max(total[row], best[at, row])
            for entry in range(e.slot_start[slot], e.slot_start[slot + 1]):
                state, at = e.state[entry], entry - base
                for row in range(rows):
                    message = kept * messages[entry, row] + moved * (best[at, row] - total[row])
                    messages[entry, row] = message
                    received[state, row] += message

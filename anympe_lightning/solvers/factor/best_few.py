"""A network's K best answers, from one elimination.

The messages give the exact best completion of any partial answer. So a beam of K, along the order
in which one answer is decoded, loses none of the K best.
"""

import numpy as np

from anympe_lightning.core.queries import SUMMED
from anympe_lightning.models.factor.buckets import NEXT, NONE, Plan, cell_of, make_plan
from anympe_lightning.models.factor.elimination import run_unsplit_plan
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import Array, inner, kernel
from anympe_lightning.runtime.parallel import run_slices
from anympe_lightning.solvers.factor.components import whole_orders


def best_few(t: Tables, rows: Array, top: int, entries: float, seed: int) -> tuple[Array, Array]:
    """[queries, top, variables] answers, best first, and how many each has; -1 if it does not fit."""
    found, counts = np.repeat(rows[:, None], top, 1), np.full(len(rows), NONE)

    def work(part: slice) -> None:
        for at, orders, lengths in whole_orders(t, rows[part], entries, seed):
            _rank_each(t, orders, lengths, entries, found[part][at], counts[part][at])

    run_slices(work, len(rows), per_thread=8)
    return found, counts


@kernel
def _rank_each(
    t: Tables, orders: Array, lengths: Array, most: float, found: Array, counts: Array
) -> None:
    top = found.shape[1]
    spare, gains = np.empty_like(found[0]), np.empty(len(t.offsets) + t.offsets[-1])
    losses, choices = np.empty((2, top)), np.empty((top, 2), np.int64)
    for index in range(len(found)):
        if lengths[index] == NONE:
            continue
        row = found[index, 0]
        plan = make_plan(t, row, orders[index][: lengths[index]], np.inf)
        if plan.entries <= most:
            messages = run_unsplit_plan(t, plan, row)
            counts[index] = _beam(t, plan, messages, found[index], spare, gains, losses, choices)


@inner
def _beam(
    t: Tables, plan: Plan, messages: Array, beam: Array, spare: Array, gains: Array,
    losses: Array, choices: Array,
) -> int:  # fmt: skip
    """`losses[0]` is how far below the optimum the best completion of each row of `beam` is."""
    count, losses[0, 0] = 1, 0.0
    for bucket in range(len(plan.order) - 1, -1, -1):
        variable, kept = plan.order[bucket], 0
        if count == 0 or beam[0, variable] == SUMMED:
            break  # sums are eliminated first, so only they are left
        for parent in range(count):
            best = -np.inf
            for state in range(t.sizes[variable]):
                beam[parent, variable], gains[state], member = state, 0.0, plan.head[bucket]
                while member != NONE:
                    values = t.values if member < plan.table_count else messages
                    gains[state] += values[cell_of(plan, member, beam[parent])]
                    member = plan.functions[member, NEXT]
                best = max(best, gains[state])
            for state in range(t.sizes[variable]):
                if gains[state] > -np.inf:
                    loss = losses[0, parent] + (best - gains[state])
                    kept = _insert(losses[1], choices, kept, loss, parent, state)
        for child in range(kept):
            for cell in range(beam.shape[1]):
                spare[child, cell] = beam[choices[child, 0], cell]
            spare[child, variable], losses[0, child] = choices[child, 1], losses[1, child]
        for child in range(kept):
            for cell in range(beam.shape[1]):
                beam[child, cell] = spare[child, cell]
        count = kept
    return count


@inner
def _insert(losses: Array, choices: Array, kept: int, loss: float, parent: int, state: int) -> int:
    """Into a list that is sorted by loss, and drops its last when full. Returns its new length."""
    at = kept
    while at > 0 and losses[at - 1] > loss:
        if at < len(losses):
            losses[at], choices[at, 0], choices[at, 1] = (
                losses[at - 1], choices[at - 1, 0], choices[at - 1, 1]
            )  # fmt: skip
        at -= 1
    if at < len(losses):
        losses[at], choices[at, 0], choices[at, 1] = loss, parent, state
    return min(kept + 1, len(losses))

"""Run a bucket plan: exact maxima and sums, or with split buckets an upper bound."""

from typing import NamedTuple

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import SUMMED
from anympe_lightning.models.factor.buckets import (
    CONSUMER,
    FIRST_SLOT,
    LAST_SLOT,
    NEXT,
    NONE,
    OFFSET,
    SIZE,
    SOURCE,
    Plan,
    cell_of,
    make_plan,
)
from anympe_lightning.models.factor.kernels import Tables, table_index
from anympe_lightning.models.factor.ordering import find_order
from anympe_lightning.runtime.compiled import Array, as_bool, as_int, helper, kernel, new_stream

BLOCK = 256  # a message is computed in runs of at most this many entries
MEMORY_BUDGET = 2**30  # bytes of messages that one query may hold


class _Scratch(NamedTuple):
    members: Array  # those that change from run to run
    maps: Array  # [member, entry of the run] to a cell of the member
    base: Array  # [state, entry of the run], the sum of the other members
    total: Array
    digits: Array
    shift: Array  # [state], added to the bucket
    peak: Array  # [state], the bucket's maximum


@helper
def _map_run(t: Tables, plan: Plan, member: int, first: int, last: int, cells: Array) -> bool:
    """Fill `cells` for the message slots [first, last); True if earlier slots matter too."""
    own_first, own = plan.functions[member, FIRST_SLOT], plan.functions[member, LAST_SLOT] - 1
    cells[0], length = 0, 1
    for slot in range(last - 1, first - 1, -1):
        stride, size = 0, t.sizes[plan.order[plan.slot_place[slot]]]
        if plan.slot_place[own] == plan.slot_place[slot]:
            stride, own = plan.slot_stride[own], own - 1
        for state in range(1, size):
            at, step = np.uint64(state * length), np.uint32(state * stride)
            for entry in range(np.uint64(length)):
                cells[at + entry] = cells[entry] + step
        length *= size
    return own > own_first


@helper
def _send(
    t: Tables, plan: Plan, messages: Array, w: _Scratch, message: int, sums: bool, peaks: bool
) -> None:
    """Add up the message's members and take out the bucket's variable."""
    functions, total, base = plan.functions, w.total, w.base
    bucket, first, last = (
        functions[message, SOURCE],
        functions[message, FIRST_SLOT],
        functions[message, LAST_SLOT],
    )
    states, split, run = t.sizes[plan.order[bucket]], last, 1
    while split > first:
        size = t.sizes[plan.order[plan.slot_place[split - 1]]]
        if run * size > BLOCK:
            break
        split, run = split - 1, run * size
    length = np.uint64(run)
    for state in range(states):
        at, shift = np.uint64(state * run), w.shift[state]
        for entry in range(length):
            base[at + entry] = shift
    member, moving = plan.head[bucket], 0
    while member != NONE:
        if functions[member, CONSUMER] == message:
            cells = w.maps[moving]
            if _map_run(t, plan, member, split, last, cells):
                w.members[moving] = member
                moving += 1
            else:
                values = t.values if member < plan.table_count else messages
                step = plan.slot_stride[functions[member, FIRST_SLOT]]
                for state in range(states):
                    at, cell = (
                        np.uint64(state * run),
                        np.uint64(functions[member, OFFSET] + state * step),
                    )
                    for entry in range(length):
                        base[at + entry] += values[cell + cells[entry]]
        member = functions[member, NEXT]
    for slot in range(first, split):
        w.digits[plan.slot_place[slot]] = 0
    for start in range(0, functions[message, SIZE], run):
        out = np.uint64(functions[message, OFFSET] + start)
        for state in range(states):
            at = np.uint64(state * run)
            for entry in range(length):
                total[entry] = base[at + entry]
            w.digits[bucket] = state
            for k in range(moving):
                member, cells = w.members[k], w.maps[k]
                values = t.values if member < plan.table_count else messages
                offset = functions[member, OFFSET]
                for slot in range(functions[member, FIRST_SLOT], functions[member, LAST_SLOT]):
                    if plan.slot_place[slot] <= plan.slot_place[split - 1]:
                        offset += plan.slot_stride[slot] * w.digits[plan.slot_place[slot]]
                cell = np.uint64(offset)
                for entry in range(length):
                    total[entry] += values[cell + cells[entry]]
            if peaks:
                for entry in range(length):
                    w.peak[state] = max(w.peak[state], total[entry])
            elif state == 0:
                for entry in range(length):
                    messages[out + entry] = total[entry]
            elif sums:
                for entry in range(length):
                    messages[out + entry] = np.logaddexp(messages[out + entry], total[entry])
            else:
                for entry in range(length):
                    kept = messages[out + entry]
                    messages[out + entry] = total[entry] if total[entry] > kept else kept
        for slot in range(split - 1, first - 1, -1):
            place = plan.slot_place[slot]
            w.digits[place] += 1
            if w.digits[place] < t.sizes[plan.order[place]]:
                break
            w.digits[place] = 0


@kernel
def run_plan(t: Tables, plan: Plan, row: Array) -> Array:
    """The messages. Variables marked SUMMED in `row` are summed out, and the others maximised."""
    functions, states, crowd = plan.functions, 1, 1
    for bucket in range(len(plan.order)):
        states = max(states, t.sizes[plan.order[bucket]])
        member, count = plan.head[bucket], 1
        while member != NONE:
            member, count = functions[member, NEXT], count + 1
        crowd = max(crowd, count)
    w = _Scratch(
        np.empty(crowd, np.int64), np.empty((crowd, BLOCK), np.uint32), np.empty(states * BLOCK),
        np.empty(BLOCK), np.empty(len(plan.order), np.int64), np.zeros(states), np.empty(states),
    )  # fmt: skip
    messages, peaks = np.empty(plan.entries), np.empty((crowd + 1, states))
    first = plan.table_count
    while first < len(functions):
        bucket, last = functions[first, SOURCE], first + 1
        while last < len(functions) and functions[last, SOURCE] == bucket:
            last += 1
        is_split, sums = last - first > 1, row[plan.order[bucket]] == SUMMED
        if is_split:
            _measure_peaks(t, plan, messages, w, first, last, peaks)
        for message in range(first, last):
            for state in range(t.sizes[plan.order[bucket]]):
                w.shift[state] = peaks[message - first, state] if is_split else 0.0
            _send(t, plan, messages, w, message, sums, as_bool(False))
        first = last
    return messages


@helper
def _measure_peaks(
    t: Tables, plan: Plan, messages: Array, w: _Scratch, first: int, last: int, shifts: Array
) -> None:
    """Moment matching: shifts that sum to zero and make a bucket's parts agree on each state."""
    states, parts = t.sizes[plan.order[plan.functions[first, SOURCE]]], last - first
    for part in range(parts):
        for state in range(states):
            w.shift[state], w.peak[state] = 0.0, -np.inf
        _send(t, plan, messages, w, first + part, as_bool(False), as_bool(True))
        for state in range(states):
            shifts[part, state] = w.peak[state]
    for state in range(states):
        mean = 0.0
        for part in range(parts):
            mean += shifts[part, state] / parts
        for part in range(parts):
            shifts[part, state] = mean if mean == -np.inf else mean - shifts[part, state]


@helper
def decode(t: Tables, plan: Plan, messages: Array, row: Array) -> None:
    """Write the maximising states into `row`."""
    for bucket in range(len(plan.order) - 1, -1, -1):
        variable = plan.order[bucket]
        if row[variable] == SUMMED:
            continue
        best, chosen = -np.inf, 0
        for state in range(t.sizes[variable]):
            row[variable], total, member = state, 0.0, plan.head[bucket]
            while member != NONE:
                values = t.values if member < plan.table_count else messages
                total += values[cell_of(plan, member, row, as_int(0))]
                member = plan.functions[member, NEXT]
            if total > best:
                best, chosen = total, state
        row[variable] = chosen


@helper
def plan_value(t: Tables, plan: Plan, messages: Array, row: Array) -> float:
    """The eliminated value, with the tables that `row` fixes; the plan must cover its open cells."""
    total = 0.0
    for message in range(plan.table_count, len(plan.functions)):
        if plan.functions[message, FIRST_SLOT] == plan.functions[message, LAST_SLOT]:
            total += messages[plan.functions[message, OFFSET]]
    for bucket in range(len(plan.order)):
        if plan.head[bucket] == NONE and row[plan.order[bucket]] == SUMMED:
            total += np.log(t.sizes[plan.order[bucket]])
    for factor in range(len(t.table_start) - 1):
        fixed = True
        for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
            fixed &= row[t.scope_variable[slot]] >= 0
        if fixed:
            total += t.values[table_index(t, factor, row)]
    return total


def summed_log_score(t: Tables, row: Array) -> float:
    """The log of the sum over the row's negative cells."""
    row = np.where(row < 0, SUMMED, row).astype(np.int16)
    entries = MEMORY_BUDGET / 8
    for attempt in range(8):
        stream = new_stream(attempt, 0)
        order = find_order(t, np.flatnonzero(row < 0), row >= 0, np.log2(entries), stream)
        if not len(order.dropped) and order.entries <= entries:
            plan = make_plan(t, row, order.variables, np.inf)
            return plan_value(t, plan, run_plan(t, plan, row), row)
    raise InputError(f"summing a row's empty cells out needs more than {MEMORY_BUDGET >> 20} MB")

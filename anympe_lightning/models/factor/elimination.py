"""Run a bucket plan: exact maxima and sums, or with split buckets an upper bound."""

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import SUMMED
from anympe_lightning.models.factor.buckets import (
    FIRST_SLOT,
    LAST_SLOT,
    NEXT,
    NONE,
    OFFSET,
    SOURCE,
    Plan,
    cell_of,
    make_plan,
)
from anympe_lightning.models.factor.kernels import Tables, table_index
from anympe_lightning.models.factor.messages import Scratch, find_peaks, new_scratch, send
from anympe_lightning.models.factor.ordering import find_order
from anympe_lightning.runtime.compiled import Array, helper, inlined, inner, kernel, new_stream

MEMORY_BUDGET = 2**30  # bytes of messages that one query may hold


@kernel
def run_plan(t: Tables, plan: Plan, row: Array) -> Array:
    """The messages. Variables marked SUMMED in `row` are summed out, and the others maximised."""
    messages = np.empty(plan.entries)
    _send_all(t, plan, messages, new_scratch(t, plan), row)
    return messages


@inner
def _send_all(t: Tables, plan: Plan, messages: Array, scratch: Scratch, row: Array) -> None:
    first = plan.table_count
    while first < len(plan.functions):
        bucket, last = plan.functions[first, SOURCE], first + 1
        while last < len(plan.functions) and plan.functions[last, SOURCE] == bucket:
            last += 1
        is_split, sums = last - first > 1, row[plan.order[bucket]] == SUMMED
        if is_split:
            _match_moments(t, plan, messages, scratch, first, last)
        for message in range(first, last):
            send(t, plan, messages, scratch, message, message - first if is_split else NONE, sums)
        first = last


@inlined
def run_unsplit_plan(t: Tables, plan: Plan, row: Array) -> Array:
    """`run_plan` for a plan with no split bucket, so that exact answers compile less."""
    messages, scratch = np.empty(plan.entries), new_scratch(t, plan)
    for message in range(plan.table_count, len(plan.functions)):
        sums = row[plan.order[plan.functions[message, SOURCE]]] == SUMMED
        send(t, plan, messages, scratch, message, NONE, sums)
    return messages


@inner
def _match_moments(
    t: Tables, plan: Plan, messages: Array, scratch: Scratch, first: int, last: int
) -> None:
    """Fill `shifts` for a bucket whose parts send the messages [first, last).

    The shifts of a state sum to zero, so they change no score. They give every part the same peak
    under that state, so the parts agree on which states are good, and the bound is tighter.
    """
    states, parts = t.sizes[plan.order[plan.functions[first, SOURCE]]], last - first
    shifts = peaks = scratch.shifts  # each shift replaces its peak
    for part in range(parts):
        find_peaks(t, plan, messages, scratch, first + part, peaks[part])
    for state in range(states):
        mean = 0.0
        for part in range(parts):
            mean += peaks[part, state] / parts
        for part in range(parts):
            shifts[part, state] = mean if mean == -np.inf else mean - peaks[part, state]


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
                total += values[cell_of(plan, member, row)]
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

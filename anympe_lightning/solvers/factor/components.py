"""Evidence cuts a network into components; those that are narrow enough are solved exactly."""

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.factor.buckets import make_plan
from anympe_lightning.models.factor.elimination import decode, plan_value, run_plan
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.models.factor.ordering import Order, find_order, spread
from anympe_lightning.runtime.compiled import Array, as_int, helper, kernel, row_stream

CLOSED = -2
ENTRIES_PER_ORDERING = 400  # what one try at an order must be able to save, for each variable
MOST_ORDERINGS = 64
SECONDS_PER_ENTRY = 1e-8  # roughly; it only keeps long steps from starting near a deadline
NEAR_MISS = 4  # dropped variables that another order may well avoid


@helper
def _gain(t: Tables, row: Array, variable: int, state: int, rival: int) -> tuple[float, float]:
    """Bounds on what `state` gains over `rival`, whatever the unknown neighbours are."""
    low, high = 0.0, 0.0
    for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
        factor, stride = t.touch_factor[touch], t.touch_stride[touch]
        cell, step, size = t.table_start[factor], 0, 1
        for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
            other = t.scope_variable[slot]
            if row[other] >= 0:
                cell += t.scope_stride[slot] * row[other]
            elif other != variable:
                if size > 1 or row[other] != UNKNOWN:
                    return -np.inf, np.inf
                step, size = t.scope_stride[slot], t.sizes[other]
        least, most = np.inf, -np.inf
        for k in range(size):
            ours = t.values[cell + k * step + state * stride]
            theirs = t.values[cell + k * step + rival * stride]
            gain = 0.0 if ours == theirs else ours - theirs
            least, most = min(least, gain), max(most, gain)
        low, high = low + least, high + most
    return low, high


@helper
def _dominant_state(t: Tables, row: Array, variable: int) -> int:
    """A state that no other ever beats, or UNKNOWN if one round of duels shows none."""
    champion = as_int(0)
    for rival in range(1, t.sizes[variable]):
        low, high = _gain(t, row, variable, champion, rival)
        if not (low >= 0 or high <= 0):
            return UNKNOWN
        champion = champion if low >= 0 else rival
    return champion


@kernel
def fix_dominant(t: Tables, row: Array) -> None:
    """Fix each unknown whose one state is never beaten. That keeps an optimum and cuts edges."""
    stale = np.ones(len(row), np.bool_)
    for _ in range(3):
        for variable in range(len(row)):
            if not (stale[variable] and row[variable] == UNKNOWN):
                continue
            row[variable] = _dominant_state(t, row, variable)
            if row[variable] != UNKNOWN:
                for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
                    factor = t.touch_factor[touch]
                    for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
                        stale[t.scope_variable[slot]] = True
            stale[variable] = False


@kernel
def narrow_order(t: Tables, row: Array, limit: float, stream: Array) -> Order:
    """An order of only those components whose messages all fit in 2 ** limit entries."""
    count, open_cells = len(row), 0
    distance, queue = np.empty(count, np.int64), np.empty(count, np.int64)
    later = np.empty(count, np.bool_)
    for variable in range(count):
        later[variable] = row[variable] == UNKNOWN  # sums come before maxima
        distance[variable] = -1 if row[variable] < 0 else CLOSED
        queue[open_cells] = variable
        open_cells += row[variable] < 0
    order = find_order(t, queue[:open_cells], later, limit, stream)
    for index in range(len(order.dropped)):
        distance[order.dropped[index]], queue[index] = 0, order.dropped[index]
    spread(t, distance, queue, as_int(0), len(order.dropped))
    kept = 0
    for variable in order.variables:
        queue[kept] = variable
        kept += distance[variable] == -1
    return Order(queue[:kept], order.dropped, order.entries)


@kernel
def eliminate(t: Tables, row: Array, order: Array, most_entries: float) -> None:
    """Set the ordered variables to their best states given the rest, if the messages fit."""
    plan = make_plan(t, row, order, np.inf)
    if plan.entries <= most_entries:
        decode(t, plan, run_plan(t, plan, row), row)


@kernel
def solve_narrow(t: Tables, rows: Array, widest: float, most_entries: float, seed: int) -> None:
    """Fill the components whose messages have at most `widest` entries, if all together fit."""
    limit = np.log2(widest)
    for row in rows:
        stream = row_stream(seed, row)
        fix_dominant(t, row)
        best, spent = narrow_order(t, row, limit, stream), len(row) * ENTRIES_PER_ORDERING
        # Orders differ widely in cost, so looking on pays until it has cost a share of the work.
        for _ in range(MOST_ORDERINGS):
            if spent >= min(best.entries, most_entries) or len(best.dropped) > NEAR_MISS:
                break
            order = narrow_order(t, row, limit, stream)
            if (len(order.dropped), order.entries) < (len(best.dropped), best.entries):
                best = order
            spent += len(row) * ENTRIES_PER_ORDERING
        eliminate(t, row, best.variables, most_entries)


def mini_bucket(t: Tables, row: Array, order: Array, limit: float) -> tuple[float, Array]:
    """An upper bound on the best completion of `row`, and the completion that it suggests."""
    plan, guess = make_plan(t, row, order, 2.0**limit), row.copy()
    messages = run_plan(t, plan, row)
    decode(t, plan, messages, guess)
    return plan_value(t, plan, messages, row), guess


def full_order(t: Tables, row: Array, limit: float, stream: Array) -> Array:
    """Every unknown of the row: a good order as far as 2 ** limit allows, and then the rest."""
    order = find_order(t, np.flatnonzero(row == UNKNOWN), row == UNKNOWN, limit, stream)
    return np.concatenate([order.variables, order.dropped[::-1]])

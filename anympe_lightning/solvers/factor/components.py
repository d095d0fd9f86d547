"""Evidence cuts a network into components; those that are narrow enough are solved exactly."""

from collections.abc import Iterator

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.factor.buckets import NONE, make_plan
from anympe_lightning.models.factor.elimination import (
    decode,
    plan_value,
    run_plan,
    run_unsplit_plan,
)
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.models.factor.ordering import find_order, order_into, spread
from anympe_lightning.runtime.compiled import Array, inner, kernel, row_stream
from anympe_lightning.runtime.parallel import stop_if_interrupted

CLOSED = -2
ENTRIES_PER_ORDERING = 400  # what one try at an order must be able to save, for each variable
MOST_ORDERINGS = 64
SECONDS_PER_ENTRY = 1e-8  # roughly; it only keeps long steps from starting near a deadline
NEAR_MISS = 4  # dropped variables that another order may well avoid
BATCH_CELLS = 2**16  # of the rows whose orders are held at once


@inner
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


@inner
def _dominant_state(t: Tables, row: Array, variable: int) -> int:
    """A state that no other ever beats, or UNKNOWN if one round of duels shows none."""
    champion = 0
    for rival in range(1, t.sizes[variable]):
        low, high = _gain(t, row, variable, champion, rival)
        if not (low >= 0 or high <= 0):
            return UNKNOWN
        champion = champion if low >= 0 else rival
    return champion


@inner
def _fix_dominant(t: Tables, row: Array, stale: Array) -> None:
    """Fix each unknown whose one state is never beaten. That keeps an optimum and cuts edges."""
    for variable in range(len(row)):
        stale[variable] = True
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


@inner
def _list_open(row: Array, free: Array, later: Array) -> int:
    """Put the row's open variables in `free` and count them. Sums come before maxima."""
    count = 0
    for variable in range(len(row)):
        later[variable] = row[variable] == UNKNOWN
        free[count] = variable
        count += row[variable] < 0
    return count


@inner
def _keep_whole_components(
    t: Tables, row: Array, order: Array, ordered: int, distance: Array, kept: Array
) -> int:
    """Put in `kept`, and count, the ordered variables whose components had none dropped."""
    queue, dropped = kept, len(order) - ordered
    for variable in range(len(row)):
        distance[variable] = -1 if row[variable] < 0 else CLOSED
    for index in range(dropped):
        queue[index] = order[ordered + index]
        distance[queue[index]] = 0
    spread(t, distance, queue, 0, dropped)
    count = 0
    for index in range(ordered):
        kept[count] = order[index]
        count += distance[order[index]] == -1
    return count


@kernel
def reach(t: Tables, distance: Array, queue: Array, count: int) -> int:
    """`spread` from the first `count` of the queue, for Python to call."""
    return spread(t, distance, queue, 0, count)


@kernel
def _order_each(
    t: Tables,
    rows: Array,
    limit: float,
    most_entries: float,
    seed: int,
    fixes: bool,
    orders: Array,
    lengths: Array,
) -> None:
    """Order the components that fit in 2 ** limit entries; with `fixes`, dominant states go first.

    The order of a row is the first of its `lengths` [rows] in `orders` [rows, variables].
    """
    count = rows.shape[1]
    free, order = np.empty(count, np.int64), np.empty(count, np.int64)
    distance = np.empty(count, np.int64)
    later, stale = np.empty(count, np.bool_), np.empty(count, np.bool_)
    for index in range(len(rows)):
        row = rows[index]
        stream = row_stream(seed, row)
        if fixes:
            _fix_dominant(t, row, stale)
        opened = _list_open(row, free, later)
        least_dropped, least_entries = count + 1, np.inf
        for tries in range(1, MOST_ORDERINGS + 2):
            ordered, entries = order_into(t, free[:opened], later, limit, stream, order)
            dropped = opened - ordered
            if dropped < least_dropped or (dropped == least_dropped and entries < least_entries):
                least_dropped, least_entries = dropped, entries
                lengths[index] = _keep_whole_components(
                    t, row, order[:opened], ordered, distance, orders[index]
                )
            # Orders differ widely in cost, so looking on pays until it has cost a share of the work.
            spent = tries * count * ENTRIES_PER_ORDERING
            if spent >= least_entries or spent >= most_entries or least_dropped > NEAR_MISS:
                break


@kernel
def _eliminate_each(
    t: Tables, rows: Array, orders: Array, lengths: Array, most_entries: float
) -> None:
    for index in range(len(rows)):
        row = rows[index]
        plan = make_plan(t, row, orders[index][: lengths[index]], np.inf)
        if plan.entries <= most_entries:
            decode(t, plan, run_unsplit_plan(t, plan, row), row)


def eliminate(t: Tables, row: Array, order: Array, most_entries: float) -> None:
    """Set the ordered variables to their best states given the rest, if the messages fit."""
    _eliminate_each(t, row[None], order[None], np.array([len(order)]), float(most_entries))


def solve_narrow(t: Tables, rows: Array, widest: float, most_entries: float, seed: int) -> None:
    """Fill the components whose messages have at most `widest` entries, if all together fit."""
    most_entries = float(most_entries)
    for at, orders, lengths in _orders(t, rows, widest, most_entries, seed, True):
        _eliminate_each(t, rows[at], orders, lengths, most_entries)


def whole_orders(
    t: Tables, rows: Array, entries: float, seed: int
) -> Iterator[tuple[slice, Array, Array]]:
    """Slices of the rows, with an order of each one's open cells. Its length is -1 if none fits."""
    for at, orders, lengths in _orders(t, rows, entries, entries, seed, False):
        yield at, orders, np.where(lengths == (rows[at] < 0).sum(1), lengths, NONE)


def _orders(
    t: Tables, rows: Array, widest: float, most_entries: float, seed: int, fixes: bool
) -> Iterator[tuple[slice, Array, Array]]:
    size = max(1, BATCH_CELLS // len(t.sizes))
    for start in range(0, len(rows), size):
        stop_if_interrupted()
        batch = rows[start : start + size]
        orders, lengths = np.empty(batch.shape, np.int64), np.empty(len(batch), np.int64)
        _order_each(t, batch, np.log2(widest), most_entries, seed, fixes, orders, lengths)
        yield slice(start, start + size), orders, lengths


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

"""Greedy min-fill elimination orders under a limit on table size."""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import Array, as_int, helper, kernel, uniform, with_room

TOO_WIDE, LATER = 1e7, 1e9  # added to a variable's priority
PEELED = -1  # in place of a place in the heap


class Order(NamedTuple):
    variables: Array  # first eliminated first
    dropped: Array  # left out, because no table may pass the limit
    entries: float  # in all the messages, at most


class _Graph(NamedTuple):
    start: Array
    degree: Array
    room: Array
    bits: Array  # log2 of each variable's state count
    width: Array  # the bits of its neighbours together
    fill: Array  # pairs of its neighbours that are not joined
    bias: Array
    mark: Array
    heap: Array
    place: Array
    key: Array
    counters: Array  # the heap's size, and the last mark used


@helper
def _sift(g: _Graph, variable: int) -> None:
    at, key, size = g.place[variable], g.key[variable], g.counters[0]
    while True:
        other = (at - 1) // 2
        if at == 0 or g.key[g.heap[other]] <= key:
            other = 2 * at + 1
            if other + 1 < size and g.key[g.heap[other + 1]] < g.key[g.heap[other]]:
                other += 1
            if other >= size or g.key[g.heap[other]] >= key:
                break
        g.heap[at] = g.heap[other]
        g.place[g.heap[at]] = at
        g.heap[other], at = variable, other
    g.heap[at], g.place[variable] = variable, at


@helper
def _mark_neighbours(g: _Graph, pool: Array, variable: int) -> int:
    g.counters[1] += 1
    mark = g.counters[1]
    for slot in range(g.start[variable], g.start[variable] + g.degree[variable]):
        g.mark[pool[slot]] = mark
    return mark


@helper
def _reprioritise(g: _Graph, pool: Array, variable: int, limit: float) -> None:
    first, degree = g.start[variable], g.degree[variable]
    if g.width[variable] > limit:
        g.fill[variable] = TOO_WIDE
    else:
        mark, joined = _mark_neighbours(g, pool, variable), 0
        for slot in range(first, first + degree if degree > 1 else first):
            other = pool[slot]
            for far in range(g.start[other], g.start[other] + min(g.degree[other], 128)):
                joined += g.mark[pool[far]] == mark
        g.fill[variable] = (degree * (degree - 1) - joined) / 2
    g.key[variable] = g.fill[variable] + 0.25 * g.width[variable] + g.bias[variable]
    _sift(g, variable)


@helper
def _remove(g: _Graph, pool: Array, variable: int) -> None:
    g.counters[0] -= 1
    last = g.heap[g.counters[0]]
    if last != variable:
        g.place[last] = g.place[variable]
        _sift(g, last)
    _unlink(g, pool, variable)


@helper
def _unlink(g: _Graph, pool: Array, variable: int) -> None:
    for slot in range(g.start[variable], g.start[variable] + g.degree[variable]):
        other = pool[slot]
        at = g.start[other]
        while pool[at] != variable:
            at += 1
        g.degree[other] -= 1
        pool[at] = pool[g.start[other] + g.degree[other]]
        g.width[other] -= g.bits[variable]


@helper
def _join(g: _Graph, pool: Array, variable: int, first: int, last: int) -> None:
    """Make pool[first:last] neighbours of the variable."""
    mark = _mark_neighbours(g, pool, variable)
    for slot in range(first, last):
        other = pool[slot]
        if other != variable and g.mark[other] != mark:
            pool[g.start[variable] + g.degree[variable]] = other
            g.degree[variable] += 1
            g.width[variable] += g.bits[other]


@kernel
def find_order(t: Tables, free: Array, later: Array, limit: float, stream: Array) -> Order:
    """Order the `free` variables so that no message has more than 2 ** limit entries.

    Variables marked in `later` follow all the others. Ties are broken at random.
    """
    count, limit = len(t.sizes), limit + 1e-9
    whole, real = np.zeros((6, count), np.int32), np.zeros((5, count))
    mark, counters = np.zeros(count, np.int64), np.zeros(2, np.int64)
    g = _Graph(
        whole[0], whole[1], whole[2], real[0], real[1], real[2], real[3],
        mark, whole[3], whole[4], real[4], counters,
    )  # fmt: skip
    needed = 0
    for variable in free:
        g.bits[variable] = 1.0 if t.sizes[variable] == 2 else np.log2(t.sizes[variable])
        g.bias[variable] = 0.9 * uniform(stream) + LATER * later[variable]
        g.start[variable], g.room[variable] = needed, 8
        for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
            factor = t.touch_factor[touch]
            g.room[variable] += t.scope_start[factor + 1] - t.scope_start[factor] - 1
        needed += g.room[variable]
    pool = np.empty(2 * needed + 64, np.int32)
    _connect(t, g, pool, free)
    order, dropped = np.empty(len(free), np.int64), np.empty(len(free), np.int64)
    (ordered, entries), drops = _peel(g, pool, free, later, limit, order), 0
    for variable in free:
        if g.place[variable] != PEELED:
            g.place[variable] = counters[0]
            counters[0] += 1
            _reprioritise(g, pool, variable, limit)
    while counters[0]:
        variable = as_int(g.heap[0])
        fits = g.width[variable] <= limit
        if fits:
            order[ordered] = variable
            ordered += 1
            entries += 2.0 ** g.width[variable]
        else:
            variable = _most_connected(g, pool, variable, stream)
            dropped[drops] = variable
            drops += 1
        _remove(g, pool, variable)
        first, degree = as_int(g.start[variable]), g.degree[variable]
        if fits and degree > 1:
            for slot in range(first, first + degree):
                other = as_int(pool[slot])
                if g.degree[other] + degree > g.room[other]:
                    g.room[other] = 2 * (g.degree[other] + degree)
                    pool = with_room(pool, needed + g.room[other])
                    for k in range(g.degree[other]):
                        pool[needed + k] = pool[g.start[other] + k]
                    g.start[other] = needed
                    needed += g.room[other]
                _join(g, pool, other, first, first + degree)
        for slot in range(first, first + degree):
            _reprioritise(g, pool, as_int(pool[slot]), limit)
    return Order(order[:ordered], dropped[:drops], entries)


@helper
def _connect(t: Tables, g: _Graph, pool: Array, free: Array) -> None:
    for variable in free:
        g.counters[1] += 1
        g.mark[variable] = mark = g.counters[1]
        for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
            factor = t.touch_factor[touch]
            for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
                other = t.scope_variable[slot]
                if g.room[other] and g.mark[other] != mark:
                    g.mark[other] = mark
                    pool[g.start[variable] + g.degree[variable]] = other
                    g.degree[variable] += 1
                    g.width[variable] += g.bits[other]


@helper
def _peel(
    g: _Graph, pool: Array, free: Array, later: Array, limit: float, order: Array
) -> tuple[int, float]:
    """Order the trees that hang off the graph, which need no heap; returns their size and entries."""
    all_later, ordered, entries = True, 0, 0.0
    for variable in free:
        all_later &= later[variable]
    for start in free:
        leaf = as_int(start)
        while g.degree[leaf] <= 1 and g.place[leaf] != PEELED:
            if g.width[leaf] > limit or (later[leaf] and not all_later):
                break
            g.place[leaf], order[ordered] = PEELED, leaf
            ordered, entries = ordered + 1, entries + 2.0 ** g.width[leaf]
            _unlink(g, pool, leaf)
            if g.degree[leaf]:
                leaf = as_int(pool[g.start[leaf]])
    return ordered, entries


@helper
def _most_connected(g: _Graph, pool: Array, variable: int, stream: Array) -> int:
    """The neighbour whose absence narrows the graph most, roughly."""
    chosen, most = variable, g.width[variable]
    for slot in range(g.start[variable], g.start[variable] + g.degree[variable]):
        width = g.width[pool[slot]] * (1 + 0.5 * uniform(stream))
        if width > most:
            chosen, most = pool[slot], width
    return chosen


@helper
def spread(t: Tables, distance: Array, queue: Array, done: int, count: int) -> int:
    """Extend a breadth-first search over the variables at distance -1; returns the queue's size."""
    while done < count:
        variable = queue[done]
        done += 1
        for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
            factor = t.touch_factor[touch]
            for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
                other = t.scope_variable[slot]
                if distance[other] == -1:
                    distance[other], queue[count] = distance[variable] + 1, other
                    count += 1
    return count

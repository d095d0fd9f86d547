"""Greedy min-fill elimination orders under a limit on table size.

Two variables are neighbours if they share a table. Eliminating a variable makes a message over
its neighbours, which joins them all. Its fill is the number of edges that this adds, and its width
the log2 of the message's size.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import (
    Array,
    as_int,
    inner,
    kernel,
    uniform,
    with_room,
)

TOO_WIDE, LATER = 1e7, 1e9  # added to a variable's priority
PEELED = -1  # in place of a place in the heap
SPARE_ROOM = 8  # for neighbours that a variable gains, before its list must move
MOST_SCANNED = 128  # of a neighbour's neighbours, when counting fill


class Order(NamedTuple):
    variables: Array  # first eliminated first
    dropped: Array  # left out, because no table may pass the limit
    entries: float  # in all the messages, at most


class _Graph(NamedTuple):
    """The variables still to order. Their lists of neighbours lie in one array, `pool`.

    That array is passed on its own, since it is replaced when it grows.
    """

    start: Array  # [variables], of the list in `pool`
    degree: Array  # [variables], the list's length
    room: Array  # [variables], the longest that it can get where it is; 0 outside the graph
    bits: Array  # [variables], log2 of the state count
    width: Array  # [variables], the bits of the neighbours together
    mark: Array  # [variables], equal to `last_mark` for those in the set marked last
    last_mark: Array  # [1]


class _Heap(NamedTuple):
    """A binary heap of variables, with the lowest priority on top."""

    variables: Array  # [variables], by place
    place: Array  # [variables]
    priority: Array  # [variables]
    bias: Array  # [variables], the part of the priority that never changes
    size: Array  # [1]


def find_order(t: Tables, free: Array, later: Array, limit: float, stream: Array) -> Order:
    """Order the `free` variables so that no message has more than 2 ** limit entries.

    Variables marked in `later` follow all the others. Ties are broken at random.
    """
    order = np.empty(len(free), np.int64)
    ordered, entries = order_into(t, free, later, float(limit), stream, order)
    return Order(variables=order[:ordered], dropped=order[ordered:][::-1], entries=entries)


@kernel
def order_into(
    t: Tables, free: Array, later: Array, limit: float, stream: Array, order: Array
) -> tuple[int, float]:
    """`find_order` for kernels. Returns how many variables were ordered, and the entries.

    They come first in `order`, and the dropped ones follow, last dropped first.
    """
    count, limit = len(t.sizes), limit + 1e-9
    graph = _Graph(
        start=np.empty(count, np.int32),
        degree=np.empty(count, np.int32),
        room=np.empty(count, np.int32),
        bits=np.empty(count),
        width=np.empty(count),
        mark=np.empty(count, np.int64),
        last_mark=np.empty(1, np.int64),
    )
    heap = _Heap(
        variables=np.empty(count, np.int32),
        place=np.empty(count, np.int32),
        priority=np.empty(count),
        bias=np.empty(count),
        size=np.empty(1, np.int64),
    )
    used = _reserve_lists(t, graph, free)
    pool = np.empty(2 * used + 64, np.int32)
    _connect(t, graph, pool, free)
    _empty_heap(heap, free, later, stream)
    ordered, entries = _peel(graph, heap, pool, free, later, limit, order)
    _fill_heap(graph, heap, pool, free, limit)
    first_dropped = len(free)
    while heap.size[0]:
        variable = as_int(heap.variables[0])
        fits = graph.width[variable] <= limit
        if fits:
            order[ordered] = variable
            ordered += 1
            entries += 2.0 ** graph.width[variable]
        else:
            variable = _most_connected(graph, pool, variable, stream)
            first_dropped -= 1
            order[first_dropped] = variable
        _leave_heap(heap, variable)
        _unlink(graph, pool, variable)
        first, degree = graph.start[variable], graph.degree[variable]
        if fits and degree > 1:
            for slot in range(first, first + degree):
                other = as_int(pool[slot])
                if graph.degree[other] + degree > graph.room[other]:
                    room = 2 * (graph.degree[other] + degree)
                    pool = with_room(pool, used + room)
                    _move_list(graph, pool, other, used, room)
                    used += room
                _join(graph, pool, other, variable)
        for slot in range(first, first + degree):
            _reprioritise(graph, heap, pool, as_int(pool[slot]), limit)
    return ordered, entries


@inner
def _reserve_lists(t: Tables, graph: _Graph, free: Array) -> int:
    """Give each free variable an empty list; returns the room that they take in the pool."""
    used = graph.last_mark[0] = 0
    for variable in range(len(t.sizes)):
        graph.room[variable] = graph.mark[variable] = 0
    for variable in free:
        room = SPARE_ROOM
        for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
            factor = t.touch_factor[touch]
            room += t.scope_start[factor + 1] - t.scope_start[factor] - 1
        graph.start[variable], graph.room[variable] = used, room
        graph.degree[variable], graph.width[variable] = 0, 0.0
        graph.bits[variable] = 1.0 if t.sizes[variable] == 2 else np.log2(t.sizes[variable])
        used += room
    return used


@inner
def _connect(t: Tables, graph: _Graph, pool: Array, free: Array) -> None:
    for variable in free:
        mark = _mark_neighbours(graph, pool, variable)
        graph.mark[variable] = mark
        for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
            factor = t.touch_factor[touch]
            for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
                other = t.scope_variable[slot]
                if graph.room[other] and graph.mark[other] != mark:
                    graph.mark[other] = mark
                    _add_neighbour(graph, pool, variable, other)


@inner
def _add_neighbour(graph: _Graph, pool: Array, variable: int, other: int) -> None:
    pool[graph.start[variable] + graph.degree[variable]] = other
    graph.degree[variable] += 1
    graph.width[variable] += graph.bits[other]


@inner
def _mark_neighbours(graph: _Graph, pool: Array, variable: int) -> int:
    """Give the neighbours a mark that no other variable has, and return it."""
    graph.last_mark[0] += 1
    mark = graph.last_mark[0]
    for slot in range(graph.start[variable], graph.start[variable] + graph.degree[variable]):
        graph.mark[pool[slot]] = mark
    return mark


@inner
def _unlink(graph: _Graph, pool: Array, variable: int) -> None:
    """Take the variable off its neighbours' lists. Its own list stays."""
    for slot in range(graph.start[variable], graph.start[variable] + graph.degree[variable]):
        other = pool[slot]
        at = graph.start[other]
        while pool[at] != variable:
            at += 1
        graph.degree[other] -= 1
        pool[at] = pool[graph.start[other] + graph.degree[other]]
        graph.width[other] -= graph.bits[variable]


@inner
def _move_list(graph: _Graph, pool: Array, variable: int, start: int, room: int) -> None:
    for k in range(graph.degree[variable]):
        pool[start + k] = pool[graph.start[variable] + k]
    graph.start[variable], graph.room[variable] = start, room


@inner
def _join(graph: _Graph, pool: Array, variable: int, eliminated: int) -> None:
    """Give the variable all the other neighbours of an eliminated one."""
    mark, first = _mark_neighbours(graph, pool, variable), graph.start[eliminated]
    for slot in range(first, first + graph.degree[eliminated]):
        other = as_int(pool[slot])
        if other != variable and graph.mark[other] != mark:
            _add_neighbour(graph, pool, variable, other)


@inner
def _peel(
    graph: _Graph, heap: _Heap, pool: Array, free: Array, later: Array, limit: float, order: Array
) -> tuple[int, float]:
    """Order the trees that hang off the graph, which need no heap; returns their size and entries."""
    all_later, ordered, entries = True, 0, 0.0
    for variable in free:
        all_later &= later[variable]
    for start in free:
        leaf = as_int(start)
        while graph.degree[leaf] <= 1 and heap.place[leaf] != PEELED:
            if graph.width[leaf] > limit or (later[leaf] and not all_later):
                break
            heap.place[leaf], order[ordered] = PEELED, leaf
            ordered, entries = ordered + 1, entries + 2.0 ** graph.width[leaf]
            _unlink(graph, pool, leaf)
            if graph.degree[leaf]:
                leaf = as_int(pool[graph.start[leaf]])
    return ordered, entries


@inner
def _most_connected(graph: _Graph, pool: Array, variable: int, stream: Array) -> int:
    """The neighbour whose absence narrows the graph most, roughly."""
    chosen, most = variable, graph.width[variable]
    for slot in range(graph.start[variable], graph.start[variable] + graph.degree[variable]):
        width = graph.width[pool[slot]] * (1 + 0.5 * uniform(stream))
        if width > most:
            chosen, most = pool[slot], width
    return chosen


@inner
def _fill(graph: _Graph, pool: Array, variable: int) -> float:
    """The pairs of the variable's neighbours that are not joined."""
    first, degree = graph.start[variable], graph.degree[variable]
    if degree <= 1:
        return 0.0
    mark, joined = _mark_neighbours(graph, pool, variable), 0
    for slot in range(first, first + degree):
        start, scanned = graph.start[pool[slot]], min(graph.degree[pool[slot]], MOST_SCANNED)
        for far in range(start, start + scanned):
            joined += graph.mark[pool[far]] == mark
    return (degree * (degree - 1) - joined) / 2


@inner
def _reprioritise(graph: _Graph, heap: _Heap, pool: Array, variable: int, limit: float) -> None:
    width = graph.width[variable]
    fill = TOO_WIDE if width > limit else _fill(graph, pool, variable)
    heap.priority[variable] = fill + 0.25 * width + heap.bias[variable]
    _sift(heap, variable)


@inner
def _empty_heap(heap: _Heap, free: Array, later: Array, stream: Array) -> None:
    heap.size[0] = 0
    for variable in free:
        heap.place[variable] = 0
        heap.bias[variable] = 0.9 * uniform(stream) + LATER * later[variable]


@inner
def _fill_heap(graph: _Graph, heap: _Heap, pool: Array, free: Array, limit: float) -> None:
    for variable in free:
        if heap.place[variable] != PEELED:
            heap.place[variable] = heap.size[0]
            heap.size[0] += 1
            _reprioritise(graph, heap, pool, variable, limit)


@inner
def _leave_heap(heap: _Heap, variable: int) -> None:
    heap.size[0] -= 1
    last = as_int(heap.variables[heap.size[0]])
    if last != variable:
        heap.place[last] = heap.place[variable]
        _sift(heap, last)


@inner
def _sift(heap: _Heap, variable: int) -> None:
    """Move the variable up or down from its place to where its priority belongs."""
    variables, priority, size = heap.variables, heap.priority, heap.size[0]
    at, own = heap.place[variable], priority[variable]
    while True:
        other = (at - 1) // 2
        if at == 0 or priority[variables[other]] <= own:
            other = 2 * at + 1
            if other + 1 < size and priority[variables[other + 1]] < priority[variables[other]]:
                other += 1
            if other >= size or priority[variables[other]] >= own:
                break
        variables[at] = variables[other]
        heap.place[variables[at]] = at
        variables[other], at = variable, other
    variables[at], heap.place[variable] = variable, at


@inner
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

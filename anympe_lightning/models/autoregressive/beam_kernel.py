"""Beam search on a MADE, on CPU. `beam.py` has the same search in torch, and explains it.

Each query owns `width` slots. A slot holds a prefix: its cells, its score, its rank, and the states
of the model and of the guide, one behind the other. A prefix's first surviving child takes over its
slot, so only the other children cost a copy.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.autoregressive.masked import Masked, advance, choose, log_normaliser
from anympe_lightning.runtime.compiled import Array, inner, kernel
from anympe_lightning.runtime.vectors import LANES, copy_span

OPINION = 0.8  # the weight in a rank of the student's log probability of a choice
MEMORY = 0.95  # the share of a rank's distance from the true score that outlasts each variable


class Guidance(NamedTuple):
    """A student's view of some queries. With no rows in `biases`, there is no student."""

    net: Masked
    trust: Array  # [logits] the multiple of each of the model's logits that is added to its own
    biases: Array  # [queries, the net's state] in place of the net's own, from the evidence


class _Slots(NamedTuple):
    states: Array  # [slots × stride]
    stride: int
    cells: Array  # [slots, variables]
    score: Array  # [slots] the model's log probability of the prefix
    rank: Array  # [slots] what the beam keeps the greatest of
    order: Array  # [queries, width] each query's slots, those in use first
    alive: Array  # [queries] how many are in use


class _Children(NamedTuple):
    """The ways to extend one query's prefixes, each [width × most states], by parent."""

    parent: Array  # a place in the query's `order`
    state: Array
    score: Array
    rank: Array
    scratch: Array


@kernel
def beam(
    net: Masked, guide: Guidance, width: int, floors: Array, rows: Array, scores: Array, lost: Array
) -> None:
    """Complete `rows` [queries, variables] in place, with `scores` [queries].

    Prefixes that score no more than `floors` are dropped, and a query that loses them all keeps
    its unknown cells. `lost` gets the best score of a prefix that was dropped for lack of room.
    """
    queries, count = rows.shape
    size, guided, most = net.start[-1], len(guide.biases) > 0, 1
    for variable in range(count):
        most = max(most, net.ready[-1, variable + 1] - net.ready[-1, variable] + 1)
    stride, total = size + (guide.net.start[-1] if guided else 0), queries * width
    slots = _Slots(
        states=np.empty(total * stride + LANES, np.float32),
        stride=stride,
        cells=np.empty((total, count), np.int16),
        score=np.zeros(total),
        rank=np.zeros(total),
        order=np.empty((queries, width), np.int64),
        alive=np.empty(queries, np.int64),
    )
    room = width * most
    children = _Children(
        np.empty(room, np.int64),
        np.empty(room, np.int64),
        np.empty(room),
        np.empty(room),
        np.empty(room),
    )
    offsets, spare = np.empty(total, np.int64), np.empty((3, width), np.int64)
    for query in range(queries):
        _begin(net, guide, slots, query)
        lost[query] = -np.inf
    for variable in range(count):
        used = 0
        for query in range(queries):
            for place in range(slots.alive[query]):
                offsets[used] = slots.order[query, place] * stride
                used += 1
        advance(net, variable, slots.states, offsets[:used])
        if guided:
            advance(guide.net, variable, slots.states[size:], offsets[:used])
        for query in range(queries):
            found = _extend(
                net, guide, slots, query, variable, rows[query, variable], floors[query], children
            )
            if found > width:
                lost[query] = max(lost[query], _keep_best(children, found, width))
            _settle(net, guide, slots, query, variable, children, min(found, width), spare)
    for query in range(queries):
        scores[query] = -np.inf
        for slot in slots.order[query, : slots.alive[query]]:
            if slots.score[slot] > scores[query]:
                scores[query] = slots.score[slot]
                for variable in range(count):
                    rows[query, variable] = slots.cells[slot, variable]


@inner
def _begin(net: Masked, guide: Guidance, slots: _Slots, query: int) -> None:
    width, size = slots.order.shape[1], net.start[-1]
    for place in range(width):
        slots.order[query, place] = query * width + place
    slots.alive[query], row = 1, query * width * slots.stride
    for at in range(slots.stride):
        slots.states[row + at] = net.bias[at] if at < size else guide.biases[query, at - size]


@inner
def _extend(
    net: Masked,
    guide: Guidance,
    slots: _Slots,
    query: int,
    variable: int,
    given: int,
    floor: float,
    children: _Children,
) -> int:
    """List the children that score above the floor, and return their number."""
    states, first, found = slots.states, net.ready[-1, variable], 0
    count, guided = net.ready[-1, variable + 1] - first, len(guide.biases) > 0
    for place in range(slots.alive[query]):
        slot = slots.order[query, place]
        own = slot * slots.stride + net.start[-2] + first
        guides = slot * slots.stride + net.start[-1] + guide.net.start[-2] + first
        normaliser, guide_normaliser = log_normaliser(states, own, count), 0.0
        if guided and given < 0:
            for k in range(count):
                states[guides + k] += guide.trust[first + k] * states[own + k]
            guide_normaliser = log_normaliser(states, guides, count)
        for state in range(max(given, 0), count + 1 if given < 0 else given + 1):
            gain = (states[own + state - 1] if state else 0.0) - normaliser
            if slots.score[slot] + gain > floor:
                rank = score = slots.score[slot] + gain
                if guided:
                    opinion = (states[guides + state - 1] if state else 0.0) - guide_normaliser
                    rank = slots.rank[slot] + (OPINION * opinion if given < 0 else 0.0)
                    rank = score + MEMORY * (rank - score)
                children.parent[found], children.state[found] = place, state
                children.score[found], children.rank[found] = score, rank
                found += 1
    return found


@inner
def _keep_best(children: _Children, found: int, width: int) -> float:
    """Move the `width` best to the front, still by parent, and return the best score of the rest."""
    # Each parent's best child beats this, so with a full beam few others need be compared.
    parents, least, best = 0, np.inf, -np.inf
    for index in range(found):
        best = max(best, children.rank[index])
        if index + 1 == found or children.parent[index + 1] != children.parent[index]:
            parents, least, best = parents + 1, min(least, best), -np.inf
    least, count = least if parents >= width else -np.inf, 0
    for index in range(found):
        children.scratch[count] = children.rank[index]
        count += children.rank[index] >= least
    threshold = _nth_greatest(children.scratch, count, width - 1)
    ties, kept, lost = width, 0, -np.inf
    for index in range(count):
        ties -= children.scratch[index] > threshold
    for index in range(found):
        rank = children.rank[index]
        if rank > threshold or (rank == threshold and ties > 0):
            ties -= rank == threshold
            children.parent[kept], children.state[kept] = (
                children.parent[index],
                children.state[index],
            )
            children.score[kept], children.rank[kept] = children.score[index], rank
            kept += 1
        else:
            lost = max(lost, children.score[index])
    return lost


@inner
def _nth_greatest(values: Array, count: int, nth: int) -> float:
    """Hoare's selection, counting from 0. It reorders the first `count` values."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = values[nth], low, high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < nth else low, right if nth < left else high
    return values[nth]


@inner
def _settle(
    net: Masked,
    guide: Guidance,
    slots: _Slots,
    query: int,
    variable: int,
    children: _Children,
    count: int,
    spare: Array,
) -> None:
    """Give each child a slot, and choose its state there."""
    order, alive, stride = slots.order[query], slots.alive[query], slots.stride
    taken, free, free_count, child = spare[0], spare[1], 0, 0
    for place in range(alive):  # childless parents' slots come first, since they are in the cache
        if child == count or children.parent[child] != place:
            free[free_count], free_count = order[place], free_count + 1
        while child < count and children.parent[child] == place:
            child += 1
    for place in range(alive, len(order)):
        free[free_count], free_count = order[place], free_count + 1
    reused = 0
    for child in range(count):
        taken[child] = parent = order[children.parent[child]]
        if child > 0 and children.parent[child] == children.parent[child - 1]:
            taken[child], reused = free[reused], reused + 1
            copy_span(slots.states, taken[child] * stride, parent * stride, stride)
            for earlier in range(variable):
                slots.cells[taken[child], earlier] = slots.cells[parent, earlier]
    for child in range(count):
        slot, state = taken[child], children.state[child]
        order[child], slots.cells[slot, variable] = slot, state
        slots.score[slot], slots.rank[slot] = children.score[child], children.rank[child]
        choose(net, variable, state, slots.states, slot * stride)
        if len(guide.biases):
            choose(guide.net, variable, state, slots.states, slot * stride + net.start[-1])
    for place in range(count, len(order)):
        order[place] = free[reused + place - count]
    slots.alive[query] = count

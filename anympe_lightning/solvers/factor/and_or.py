"""Depth-first AND/OR branch and bound under a static mini-bucket heuristic.

Nodes are places in the elimination order; a node's ancestors in the pseudo tree come later in it.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.factor.buckets import (
    FIRST_SLOT,
    LAST_SLOT,
    NEXT,
    NONE,
    SOURCE,
    Plan,
    cell_of,
)
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import Array, as_int, helper, kernel, scramble, with_room

CACHE_SIZE = 2**18
SLACK = 1e-13


class Space(NamedTuple):
    """The pseudo tree and what is known of its subproblems."""

    full: Plan  # with no bucket split: its messages' scopes are the nodes' contexts
    context: Array  # each node's message in `full`, if its context has a 62-bit key
    parent: Array
    first_child: Array
    sibling: Array
    preorder: Array  # variables, each subtree in one run
    start: Array
    size: Array
    leaving_start: Array
    leaving: Array  # the mini-bucket messages that leave each node's subtree
    cache_node: Array
    cache_key: Array
    cache_bound: Array


def build_space(t: Tables, plan: Plan, full: Plan) -> Space:
    count = len(plan.order)
    parent, context = np.full(count, NONE), np.full(count, NONE)
    bits = np.log2(t.sizes[plan.order])
    for message in range(full.table_count, len(full.functions)):
        node, first, last = full.functions[message, [SOURCE, FIRST_SLOT, LAST_SLOT]]
        if last > first:
            parent[node] = full.slot_place[first]
        if bits[full.slot_place[first:last]].sum() < 62:
            context[node] = message
    cache = np.full(CACHE_SIZE, NONE), np.empty(CACHE_SIZE, np.int64), np.empty(CACHE_SIZE)
    return Space(full, context, parent, *_lay_out(plan, parent), *cache)


@kernel
def _lay_out(plan: Plan, parent: Array) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    count = len(parent)
    first_child, sibling = np.empty(count, np.int64), np.empty(count, np.int64)
    preorder, start, size = (
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.ones(count, np.int64),
    )
    first_child[:] = sibling[:] = NONE
    for node in range(count):
        if parent[node] != NONE:
            size[parent[node]] += size[node]
    for node in range(count - 1, -1, -1):
        if parent[node] != NONE:
            sibling[node], first_child[parent[node]] = first_child[parent[node]], node
    used = 0
    for node in range(count - 1, -1, -1):
        if parent[node] == NONE:
            start[node], used = used, used + size[node]
        preorder[start[node]], at, child = plan.order[node], start[node] + 1, first_child[node]
        while child != NONE:
            start[child], at, child = at, at + size[child], sibling[child]
    leaving_start, leaving = np.zeros(count + 1, np.int64), np.empty(0, np.int64)
    for filling in (False, True):
        for message in range(plan.table_count, len(plan.functions)):
            node, first = plan.functions[message, SOURCE], plan.functions[message, FIRST_SLOT]
            target = plan.slot_place[first] if first < plan.functions[message, LAST_SLOT] else NONE
            while node != target:
                leaving_start[node] += -1 if filling else 1
                if filling:
                    leaving[leaving_start[node]] = message
                node = parent[node]
        if not filling:
            for node in range(count):
                leaving_start[node + 1] += leaving_start[node]
            leaving = np.empty(leaving_start[-1], np.int64)
    return first_child, sibling, preorder, start, size, leaving_start, leaving


@helper
def _cache_slot(s: Space, node: int, row: Array) -> tuple[int, int]:
    key = cell_of(s.full, s.context[node], row, as_int(0))
    return as_int(scramble(np.uint64(key)) % np.uint64(CACHE_SIZE)), key


@helper
def _own_tables(t: Tables, plan: Plan, node: int, row: Array) -> float:
    total, member = 0.0, plan.head[node]
    while member != NONE:
        if member < plan.table_count:
            total += t.values[cell_of(plan, member, row, as_int(0))]
        member = plan.functions[member, NEXT]
    return total


@helper
def _promise(
    t: Tables, plan: Plan, messages: Array, s: Space, node: int, row: Array, estimate: Array
) -> float:
    """A bound on the node's subproblem at its state in `row`; fills its children's estimates."""
    total, child = _own_tables(t, plan, node, row), s.first_child[node]
    while child != NONE:
        bound = 0.0
        for slot in range(s.leaving_start[child], s.leaving_start[child + 1]):
            bound += messages[cell_of(plan, s.leaving[slot], row, as_int(0))]
        if s.context[child] != NONE:
            slot, key = _cache_slot(s, child, row)
            if s.cache_node[slot] == child and s.cache_key[slot] == key:
                bound = min(bound, s.cache_bound[slot])
        estimate[child], total, child = bound, total + bound, s.sibling[child]
    return total


@kernel
def search(t: Tables, plan: Plan, messages: Array, s: Space, best_row: Array, budget: int) -> bool:
    """Improve `best_row`; True if the search ran to its end.

    Past `budget` nodes it finishes what it has begun greedily, so that work in hand still counts.
    The cache holds bounds, which stay true, so a later call soon gets back to where this one was.
    """
    count, row = len(plan.order), best_row.copy()
    best, running, estimate = np.empty(count), np.empty(count), np.empty(count)
    found, saved_at = np.empty(count, np.bool_), np.empty(count, np.int64)
    promise, saved, saved_end = np.empty(t.offsets[-1]), np.empty(count, np.int16), 0
    incumbent = np.zeros(count)
    for node in range(count):
        incumbent[node] += _own_tables(t, plan, node, row)
        if s.parent[node] != NONE:
            incumbent[s.parent[node]] += incumbent[node]
    for root in range(count):
        if s.parent[root] != NONE:
            continue
        node, entering, child, best[root] = root, True, NONE, incumbent[root]
        while True:
            variable = plan.order[node]
            first, states = t.offsets[variable], t.sizes[variable]
            if entering:
                budget -= 1
                found[node], saved_at[node] = False, NONE
                for state in range(states):
                    row[variable] = state
                    promise[first + state] = _promise(t, plan, messages, s, node, row, estimate)
            if child == NONE:  # the next state, or the end of this node
                state = 0
                for other in range(states):
                    state = other if promise[first + other] > promise[first + state] else state
                enough = best[node] + SLACK * abs(best[node]) if best[node] > -np.inf else -np.inf
                if promise[first + state] > enough and (entering or budget > 0):
                    if found[node] and saved_at[node] == NONE:
                        saved, saved_at[node] = (
                            with_room(saved, saved_end + s.size[node]),
                            saved_end,
                        )
                        for k in range(s.size[node]):
                            saved[saved_end + k] = row[s.preorder[s.start[node] + k]]
                        saved_end += s.size[node]
                    row[variable], promise[first + state], entering = state, -np.inf, False
                    running[node] = _promise(t, plan, messages, s, node, row, estimate)
                    child = s.first_child[node] if running[node] > -np.inf else NONE
                    if child != NONE:
                        continue
                else:
                    if saved_at[node] != NONE:
                        saved_end = saved_at[node]
                        for k in range(s.size[node]):
                            row[s.preorder[s.start[node] + k]] = saved[saved_end + k]
                    if node == root:
                        break
                    if budget > 0 and s.context[node] != NONE:
                        slot, key = _cache_slot(s, node, row)
                        s.cache_node[slot], s.cache_key[slot], s.cache_bound[slot] = (
                            node,
                            key,
                            best[node],
                        )
                    done, node, entering = node, s.parent[node], False
                    running[node] = (
                        running[node] + best[done] - estimate[done] if found[done] else -np.inf
                    )
                    child = s.sibling[done] if found[done] else NONE
                    if child != NONE:
                        continue
                if running[node] > best[node]:  # every child is solved, and better than before
                    best[node], found[node] = running[node], True
                    if saved_at[node] != NONE:
                        saved_end, saved_at[node] = saved_at[node], NONE
            else:
                needed = best[node] - (running[node] - estimate[child])
                best[child] = needed if budget > 0 else -np.inf
                node, entering, child = child, True, NONE
        if found[root]:
            for k in range(s.start[root], s.start[root] + s.size[root]):
                best_row[s.preorder[k]] = row[s.preorder[k]]
    return budget > 0

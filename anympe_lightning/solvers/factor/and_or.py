"""Depth-first AND/OR branch and bound under a static mini-bucket heuristic.

A node of the pseudo tree tries its variable's states in turn (OR). Under each, it solves the
subtrees of all its children, one after another (AND). A subtree's score is the sum of the tables
in its buckets, and a state's promise is an upper bound on that score.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.factor.buckets import NEXT, NONE, Plan, cell_of
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import Array, inner, kernel, scramble, with_room
from anympe_lightning.solvers.factor.pseudo_tree import Heuristic, PseudoTree

CACHE_SIZE = 2**18
SLACK = 1e-13  # a relative gain this small is rounding, and not worth a search


class Cache(NamedTuple):
    """Upper bounds on subtrees already searched, hashed by the states of their contexts."""

    node: Array  # [CACHE_SIZE], NONE where empty
    key: Array  # [CACHE_SIZE], the number of the context's states
    bound: Array  # [CACHE_SIZE]


class _Path(NamedTuple):
    """The recursion's stack. The open nodes are those from a root down to the one in hand."""

    row: Array  # [variables], the states being tried, and the answers of solved subtrees
    promise: Array  # [total states], -inf once the state has been tried
    best: Array  # [nodes], the score to beat: first what the parent needs, then the best found
    found: Array  # [nodes], whether some state has beaten what the parent needs
    estimate: Array  # [nodes], the bound on the subtree that is part of its parent's `running`
    running: Array  # [nodes], the current state's promise, made exact as children are solved
    is_saved: Array  # [nodes], whether the best answer is on the stack `saved`, and not in `row`
    saved_at: Array  # [nodes], where on that stack it goes


def empty_cache() -> Cache:
    return Cache(
        node=np.full(CACHE_SIZE, NONE),
        key=np.empty(CACHE_SIZE, np.int64),
        bound=np.empty(CACHE_SIZE),
    )


@kernel
def search(
    t: Tables, tree: PseudoTree, heuristic: Heuristic, cache: Cache, best_row: Array, budget: int,
    stop: Array,
) -> bool:  # fmt: skip
    """Improve `best_row`; True if the search ran to its end.

    Past `budget` nodes it finishes what it has begun greedily, so that work in hand still counts.
    The cache holds bounds, which stay true, so a later call soon gets back to where this one was.
    """
    count = len(tree.parent)
    path = _Path(
        row=best_row.copy(),
        promise=np.empty(t.offsets[-1]),
        best=np.empty(count),
        found=np.empty(count, np.bool_),
        estimate=np.empty(count),
        running=np.empty(count),
        is_saved=np.empty(count, np.bool_),
        saved_at=np.empty(count, np.int64),
    )
    saved = np.empty(count, np.int16)
    _score_subtrees(t, tree, heuristic.plan, path)
    for root in range(count):
        if tree.parent[root] != NONE:
            continue
        path.saved_at[root] = 0
        node, is_new = root, True
        while True:
            node, budget = _explore(
                t, tree, heuristic, cache, path, saved, node, is_new, budget, stop
            )
            if node == NONE:
                break
            saved, is_new = with_room(saved, path.saved_at[node] + tree.size[node]), False
        if path.found[root]:
            for at in range(tree.start[root], tree.start[root] + tree.size[root]):
                best_row[tree.preorder[at]] = path.row[tree.preorder[at]]
    return budget > 0


@inner
def _explore(
    t: Tables, tree: PseudoTree, heuristic: Heuristic, cache: Cache, path: _Path, saved: Array,
    node: int, is_new: bool, budget: int, stop: Array,
) -> tuple[int, int]:  # fmt: skip
    """Search on from `node` until its root is finished; returns NONE and the budget left.

    If `saved` is too short, it returns instead the node to go on from once that has grown.
    """
    while True:
        if is_new:
            budget = 0 if stop[0] else budget - 1
            _open(t, tree, heuristic, cache, path, node)
        state = _next_state(t, tree, path, node) if is_new or budget > 0 else NONE
        if state != NONE:
            if path.found[node] and not path.is_saved[node]:
                if path.saved_at[node] + tree.size[node] > len(saved):
                    return node, budget
                _save_best(tree, path, saved, node)
            child = _try_state(t, tree, heuristic, cache, path, node, state)
        else:
            _restore_best(tree, path, saved, node)
            if tree.parent[node] == NONE:
                return NONE, budget
            if budget > 0:  # a search cut short proves no bound
                _remember(tree, cache, path, node)
            child = _report_to_parent(tree, path, node)
            node = tree.parent[node]
        is_new = child != NONE
        if is_new:
            _hand_down(tree, path, node, child, budget > 0)
            node = child
        else:
            _keep_if_better(path, node)


@inner
def _score_subtrees(t: Tables, tree: PseudoTree, plan: Plan, path: _Path) -> None:
    """Set `best` to each subtree's score in `row`, which is what the roots have to beat."""
    for node in range(len(tree.parent)):
        path.best[node] = 0.0
    for node in range(len(tree.parent)):
        path.best[node] += _own_tables(t, plan, path.row, node)
        if tree.parent[node] != NONE:
            path.best[tree.parent[node]] += path.best[node]


@inner
def _open(
    t: Tables, tree: PseudoTree, heuristic: Heuristic, cache: Cache, path: _Path, node: int
) -> None:
    """Begin a node: nothing is found yet, and each state gets its promise."""
    variable = tree.full.order[node]
    path.found[node] = path.is_saved[node] = False
    for state in range(t.sizes[variable]):
        path.row[variable] = state
        path.promise[t.offsets[variable] + state] = _promise(t, tree, heuristic, cache, path, node)


@inner
def _next_state(t: Tables, tree: PseudoTree, path: _Path, node: int) -> int:
    """The most promising state left, or NONE if it cannot beat the best."""
    variable, best = tree.full.order[node], path.best[node]
    first, state = t.offsets[variable], 0
    for other in range(1, t.sizes[variable]):
        if path.promise[first + other] > path.promise[first + state]:
            state = other
    enough = best + SLACK * abs(best) if best > -np.inf else -np.inf
    return state if path.promise[first + state] > enough else NONE


@inner
def _try_state(
    t: Tables,
    tree: PseudoTree,
    heuristic: Heuristic,
    cache: Cache,
    path: _Path,
    node: int,
    state: int,
) -> int:
    """Set the node's state. Returns the first child to solve, or NONE."""
    variable = tree.full.order[node]
    path.row[variable] = state
    path.promise[t.offsets[variable] + state] = -np.inf
    path.running[node] = _promise(t, tree, heuristic, cache, path, node)
    return tree.first_child[node] if path.running[node] > -np.inf else NONE


@inner
def _hand_down(tree: PseudoTree, path: _Path, node: int, child: int, prunes: bool) -> None:
    """Tell the child what it must score for the node to improve; unless `prunes`, anything does."""
    needed = path.best[node] - (path.running[node] - path.estimate[child])
    path.best[child] = needed if prunes else -np.inf
    path.saved_at[child] = path.saved_at[node] + (tree.size[node] if path.is_saved[node] else 0)


@inner
def _report_to_parent(tree: PseudoTree, path: _Path, node: int) -> int:
    """Put the finished node's score in place of its estimate. Returns the next child, or NONE."""
    parent = tree.parent[node]
    if not path.found[node]:  # then the parent's state fails, whatever the other children score
        path.running[parent] = -np.inf
        return NONE
    path.running[parent] = path.running[parent] + path.best[node] - path.estimate[node]
    return tree.sibling[node]


@inner
def _keep_if_better(path: _Path, node: int) -> None:
    """With no child left to solve, `running` is the state's score and `row` holds its answer."""
    if path.running[node] > path.best[node]:
        path.best[node] = path.running[node]
        path.found[node], path.is_saved[node] = True, False


@inner
def _save_best(tree: PseudoTree, path: _Path, saved: Array, node: int) -> None:
    """Copy the subtree's answer out of `row`, where the next state will overwrite it."""
    path.is_saved[node] = True
    for k in range(tree.size[node]):
        saved[path.saved_at[node] + k] = path.row[tree.preorder[tree.start[node] + k]]


@inner
def _restore_best(tree: PseudoTree, path: _Path, saved: Array, node: int) -> None:
    if path.is_saved[node]:
        for k in range(tree.size[node]):
            path.row[tree.preorder[tree.start[node] + k]] = saved[path.saved_at[node] + k]


@inner
def _promise(
    t: Tables, tree: PseudoTree, heuristic: Heuristic, cache: Cache, path: _Path, node: int
) -> float:
    """The promise of the node's state in `row`; fills its children's estimates."""
    total, child = _own_tables(t, heuristic.plan, path.row, node), tree.first_child[node]
    while child != NONE:
        bound = 0.0
        for at in range(heuristic.leaving_start[child], heuristic.leaving_start[child + 1]):
            bound += heuristic.messages[cell_of(heuristic.plan, heuristic.leaving[at], path.row)]
        if tree.context[child] != NONE:
            slot, key = _cache_slot(tree, path.row, child)
            if cache.node[slot] == child and cache.key[slot] == key:
                bound = min(bound, cache.bound[slot])
        path.estimate[child] = bound
        total += bound
        child = tree.sibling[child]
    return total


@inner
def _own_tables(t: Tables, plan: Plan, row: Array, node: int) -> float:
    """The sum of the model's tables in the node's bucket."""
    total, member = 0.0, plan.head[node]
    while member != NONE:
        if member < plan.table_count:
            total += t.values[cell_of(plan, member, row)]
        member = plan.functions[member, NEXT]
    return total


@inner
def _remember(tree: PseudoTree, cache: Cache, path: _Path, node: int) -> None:
    """Nothing in a finished subtree beats `best`, whether or not that score was reached."""
    if tree.context[node] != NONE:
        slot, key = _cache_slot(tree, path.row, node)
        cache.node[slot], cache.key[slot], cache.bound[slot] = node, key, path.best[node]


@inner
def _cache_slot(tree: PseudoTree, row: Array, node: int) -> tuple[np.uint64, int]:
    """Where the node's bound belongs under its context's states in `row`, and their key."""
    key = cell_of(tree.full, tree.context[node], row)
    return scramble(np.uint64(key)) % np.uint64(CACHE_SIZE), key

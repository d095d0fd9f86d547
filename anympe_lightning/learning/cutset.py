"""Learn Chow-Liu trees, cutset networks, and mixtures of them by EM. Counts are add-one smoothed."""

import numpy as np
from scipy.special import logsumexp, softmax

from anympe_lightning.core.variables import Variables
from anympe_lightning.learning.statistics import spanning_tree
from anympe_lightning.models.cutset import Cut, CutsetNetwork, Node, Tree, leaves, require_binary
from anympe_lightning.runtime.compiled import Array, kernel

FEWEST_ROWS, FEWEST_VARIABLES = 10, 5  # to cut on
EM_STEPS, NEW_STRUCTURE_AT = 25, (0, 4, 10)
CLUSTERING_STEPS = 15
NEGLIGIBLE_WEIGHT = 1e-3


def learn_cutset(
    family: str,
    rows: Array,
    variables: Variables,
    depth: int | None = None,
    components: int | None = None,
    seed: int = 0,
) -> CutsetNetwork:
    """`family` is clt, cn or mcn. The default depth and mixture size grow with the rows."""
    require_binary(variables)
    count = (components or int(np.clip(len(rows) // 1500, 2, 8))) if family == "mcn" else 1
    if depth is None:
        depth = 0 if family == "clt" else int(np.clip(np.log2(len(rows) / count / 400), 1, 4))
    packed = np.packbits(rows.astype(np.uint8), axis=1)
    _, firsts, repeats = np.unique(
        packed.view(f"V{packed.shape[1]}"), return_index=True, return_counts=True
    )
    rows, weights = np.ascontiguousarray(rows[firsts], np.int16), repeats.astype(float)
    if count == 1:
        return CutsetNetwork(
            variables, [1.0], [_structure(rows, weights, np.arange(len(variables)), depth)]
        )
    return CutsetNetwork(variables, *_mixture(rows, weights, count, depth, seed))


def _mixture(
    rows: Array, weights: Array, count: int, depth: int, seed: int
) -> tuple[list[float], list[Node]]:
    shares, scope = _clusters(rows, weights, count, seed), np.arange(rows.shape[1])
    nodes: list[Node] = []
    for step in range(EM_STEPS):
        owned = shares * weights
        if step in NEW_STRUCTURE_AT:
            kept = owned > NEGLIGIBLE_WEIGHT
            nodes = [
                _structure(rows[k], own[k], scope, depth)
                for own, k in zip(owned, kept, strict=True)
            ]
        else:
            nodes = [
                _refit(node, rows, own, np.flatnonzero(own > 1e-9))
                for node, own in zip(nodes, owned, strict=True)
            ]
        mixing = (owned.sum(1) + 1) / (weights.sum() + count)
        shares = softmax(_joint_scores(mixing, nodes, rows), axis=0)
    return mixing.tolist(), nodes


def _clusters(rows: Array, weights: Array, count: int, seed: int) -> Array:
    """Responsibilities from a mixture of independent variables, which starts EM far from symmetry."""
    data, rng = rows.astype(np.float32), np.random.default_rng(seed)
    ones = 0.3 * data[rng.choice(len(data), count, p=weights / weights.sum())]
    ones += 0.6 * np.average(data, 0, weights) + rng.uniform(0.01, 0.03, ones.shape)
    for _ in range(CLUSTERING_STEPS):
        odds = np.log(ones / (1 - ones)).astype(np.float32)
        shares = softmax(odds @ data.T + np.log1p(-ones).sum(1, keepdims=True), axis=0)
        owned = (shares * weights).astype(np.float32)
        ones = (owned @ data + 1.0) / (owned.sum(1, keepdims=True, dtype=float) * (1 + 1e-5) + 2)
    return shares


def mean_log_likelihood(model: CutsetNetwork, rows: Array) -> float:
    """Holes are summed out. With none, the circuit need not be built."""
    if (rows < 0).any():
        return float(model.log_score(rows).mean())
    return float(
        np.mean(logsumexp(_joint_scores(np.array(model.weights), model.components, rows), axis=0))
    )


def _joint_scores(mixing: Array, nodes: list[Node], rows: Array) -> Array:
    scores = np.empty((len(nodes), len(rows)))
    with np.errstate(divide="ignore"):
        for own, weight, node in zip(scores, mixing, nodes, strict=True):
            for tree, reached, chance in leaves(node, rows, np.arange(len(rows))):
                tables = np.log(np.stack([1 - tree.ones, tree.ones], 2))
                own[reached] = np.log(weight * chance) + _tree_scores(
                    tree.scope, tree.parents, tables, rows, reached
                )
    return scores


def _structure(rows: Array, weights: Array, scope: Array, depth: int) -> Node:
    data = rows[:, scope] * np.sqrt(weights, dtype=np.float32)[:, None]
    information = _mutual_information((data.T @ data).astype(float), weights.sum())
    if depth == 0 or weights.sum() < FEWEST_ROWS or len(scope) < FEWEST_VARIABLES:
        order, parents = spanning_tree(information)
        return _refit(Tree(scope[order], parents, np.empty(0)), rows, weights, np.arange(len(rows)))
    variable = int(scope[information.sum(1).argmax()])
    sides = [rows[:, variable] == state for state in (0, 1)]
    low, high = (
        _structure(rows[side], weights[side], scope[scope != variable], depth - 1) for side in sides
    )
    return Cut(variable, (weights[sides[1]].sum() + 1) / (weights.sum() + 2), (low, high))


def _refit(node: Node, rows: Array, weights: Array, chosen: Array) -> Node:
    if isinstance(node, Tree):
        counts = _tree_counts(node.scope, node.parents, rows, weights, chosen) + 1
        ones = counts[:, :, 1] / counts.sum(2)
        ones[node.parents < 0, 1] = ones[node.parents < 0, 0]
        return node._replace(ones=ones)
    sides = [chosen[rows[chosen, node.variable] == state] for state in (0, 1)]
    low, high = (
        _refit(branch, rows, weights, side)
        for branch, side in zip(node.branches, sides, strict=True)
    )
    return Cut(
        node.variable, (weights[sides[1]].sum() + 1) / (weights[chosen].sum() + 2), (low, high)
    )


def _mutual_information(both: Array, total: float) -> Array:
    ones = both.diagonal()
    first_only = np.maximum(ones[:, None] - both, 0) + 1
    neither = np.maximum(total - ones[:, None] - ones + both, 0) + 1
    mixed = first_only * np.log(first_only)
    joint = (both + 1) * np.log(both + 1) + mixed + mixed.T + neither * np.log(neither)
    zeros = np.maximum(total - ones, 0) + 2
    single = (ones + 2) * np.log(ones + 2) + zeros * np.log(zeros)
    information = (joint - single[:, None] - single) / (total + 4) + np.log(total + 4)
    np.fill_diagonal(information, 0)
    return information


@kernel
def _tree_counts(scope: Array, parents: Array, rows: Array, weights: Array, chosen: Array) -> Array:
    counts = np.zeros((len(scope), 2, 2))
    for row in chosen:
        for place in range(len(scope)):
            above = rows[row, scope[parents[place]]] if parents[place] >= 0 else 0
            counts[place, above, rows[row, scope[place]]] += weights[row]
    return counts


@kernel
def _tree_scores(scope: Array, parents: Array, tables: Array, rows: Array, chosen: Array) -> Array:
    scores = np.empty(len(chosen))
    for index, row in enumerate(chosen):
        total = 0.0
        for place in range(len(scope)):
            above = rows[row, scope[parents[place]]] if parents[place] >= 0 else 0
            total += tables[place, above, rows[row, scope[place]]]
        scores[index] = total
    return scores

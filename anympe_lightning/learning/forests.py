"""A cutset network as a weighted sum of forests, with its pairwise marginals in O(n²) a forest.

In a forest, E[x_i x_j] = θ_i0 E[x_j] + (θ_i1 - θ_i0) E[x_parent x_j] for every j that comes before
i, so the second moments fill row by row, and the gradient is that recurrence run backwards.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anympe_lightning.models.cutset import Cut, CutsetNetwork, Node, Tree
from anympe_lightning.runtime.compiled import Array, kernel

ALWAYS = (-2, -1)  # rows of a cut variable: the constants 0 and 1 that follow the real rows


class Forest(NamedTuple):
    component: int
    cut_rows: Array
    cut_states: Array
    variables: Array  # parents first
    parents: Array
    rows: Array  # [place, parent's state], into the table rows


class Forests:
    """`ones` has the probability of state 1 in each table row, of cuts and trees alike."""

    def __init__(self, model: CutsetNetwork) -> None:
        self.model, self.size = model, len(model.variables)
        self._ones: list[float] = []
        self.forests = [
            f for k, node in enumerate(model.components) for f in self._collect(k, node, [])
        ]
        self.ones, self.mixing = np.array(self._ones), np.array(model.weights)

    def _collect(
        self, component: int, node: Node, path: list[tuple[int, int, int]]
    ) -> Iterator[Forest]:
        first = len(self._ones)
        if isinstance(node, Cut):
            self._ones.append(node.one)
            for state, branch in enumerate(node.branches):
                yield from self._collect(component, branch, [*path, (first, state, node.variable)])
            return
        self._ones += node.ones[_own_rows(node)].tolist()
        cut_rows, states, variables = np.array(path, np.int64).reshape(-1, 3).T
        yield Forest(
            component,
            cut_rows,
            states,
            np.r_[variables, node.scope],
            np.r_[np.full(len(path), -1), np.where(node.parents < 0, -1, node.parents + len(path))],
            np.r_[np.take(ALWAYS, states).repeat(2).reshape(-1, 2), _row_numbers(node, first)],
        )

    def model_with(self, ones: Array, mixing: Array) -> CutsetNetwork:
        used = 0

        def rebuild(node: Node) -> Node:
            nonlocal used
            first = used
            if isinstance(node, Tree):
                used += _own_rows(node).sum()
                return node._replace(ones=ones[_row_numbers(node, first)])
            used += 1
            low, high = map(rebuild, node.branches)
            return Cut(node.variable, float(ones[first]), (low, high))

        return CutsetNetwork(
            self.model.variables, mixing.tolist(), list(map(rebuild, self.model.components))
        )

    def weight(self, forest: Forest, ones: Array, mixing: Array) -> float:
        chances = np.where(forest.cut_states, ones[forest.cut_rows], 1 - ones[forest.cut_rows])
        return float(mixing[forest.component] * chances.prod())

    def moments(self, ones: Array, mixing: Array) -> Array:
        """Pr(x_j = 1, x_k = 1) for all pairs; the diagonal has Pr(x_j = 1)."""
        padded, (total, own) = np.r_[ones, 0.0, 1.0], np.zeros((2, self.size, self.size))
        for forest in self.forests:
            _fill(forest.parents, padded[forest.rows], own)
            _add_permuted(
                own, np.argsort(forest.variables), self.weight(forest, ones, mixing), total
            )
        return total

    def pull_back(self, ones: Array, mixing: Array, slope: Array) -> tuple[Array, Array]:
        """From a gradient in `moments` to gradients in `ones` and in log `mixing`."""
        padded, slope = np.r_[ones, 0.0, 1.0], slope + slope.T
        by_row, by_component = np.zeros(len(padded)), np.zeros(len(mixing))
        own, flow = np.empty((2, self.size, self.size))
        for forest in self.forests:
            weight, tables = self.weight(forest, ones, mixing), padded[forest.rows]
            _fill(forest.parents, tables, own)
            value, gradient = _unfill(forest.variables, forest.parents, tables, own, slope, flow)
            np.add.at(by_row, forest.rows, weight * gradient)
            by_row[forest.cut_rows] += (
                weight * value / (ones[forest.cut_rows] + forest.cut_states - 1)
            )
            by_component[forest.component] += weight * value
        return by_row[:-2], by_component

    def edge_shares(self) -> Array:
        """For all pairs, the weight of the forests that join them by an edge or cut on one."""
        shares = np.zeros((self.size, self.size))
        for forest in self.forests:
            joined, below = np.zeros(shares.shape, bool), forest.parents >= 0
            joined[forest.variables[below], forest.variables[forest.parents[below]]] = True
            joined[forest.variables[: len(forest.cut_rows)]] = True
            shares += (joined | joined.T) * self.weight(forest, self.ones, self.mixing)
        return shares

    def reach(self, ones: Array, mixing: Array, attention: Array) -> Array:
        """For each table row, the chance that it is used, times the `attention` on its variable."""
        padded, reach = np.r_[ones, 0.0, 1.0], np.zeros(len(ones) + 2)
        for forest in self.forests:
            weight, means = (
                self.weight(forest, ones, mixing),
                _means(forest.parents, padded[forest.rows]),
            )
            above = np.where(forest.parents < 0, 0.5, means[forest.parents])
            np.add.at(
                reach,
                forest.rows,
                weight * attention[forest.variables, None] * np.c_[1 - above, above],
            )
            reach[forest.cut_rows] += weight * attention.sum() / 8  # a cut moves many variables
        return reach[:-2]


def _own_rows(tree: Tree) -> Array:
    """A root has one table row, and any other variable two."""
    return np.c_[np.ones(len(tree.scope), bool), tree.parents >= 0]


def _row_numbers(tree: Tree, first: int) -> Array:
    return first + np.cumsum(_own_rows(tree)).reshape(-1, 2) - 1


@kernel
def _means(parents: Array, tables: Array) -> Array:
    means = np.zeros(len(parents))
    for i in range(len(parents)):
        above = means[parents[i]] if parents[i] >= 0 else 0.0
        means[i] = tables[i, 0] + (tables[i, 1] - tables[i, 0]) * above
    return means


@kernel
def _fill(parents: Array, tables: Array, moments: Array) -> None:
    means = _means(parents, tables)
    for i in range(len(parents)):
        base, above = tables[i, 0], max(parents[i], 0)
        step = tables[i, 1] - base if parents[i] >= 0 else 0.0
        for j in range(i):
            moments[i, j] = moments[j, i] = base * means[j] + step * moments[above, j]
        moments[i, i] = means[i]


@kernel
def _add_permuted(moments: Array, places: Array, weight: float, total: Array) -> None:
    for j in range(len(places)):
        for k in range(len(places)):
            total[j, k] += weight * moments[places[j], places[k]]


@kernel
def _unfill(
    variables: Array, parents: Array, tables: Array, moments: Array, slope: Array, flow: Array
) -> tuple[float, Array]:
    """The value and table gradient of half the sum of slope × moments, `slope` being symmetric."""
    count, value, means = len(parents), 0.0, _means(parents, tables)
    gradient, mean_slope = np.zeros((count, 2)), np.zeros(count)
    flow[:] = 0.0
    for i in range(count - 1, -1, -1):
        base, above = tables[i, 0], max(parents[i], 0)
        step = tables[i, 1] - base if parents[i] >= 0 else 0.0
        by_base, by_step, own = 0.0, 0.0, slope[variables[i]]
        for j in range(i):
            direct = own[variables[j]]
            total = direct + flow[i, j] + flow[j, i]
            value += direct * moments[i, j]
            by_base += total * means[j]
            by_step += total * moments[above, j]
            mean_slope[j] += total * base
            flow[above, j] += total * step
        value += 0.5 * own[variables[i]] * means[i]
        total = mean_slope[i] + flow[i, i] + 0.5 * own[variables[i]]
        mean_slope[above] += total * step
        by_step = by_step + total * means[above] if parents[i] >= 0 else 0.0
        gradient[i, 0], gradient[i, 1] = by_base + total - by_step, by_step
    return value, gradient

"""Assemble a circuit from leaves, products, sums and Chow-Liu trees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anympe_lightning.core import limits
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.circuit.kernels import TERM_RANGE
from anympe_lightning.models.circuit.model import Circuit


class Leaf(NamedTuple):
    variable: int
    values: tuple[float, ...]


Part = Leaf | int


class _Node(NamedTuple):
    children: list[int]
    weights: list[float] | None  # None for a product
    terms: list[Leaf]


class CircuitBuilder:
    """Parts are added children first. The caller keeps the circuit smooth and decomposable."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self._nodes: list[_Node] = []
        self._leaf_nodes: dict[Leaf, int] = {}

    def indicator(self, variable: int, state: int) -> Leaf:
        size = self.variables.sizes[variable]
        return Leaf(variable, tuple(float(other == state) for other in range(size)))

    def product(self, parts: Sequence[Part]) -> int:
        terms, children = [], []
        for part in parts:
            if isinstance(part, Leaf) and min(part.values) * TERM_RANGE >= 1:
                terms.append(part)
            else:
                children.append(self._node(part))
        return self._add(_Node(children, None, terms))

    def sum(self, parts: Sequence[Part], weights: Sequence[float]) -> int:
        kept = [(p, float(w)) for p, w in zip(parts, weights, strict=True) if w > 0]
        return self._add(_Node([self._node(p) for p, _ in kept], [w for _, w in kept], []))

    def tree(self, scope: Sequence[int], parents: Sequence[int], tables: Sequence[Sequence]) -> int:
        """A forest, with `tables[i][parent state][state]` and parents as positions in `scope`."""
        children = tree_children(parents)
        messages: dict[int, list[Part]] = {}
        for place in reversed(tree_order(parents)):
            variable, is_root = scope[place], parents[place] < 0
            table = tables[place][:1] if is_root else tables[place]
            if not children[place]:
                messages[place] = [Leaf(variable, tuple(map(float, row))) for row in table]
                continue
            branches = [
                self.product(
                    [
                        self.indicator(variable, state),
                        *(messages[c][state] for c in children[place]),
                    ]
                )
                for state in range(len(table[0]))
            ]
            messages[place] = [self.sum(branches, row) for row in table]
        return self.product([messages[root][0] for root in children[-1]])

    def build(self, root: Part) -> Circuit:
        last = self._node(root)
        used = np.arange(last + 1) == last
        for index in range(last, -1, -1):
            if used[index]:
                used[self._nodes[index].children] = True
        nodes = [self._nodes[index] for index in np.flatnonzero(used)]
        terms = [term for node in nodes for term in node.terms]
        circuit = Circuit(
            self.variables,
            is_sum=np.array([node.weights is not None for node in nodes]),
            edge_start=np.cumsum([0] + [len(node.children) for node in nodes]),
            child=(np.cumsum(used) - 1)[[child for node in nodes for child in node.children]],
            weight=np.array([w for n in nodes for w in n.weights or [1.0] * len(n.children)]),
            term_start=np.cumsum([0] + [len(node.terms) for node in nodes]),
            term_variable=np.array([term.variable for term in terms]),
            values=np.array([value for term in terms for value in term.values], float),
        )
        limits.require_at_most(circuit.depths[-1], limits.CIRCUIT_DEPTH, "levels of depth")
        return circuit

    def _node(self, part: Part) -> int:
        if not isinstance(part, Leaf):
            return part
        if part not in self._leaf_nodes:
            self._leaf_nodes[part] = self._add(_Node([], None, [part]))
        return self._leaf_nodes[part]

    def _add(self, node: _Node) -> int:
        self._nodes.append(node)
        return len(self._nodes) - 1


def tree_children(parents: Sequence[int]) -> list[list[int]]:
    """The children of each position, and last (at index -1) the roots."""
    children: list[list[int]] = [[] for _ in range(len(parents) + 1)]
    for place, parent in enumerate(parents):
        if not -1 <= parent < len(parents):
            raise InputError(f"expected parents from -1 to {len(parents) - 1}, found {parent}")
        children[parent].append(place)
    return children


def tree_order(parents: Sequence[int]) -> list[int]:
    """Positions with every parent before its children."""
    children = tree_children(parents)
    order = list(children[-1])
    for place in order:
        order.extend(children[place])
    if len(order) < len(parents):
        raise InputError("expected a tree, found a cycle among the parents")
    return order

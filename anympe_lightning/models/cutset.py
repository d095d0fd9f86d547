"""Chow-Liu trees, cutset networks and their mixtures, over binary variables."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Union

import numpy as np

from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.base import Model
from anympe_lightning.models.circuit.builder import CircuitBuilder
from anympe_lightning.models.circuit.model import Circuit
from anympe_lightning.runtime.compiled import Array

if TYPE_CHECKING:
    from anympe_lightning.models.relaxation import Relaxation


class Tree(NamedTuple):
    scope: Array
    parents: Array  # places in `scope`, each before its children; -1 for a root
    ones: Array  # [place, parent's state] the probability of state 1; a root's two are equal


class Cut(NamedTuple):
    variable: int
    one: float
    branches: tuple["Node", "Node"]


Node = Union[Tree, Cut]  # noqa: UP007


def require_binary(variables: Variables) -> None:
    for name, labels in zip(variables.names, variables.labels, strict=True):
        if len(labels) != 2:
            raise InputError(
                f"column {name}: expected two states, found {len(labels)}: {listing(labels)}"
            )


def leaves(node: Node, rows: Array, chosen: Array) -> Iterator[tuple[Tree, Array, float]]:
    """Each tree, which of the chosen rows reach it, and the probability of its cuts."""
    if isinstance(node, Tree):
        yield node, chosen, 1.0
        return
    for state, branch in enumerate(node.branches):
        for tree, reached, chance in leaves(
            branch, rows, chosen[rows[chosen, node.variable] == state]
        ):
            yield tree, reached, chance * (node.one if state else 1 - node.one)


class CutsetNetwork(Model):
    """A mixture of OR trees with Chow-Liu trees at their leaves. It answers as its circuit does."""

    kind = "cutset network"

    def __init__(
        self, variables: Variables, weights: Sequence[float], components: Sequence[Node]
    ) -> None:
        require_binary(variables)
        self.variables, self.weights, self.components = (
            variables,
            list(map(float, weights)),
            list(components),
        )

    @cached_property
    def circuit(self) -> Circuit:
        builder = CircuitBuilder(self.variables)

        def add(node: Node) -> int:
            if isinstance(node, Tree):
                tables = np.stack([1 - node.ones, node.ones], 2).tolist()
                return builder.tree(node.scope.tolist(), node.parents.tolist(), tables)
            branches = [
                builder.product([builder.indicator(node.variable, state), add(branch)])
                for state, branch in enumerate(node.branches)
            ]
            return builder.sum(branches, [1 - node.one, node.one])

        return builder.build(builder.sum(list(map(add, self.components)), self.weights))

    def _log_score(self, rows: Array) -> Array:
        return self.circuit._log_score(rows)

    def sample(self, count: int, seed: int = 0) -> Array:
        return self.circuit.sample(count, seed)

    def relaxation(self) -> "Relaxation":
        return self.circuit.relaxation()

    def _parameters(self) -> dict[str, Any]:
        # As text, since `weights_only` unpickles long lists of numbers slowly.
        return {
            "weights": self.weights,
            "components": json.dumps(list(map(plain, self.components))),
        }

    @classmethod
    def _restore(cls, variables: Variables, parameters: dict[str, Any]) -> Self:
        return cls(
            variables, parameters["weights"], list(map(_node, json.loads(parameters["components"])))
        )


def plain(node: Node) -> dict[str, Any]:
    if isinstance(node, Tree):
        return {name: values.tolist() for name, values in node._asdict().items()}
    return {
        "variable": int(node.variable),
        "one": float(node.one),
        "branches": list(map(plain, node.branches)),
    }


def _node(stored: dict[str, Any]) -> Node:
    if "scope" in stored:
        return Tree(*(np.array(stored[name]) for name in Tree._fields))
    low, high = map(_node, stored["branches"])
    return Cut(stored["variable"], stored["one"], (low, high))

"""An even mixture of hidden trees."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.base import Model
from anympe_lightning.models.circuit.builder import CircuitBuilder, Leaf, Part
from anympe_lightning.models.circuit.model import Circuit
from anympe_lightning.models.hidden_trees import passes
from anympe_lightning.models.hidden_trees.passes import Tree
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import one_blas_thread, run_each

if TYPE_CHECKING:
    from anympe_lightning.models.relaxation import Relaxation

STORED = ("parents", "transitions", "emissions")


def indicators_of(rows: Array, variables: Variables, dtype: type = np.float32) -> Array:
    """[total states, rows]; all of an unknown or summed cell's states are set."""
    cells = np.ascontiguousarray(rows.T).repeat(variables.sizes, 0)
    return ((cells == variables.states.astype(np.int16)[:, None]) | (cells < 0)).astype(dtype)


def blocks(count: int, trees: Sequence[Tree]) -> list[slice]:
    """Enough rows to outweigh the cost of a call, and few enough to stay near the cache."""
    row_entries = max(t.transitions[:, 0].size + len(t.emissions) for t in trees)
    size = int(np.clip(2**21 // row_entries, 32, 512))
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


def normalised(tree: Tree, dtype: type) -> Tree:
    """From any positive weights."""
    transitions, emissions = tree.transitions.astype(dtype), tree.emissions.astype(dtype)
    totals = np.add.reduceat(emissions, tree.offsets[:-1]).repeat(np.diff(tree.offsets), 0)
    transitions /= transitions.sum(2, keepdims=True)
    return replace(tree, transitions=transitions, emissions=emissions / totals)


class HiddenTrees(Model):
    """`trees` are in float32, as they are learned and stored. Scores are computed in float64."""

    kind = "mixture of hidden trees"

    def __init__(self, variables: Variables, trees: Sequence[Tree]) -> None:
        self.variables, self.trees = variables, list(trees)

    @cached_property
    def exact_trees(self) -> list[Tree]:
        return [normalised(tree, np.float64) for tree in self.trees]

    def by_blocks(self, work: Callable[[slice], Array], count: int) -> Array:
        """The results of `work` on blocks of rows, one below the other."""
        with one_blas_thread():
            return np.concatenate(run_each(work, blocks(count, self.trees)))

    def _log_score(self, rows: Array) -> Array:
        def score(part: slice) -> Array:
            given = indicators_of(rows[part], self.variables, np.float64)
            return passes.mixed([passes.upward(t, given).log_score for t in self.exact_trees])[0]

        return self.by_blocks(score, len(rows))

    def value_and_gradient(self, probabilities: Array) -> tuple[Array, Array]:
        """The log of the model's polynomial at [rows, total states], and its gradient."""

        def both(part: slice) -> Array:
            given = np.ascontiguousarray(probabilities[part].T, np.float64)
            return np.vstack(passes.mixed_value_and_gradient(self.exact_trees, given)).T

        found = self.by_blocks(both, len(probabilities))
        return found[:, 0], found[:, 1:].astype(probabilities.dtype)

    def votes(self, rows: Array) -> Array:
        """[rows, total states] each unknown cell's log posterior, averaged over the trees.

        This guesses cells better than the mixture's own posterior, which heeds little but the one
        tree that fits the rest of the row best.
        """

        def vote(part: slice) -> Array:
            given = indicators_of(rows[part], self.variables)
            logs = sum(np.log(passes.value_and_gradient(tree, given)[1]) for tree in self.trees)
            return np.transpose(logs) / len(self.trees)

        return self.by_blocks(vote, len(rows))

    def sample(self, count: int, seed: int = 0) -> Array:
        return self.draw(np.full((count, len(self.variables)), UNKNOWN, np.int16), seed)

    def draw(self, rows: Array, seed: int) -> Array:
        """The rows, with their unknown cells drawn from the model given the others."""

        def draw_block(part: slice) -> Array:
            rng, drawn = np.random.default_rng([seed, part.start]), rows[part].copy()
            given = indicators_of(drawn, self.variables)
            scores = [passes.upward(tree, given).log_score for tree in self.trees]
            chosen = _choose(passes.mixed(scores)[1], rng)
            for index, tree in enumerate(self.trees):
                drawn[chosen == index] = _draw_from(tree, given[:, chosen == index], rng)
            return drawn

        return self.by_blocks(draw_block, len(rows))

    @cached_property
    def circuit(self) -> Circuit:
        builder, roots = CircuitBuilder(self.variables), []
        for tree in self.exact_trees:
            messages: dict[int, list[Part]] = {}
            for variable in reversed(tree.order):
                leaves = tree.emissions[tree.spans[variable]].T.tolist()
                below = [messages[child] for child in tree.children[variable]]
                states = [
                    builder.product([Leaf(variable, tuple(leaf)), *parts])
                    for leaf, *parts in zip(leaves, *below, strict=True)
                ]
                weights = tree.transitions[variable][: 1 if tree.parents[variable] < 0 else None]
                messages[variable] = [builder.sum(states, row) for row in weights.tolist()]
            roots += messages[tree.order[0]]
        return builder.build(builder.sum(roots, [1 / len(roots)] * len(roots)))

    def relaxation(self) -> "Relaxation":
        from anympe_lightning.models.hidden_trees.layered import HiddenTreesRelaxation

        return HiddenTreesRelaxation(self, self.exact_trees)

    def _parameters(self) -> dict[str, Any]:
        return {
            f"{name} {index}": np.ascontiguousarray(getattr(tree, name))
            for index, tree in enumerate(self.trees)
            for name in STORED
        }

    @classmethod
    def _restore(cls, variables: Variables, parameters: dict[str, Any]) -> Self:
        trees = []
        for index in range(len(parameters) // len(STORED)):
            parents, *tables = (parameters[f"{name} {index}"] for name in STORED)
            trees.append(Tree(parents.tolist(), variables.offsets.tolist(), *tables))
        return cls(variables, trees)


def _choose(weights: Array, rng: np.random.Generator) -> Array:
    """For each column of [choices, rows], a choice in proportion to its weight."""
    totals = weights.cumsum(0, dtype=float)
    return (totals[:-1] <= totals[-1] * rng.random(weights.shape[1])).sum(0)


def _draw_from(tree: Tree, indicators: Array, rng: np.random.Generator) -> Array:
    below = passes.upward(tree, indicators).below
    hidden = {-1: np.zeros(indicators.shape[1], int)}
    rows = np.empty((indicators.shape[1], len(tree.parents)), np.int16)
    for variable in tree.order:
        span, chances = tree.spans[variable], tree.transitions[variable]
        hidden[variable] = _choose(chances[hidden[tree.parents[variable]]].T * below[variable], rng)
        rows[:, variable] = _choose(tree.emissions[span, hidden[variable]] * indicators[span], rng)
    return rows

"""Annealing on any model, with changes drawn where the gradient promises most."""

from collections.abc import Iterator
from functools import cached_property
from itertools import count

import numpy as np

from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array, as_int, below, draw, kernel
from anympe_lightning.solvers.anytime import Search

CHAINS, MOST_CHANGES = 16, 3
# Temperatures in nats. Half the chains start hot and at random, half warm at the best answer.
HOT, WARM, COLD = 1.0, 0.5, 0.15


class ScoredSearch(Search):
    """A search that knows the model only by its `Scorer`."""

    def __init__(self, model: Model, query: Array, start: Array, seed: int) -> None:
        super().__init__(query, start, seed)
        self.scorer, self.variables = model.scorer, model.variables
        self.rng = np.random.default_rng(self.stream)

    def offer_best_of(self, rows: Array) -> Array:
        scores = self.scorer.scores(rows)
        self.offer(rows[scores.argmax()], scores.max())
        return scores

    @cached_property
    def changes(self) -> tuple[Array, Array]:
        """For each single change: its variable, and how far its state moves round."""
        sizes = self.variables.sizes[self.free]
        return np.repeat(self.free, sizes - 1), np.concatenate([np.arange(1, k) for k in sizes])

    def neighbours(self, row: Array) -> Array:
        """The row itself, and then the row after each single change."""
        changed, shifts = self.changes
        rows, sizes = np.tile(row, (len(changed) + 1, 1)), self.variables.sizes[changed]
        rows[np.arange(1, len(rows)), changed] = (row[changed] + shifts) % sizes
        return rows


class Annealing(ScoredSearch):
    """Chains that each change a few variables a step.

    A step costs two passes of the model for a chain, where scoring every change costs one each.
    """

    default_steps = 80
    FIRST_LENGTH, LONGEST = 32, 400

    def steps(self) -> Iterator[float]:
        self.offer_best_of(self.first_row(self.variables.sizes)[None])
        for round_number in count():
            yield from self.anneal(min(self.FIRST_LENGTH * 2**round_number, self.LONGEST))
            previous = -np.inf
            while self.score > previous + 1e-5:
                previous = self.score
                self.offer_best_of(self.neighbours(self.best))
                yield 0.0

    def anneal(
        self, length: int, chains: int = CHAINS, fresh: int = CHAINS // 2
    ) -> Iterator[float]:
        """`fresh` of the chains start at random."""
        sizes, rows = self.variables.sizes, np.tile(self.best, (chains, 1))
        rows[:fresh, self.free] = self.rng.integers(sizes[self.free], size=(fresh, len(self.free)))
        scores, slopes = self._evaluate(rows)
        heats = np.where(np.arange(chains) < fresh, HOT, WARM)
        for step in range(length):
            temperatures, proposals = heats * (COLD / heats) ** (step / (length - 1)), rows.copy()
            _propose(
                proposals, slopes, self.variables.offsets, self.free, temperatures, self.stream
            )
            new_scores, new_slopes = self._evaluate(proposals)
            accepted = new_scores > scores - temperatures * self.rng.exponential(size=chains)
            rows[accepted], scores[accepted] = proposals[accepted], new_scores[accepted]
            slopes[accepted] = new_slopes[accepted]
            yield 0.0

    def _evaluate(self, rows: Array) -> tuple[Array, Array]:
        scores, slopes = self.scorer.scores_and_slopes(rows)
        self.offer(rows[scores.argmax()], scores.max())
        return scores, slopes


@kernel
def _propose(
    rows: Array, slopes: Array, offsets: Array, free: Array, temperatures: Array, stream: Array
) -> None:
    """Make a few changes to each row, drawn by the softmax of their first-order gains."""
    weights, owners = np.zeros(slopes.shape[1]), np.zeros(slopes.shape[1], np.int64)
    for chain in range(len(rows)):
        row, slope, top = rows[chain], slopes[chain], -np.inf
        for variable in free:
            now = offsets[variable] + row[variable]
            for at in range(offsets[variable], offsets[variable + 1]):
                weights[at], owners[at] = slope[at] - slope[now] if at != now else -np.inf, variable
                top = max(top, weights[at])
        for variable in free:
            for at in range(offsets[variable], offsets[variable + 1]):
                odds = (weights[at] - top) / temperatures[chain]
                weights[at] = np.exp(odds) if odds > -16 else 0.0
        for _ in range(1 + below(stream, MOST_CHANGES)):
            at = draw(stream, weights, as_int(0), len(weights))
            if weights[at] > 0:
                row[owners[at]], weights[at] = at - offsets[owners[at]], 0.0

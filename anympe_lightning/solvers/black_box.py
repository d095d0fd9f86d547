"""Search on models that offer only a score and its gradient, such as a MADE."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import torch

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.queries import one_hot
from anympe_lightning.models.base import Model
from anympe_lightning.models.relaxation import Relaxation
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array, as_int, below, kernel, uniform
from anympe_lightning.runtime.parallel import run_each
from anympe_lightning.solvers.anytime import Search, run_searches
from anympe_lightning.solvers.enumeration import best_completion, enumerable
from anympe_lightning.solvers.neural import one_torch_thread
from anympe_lightning.solvers.options import (
    Options,
    require_no_sums,
    scored,
    start_for,
    starting_rows,
)

CHAINS, MOST_CHANGES = 16, 3
# Temperatures in nats. Half the chains start hot and at random, half warm at the best answer.
HOT, WARM, COLD = 1.0, 0.5, 0.15
FIRST_LENGTH, LONGEST = 32, 400


def guided_search(model: Model, evidence: Array, options: Options) -> Answers:
    """`auto`: enumerate what is small; else the student, per-query ITSELF, and then annealing."""
    require_no_sums(evidence, "auto")
    rows, small = evidence.copy(), enumerable(model, evidence, options.enumeration_limit)
    with one_torch_thread():
        rows[small] = np.reshape(
            run_each(partial(best_completion, model), rows[small]), rows[small].shape
        )
        if not small.all():
            began = clock.now()
            started = replace(options, start=start_for("auto", model, options))
            starts = starting_rows(model, rows, started, ~small)
            make = partial(GradientAnnealing, model, model.relaxation())
            spent = (clock.now() - began) / len(starts)
            rows[~small] = run_searches(make, rows[~small], starts, options, spent)[0]
    return scored(model, evidence, rows, proved=small)


def neighbour_climbs(
    model: Model, evidence: Array, options: Options, noise: float, moves: int
) -> Answers:
    require_no_sums(evidence, "hill_climb")
    make = partial(_NeighbourClimb, model, model.relaxation(), noise, moves)
    starts = starting_rows(model, evidence, options)
    with one_torch_thread():
        return scored(model, evidence, run_searches(make, evidence, starts, options)[0])


class _ScoredSearch(Search):
    def __init__(
        self, model: Model, relaxation: Relaxation, query: Array, start: Array, seed: int
    ) -> None:
        super().__init__(query, start, seed)
        self.relaxation, self.variables = relaxation, model.variables
        self.rng, sizes = np.random.default_rng(self.stream), model.variables.sizes
        self.layout = model.variables.owners, model.variables.states
        self.changed = np.repeat(self.free, sizes[self.free] - 1)
        self.shifts = np.concatenate([np.arange(1, size) for size in sizes[self.free]])

    def offer_best_of(self, rows: Array) -> Array:
        scores = self.relaxation.log_score(torch.from_numpy(rows).long()).numpy()
        self.offer(rows[scores.argmax()], scores.max())
        return scores

    def neighbours(self, row: Array) -> Array:
        """The row itself, and then the row after each single change."""
        rows, sizes = np.tile(row, (len(self.changed) + 1, 1)), self.variables.sizes[self.changed]
        rows[np.arange(1, len(rows)), self.changed] = (row[self.changed] + self.shifts) % sizes
        return rows


class _NeighbourClimb(_ScoredSearch):
    def __init__(
        self,
        model: Model,
        relaxation: Relaxation,
        noise: float,
        moves: int,
        query: Array,
        start: Array,
        seed: int,
    ) -> None:
        super().__init__(model, relaxation, query, start, seed)
        self.noise, self.default_steps = noise, moves * len(self.free)

    def steps(self) -> Iterator[float]:
        row = self.first_row(self.variables.sizes)
        self.offer_best_of(row[None])
        while len(self.changed):
            rows = self.neighbours(row)
            chosen = 0 if self.rng.random() < self.noise else self.offer_best_of(rows).argmax()
            row = rows[chosen or self.rng.integers(1, len(rows))]
            yield 0.0


class GradientAnnealing(_ScoredSearch):
    """Chains that each change a few variables a step, chosen where the gradient promises most.

    A step costs two passes of the model for a chain, where scoring every change costs one each.
    """

    default_steps = 80

    def steps(self) -> Iterator[float]:
        self.offer_best_of(self.first_row(self.variables.sizes)[None])
        for round_number in count():
            length = min(FIRST_LENGTH * 2**round_number, LONGEST)
            yield from self._anneal(length)
            previous = -np.inf
            while self.score > previous + 1e-5:
                previous = self.score
                self.offer_best_of(self.neighbours(self.best))
                yield 0.0

    def _anneal(self, length: int) -> Iterator[float]:
        sizes, offsets = self.variables.sizes, self.variables.offsets
        rows, fresh = np.tile(self.best, (CHAINS, 1)), CHAINS // 2
        rows[:fresh, self.free] = self.rng.integers(sizes[self.free], size=(fresh, len(self.free)))
        scores, slopes = self._evaluate(rows)
        heats = np.where(np.arange(CHAINS) < fresh, HOT, WARM)
        for step in range(length):
            temperatures = heats * (COLD / heats) ** (step / (length - 1))
            proposals = rows.copy()
            _propose(
                proposals,
                slopes,
                offsets,
                self.free,
                temperatures,
                self.stream,
            )
            new_scores, new_slopes = self._evaluate(proposals)
            accepted = new_scores - scores > -temperatures * self.rng.exponential(size=CHAINS)
            rows[accepted], scores[accepted] = proposals[accepted], new_scores[accepted]
            slopes[accepted] = new_slopes[accepted]
            yield 0.0

    def _evaluate(self, rows: Array) -> tuple[Array, Array]:
        points = one_hot(rows, *self.layout).astype(np.float32, order="C")
        scores, slopes = (
            part.numpy() for part in self.relaxation.value_and_gradient(torch.from_numpy(points))
        )
        self.offer(rows[scores.argmax()], scores.max())
        return scores, slopes


@kernel
def _propose(
    rows: Array,
    slopes: Array,
    offsets: Array,
    free: Array,
    temperatures: Array,
    stream: Array,
) -> None:
    """Make a few changes to each row, drawn by the softmax of their first-order gains."""
    for chain in range(len(rows)):
        row, slope = rows[chain], slopes[chain]
        for _ in range(1 + below(stream, MOST_CHANGES)):
            best, chosen, state = -np.inf, free[0], as_int(row[free[0]])
            for variable in free:
                first = offsets[variable]
                for k in range(offsets[variable + 1] - first):
                    if k != row[variable]:
                        gain = (slope[first + k] - slope[first + row[variable]]) / temperatures[
                            chain
                        ]
                        gain -= np.log(-np.log(uniform(stream)))
                        if gain > best:
                            best, chosen, state = gain, variable, k
            row[chosen] = state

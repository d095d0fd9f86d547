"""`auto` and `hill_climb` on neural models, which have no tables to bound a score with."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.models.base import Model
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_each
from anympe_lightning.solvers.annealing import Annealing, ScoredSearch
from anympe_lightning.solvers.anytime import run_searches
from anympe_lightning.solvers.autoregressive.search import widening_search
from anympe_lightning.solvers.enumeration import best_completion, enumerable
from anympe_lightning.solvers.neural import one_torch_thread
from anympe_lightning.solvers.options import (
    Options,
    require_no_sums,
    scored,
    start_for,
    starting_rows,
)


def guided_search(model: Model, evidence: Array, options: Options) -> Answers:
    """`auto`: enumerate what is small; else beams, or the student's answer, and then annealing."""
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
            spent = (clock.now() - began) / len(starts)
            search = widening_search if model.autoregressive else _anneal
            rows[~small] = search(model, rows[~small], starts, options, spent)
    return scored(model, evidence, rows, proved=small)


def _anneal(model: Model, queries: Array, starts: Array, options: Options, spent: float) -> Array:
    return run_searches(partial(Annealing, model), queries, starts, options, spent)[0]


def neighbour_climbs(
    model: Model, evidence: Array, options: Options, noise: float, moves: int
) -> Answers:
    require_no_sums(evidence, "hill_climb")
    make = partial(_NeighbourClimb, model, noise, moves)
    starts = starting_rows(model, evidence, options)
    with one_torch_thread():
        return scored(model, evidence, run_searches(make, evidence, starts, options)[0])


class _NeighbourClimb(ScoredSearch):
    def __init__(
        self, model: Model, noise: float, moves: int, query: Array, start: Array, seed: int
    ) -> None:
        super().__init__(model, query, start, seed)
        self.noise, self.default_steps = noise, moves * len(self.free)

    def steps(self) -> Iterator[float]:
        row = self.first_row(self.variables.sizes)
        self.offer_best_of(row[None])
        while len(self.changes[0]):
            rows = self.neighbours(row)
            chosen = 0 if self.rng.random() < self.noise else self.offer_best_of(rows).argmax()
            row = rows[chosen or self.rng.integers(1, len(rows))]
            yield 0.0

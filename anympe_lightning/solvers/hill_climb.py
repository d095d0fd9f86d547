"""Stochastic hill climbing (Park and Darwiche, 2004): the best single change, or a random one."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.models.factor.kernels import row_score
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers.anytime import Search, run_searches
from anympe_lightning.solvers.circuit.search import CircuitSearch
from anympe_lightning.solvers.factor import moves
from anympe_lightning.solvers.options import Options, require_no_sums, scored, starting_rows

NOISE = 0.35  # the chance of a random change; a peak is always left by one
MOVES_PER_UNKNOWN = 20  # without a time limit
CALLS, VISITS_A_CALL = 20, 20_000_000


def hill_climb(model: Model, evidence: Array, options: Options) -> Answers:
    make: Callable[[Array, Array, int], Search]
    if model.circuit:
        make = partial(_CircuitClimb, model.circuit)
    elif model.factors:
        require_no_sums(evidence, "hill_climb")
        make = partial(_NetworkClimb, model.factors)
    else:
        from anympe_lightning.solvers.black_box import neighbour_climbs

        return neighbour_climbs(model, evidence, options, NOISE, MOVES_PER_UNKNOWN)
    # A one-state variable has nowhere to move to.
    queries = np.where((evidence == UNKNOWN) & (model.variables.sizes == 1), 0, evidence)
    starts = starting_rows(model, queries, options)
    return scored(model, evidence, run_searches(make, queries, starts, options)[0])


class _CircuitClimb(CircuitSearch):
    default_steps = CALLS * MOVES_PER_UNKNOWN

    def steps(self) -> Iterator[float]:
        row = self.first_row(np.diff(self.parts[0].offsets))
        while True:
            self.climb(row, -(-len(self.free) // CALLS), NOISE)
            yield 0.0


class _NetworkClimb(Search):
    default_steps = MOVES_PER_UNKNOWN

    def __init__(self, network: FactorNetwork, query: Array, start: Array, seed: int) -> None:
        super().__init__(query, start, seed)
        self.network, self.tables = network, network.penalised

    @property
    def true_score(self) -> float:
        return row_score(self.network.tables, self.best)

    def steps(self) -> Iterator[float]:
        row, count = self.first_row(self.tables.sizes), len(self.free)
        steps = min(count, 2000, 1 + VISITS_A_CALL // count)  # a move looks at every variable
        while True:
            highest = row.copy()
            moves.climb(self.tables, row, highest, self.free, steps, NOISE, self.stream)
            self.offer(highest, row_score(self.tables, highest))
            yield 0.0

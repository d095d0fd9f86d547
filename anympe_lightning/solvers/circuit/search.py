"""Restarts and branch and bound in turn, each given more work every round."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.circuit.determinism import deciding_variables
from anympe_lightning.models.circuit.kernels import SMALLEST
from anympe_lightning.models.circuit.model import Circuit
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_slices, stop_flag
from anympe_lightning.solvers.anytime import Search
from anympe_lightning.solvers.circuit import kernels, passes
from anympe_lightning.solvers.circuit.abreast import prove_abreast

FIRST_BUDGET = 48  # passes over the circuit
RESTARTS = 16


@lru_cache(maxsize=4)
def tree_of(circuit: Circuit) -> passes.Tree:
    c = circuit.arrays
    with np.errstate(divide="ignore"):
        log_values = np.maximum(np.log(c.values), passes.log_zero(c))
    return passes.Tree(log_values, deciding_variables(c))


def prove_cheap(circuit: Circuit, rows: Array) -> None:
    """Fill the rows that a first round proves. Most queries end here."""
    c, tree = circuit.arrays, tree_of(circuit)
    # Only the search of one query exploits deterministic sums, and has the range for denormal leaves.
    if (tree.deciding < 0).all() and not ((c.values > 0) & (c.values < SMALLEST)).any():
        prove_abreast(circuit, rows)
    is_open = (rows == UNKNOWN).any(1)
    rest = rows[is_open]
    run_slices(
        lambda part: kernels.prove_each(c, tree, rest[part], FIRST_BUDGET, stop_flag()),
        len(rest),
        per_thread=8,
    )
    rows[is_open] = rest


class CircuitSearch(Search):
    """Scores here hold a zero as a finite number below `impossible`."""

    default_steps = 8

    def __init__(self, circuit: Circuit, query: Array, start: Array, seed: int) -> None:
        super().__init__(query, start, seed)
        c, tree = circuit.arrays, tree_of(circuit)
        self.parts = c, tree, passes.prepare(c, tree, query)
        self.impossible = c.zero_exponent * passes.LOG_2 / 2

    @property
    def true_score(self) -> float:
        return self.score if self.score > self.impossible else -np.inf

    def steps(self) -> Iterator[float]:
        if self.has_start:
            self.climb(self.best.copy(), len(self.best) + 1, 0.0)
        self.restart(1, 0.0)
        seconds = self.prove(FIRST_BUDGET)
        for round_number in count():
            for _ in range(2**round_number):
                yield 0.0
                self.restart(RESTARTS, kernels.RESTART_NOISE)
            yield 3 * seconds
            seconds = self.prove(FIRST_BUDGET * 3 ** (round_number + 1))

    def climb(self, row: Array, steps: int, noise: float) -> None:
        self.score = kernels.climb(
            *self.parts, row, self.best, self.score, steps, noise, self.stream
        )

    def restart(self, restarts: int, noise: float) -> None:
        self.score = kernels.restart(
            *self.parts, self.best, self.score, restarts, noise, self.stream
        )

    def prove(self, budget: int) -> float:
        began = clock.now()
        self.score, bound = kernels.branch_and_bound(
            *self.parts, self.best, self.score, budget, self.stream, stop_flag()
        )
        self.bound = min(self.bound, bound if bound > self.impossible else -np.inf)
        return clock.now() - began

"""A probabilistic circuit held as flat arrays."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from anympe_lightning.core.queries import one_hot
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.base import Model
from anympe_lightning.models.circuit import kernels
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_slices

if TYPE_CHECKING:
    from anympe_lightning.models.relaxation import Relaxation

_STORED = ("is_sum", "edge_start", "child", "weight", "term_start", "term_variable", "values")


class Circuit(Model):
    """Made by `CircuitBuilder`; `CircuitArrays` describes the layout."""

    kind = "circuit"

    def __init__(self, variables: Variables, **stored: Array) -> None:
        self.variables = variables
        value_start = np.concatenate([[0], np.cumsum(variables.sizes[stored["term_variable"]])])
        self.arrays = kernels.CircuitArrays(
            offsets=variables.offsets,
            log_weight=np.log(stored["weight"]),
            value_start=value_start,
            zero_exponent=_zero_exponent(stored["weight"], stored["values"], len(variables)),
            **stored,
        )

    @property
    def circuit(self) -> "Circuit":
        return self

    @cached_property
    def depths(self) -> Array:
        """The longest path from each node down to a term."""
        starts, children = self.arrays.edge_start.tolist(), self.arrays.child.tolist()
        depths: list[int] = []
        for node in range(len(starts) - 1):
            below = children[starts[node] : starts[node + 1]]
            depths.append(max((depths[child] + 1 for child in below), default=0))
        return np.array(depths)

    def _log_score(self, rows: Array) -> Array:
        scores = np.empty(len(rows))
        run_slices(
            lambda part: kernels.log_score(self.arrays, rows[part], scores[part]),
            len(rows),
            kernels.LANES,
        )
        return scores

    def value_and_gradient(self, probabilities: Array) -> tuple[Array, Array]:
        """The log of the circuit's polynomial at per-state probabilities, and its gradient."""
        value, gradient = np.empty(len(probabilities)), np.empty_like(probabilities)
        settings = np.zeros(len(self.variables), bool), kernels.GRADIENT_EXPONENT
        run_slices(
            lambda part: kernels.value_and_gradient(
                self.arrays, *settings, probabilities[part], value[part], gradient[part]
            ),
            len(probabilities),
            kernels.LANES,
        )
        return value, gradient

    def marginals(self, rows: Array) -> Array:
        """[rows, total states] probabilities of each state given a row's non-negative cells."""
        allowed = one_hot(rows, self.variables.owners, self.variables.states, sum_unknown=True)
        allowed = allowed.astype(np.float64, order="C")
        return allowed * self.value_and_gradient(allowed)[1]

    def weighted(self, weights: Array) -> "Circuit":
        """With each leaf's values times their states' [total states] weights.

        A term that can be zero must be alone in its node, so each that is weighted gets a new one.
        """
        c, nodes = self.arrays, len(self.arrays.is_sum)
        sizes = np.diff(c.value_start)
        states = (c.offsets[c.term_variable] - c.value_start[:-1]).repeat(sizes)
        factors = weights[states + np.arange(len(c.values))]
        moves = np.logical_or.reduceat(factors != 1, c.value_start[:-1])
        holders, added = np.arange(nodes).repeat(np.diff(c.term_start)), int(moves.sum())
        parents = np.r_[np.arange(nodes).repeat(np.diff(c.edge_start)), holders[moves]] + added
        edges = np.argsort(parents, kind="stable")
        terms_of = np.r_[np.ones(added, int), np.bincount(holders[~moves], minlength=nodes)]
        return Circuit(
            self.variables,
            is_sum=np.r_[np.zeros(added, bool), c.is_sum],
            edge_start=np.r_[0, np.bincount(parents, minlength=added + nodes).cumsum()],
            child=np.r_[c.child + added, np.arange(added)][edges],
            weight=np.r_[c.weight, np.ones(added)][edges],
            term_start=np.r_[0, terms_of.cumsum()],
            term_variable=np.r_[c.term_variable[moves], c.term_variable[~moves]],
            values=(c.values * factors)[np.argsort(~moves.repeat(sizes), kind="stable")],
        )

    def sample(self, count: int, seed: int = 0) -> Array:
        rows = np.empty((count, len(self.variables)), np.int16)
        run_slices(lambda part: kernels.sample(self.arrays, seed, part.start, rows[part]), count)
        return rows

    def relaxation(self) -> "Relaxation":
        from anympe_lightning.models.circuit.layered import CircuitRelaxation

        return CircuitRelaxation(self, self.arrays, self.depths)

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self.arrays, name) for name in _STORED}

    @classmethod
    def _restore(cls, variables: Variables, parameters: dict[str, Any]) -> Self:
        return cls(variables, **parameters)


def _zero_exponent(weights: Array, values: Array, variable_count: int) -> int:
    """Every positive value of the circuit, and every derivative, lies within 2 ** ±reach."""
    extreme_term = np.abs(np.log2(values[values > 0])).max(initial=0.0)
    reach = np.abs(np.log2(weights)).sum() + len(weights) + variable_count * (extreme_term + 16)
    return -int(2 * reach) - 256

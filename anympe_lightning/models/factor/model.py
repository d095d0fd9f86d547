"""A Bayesian or Markov network: the product of its tables, used as written."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from anympe_lightning.core.variables import Variables
from anympe_lightning.models.base import Model, mean_coupling
from anympe_lightning.models.factor import kernels, sampling
from anympe_lightning.models.factor.chain import start_chain
from anympe_lightning.models.factor.elimination import summed_log_score
from anympe_lightning.models.factor.tables import build_polynomial, build_tables, replace_zeros
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_each, run_slices

if TYPE_CHECKING:
    from anympe_lightning.models.relaxation import Relaxation


class FactorNetwork(Model):
    """`log_values` holds one log table a scope, end to end, the last variable changing fastest."""

    kind = "network"

    def __init__(
        self, variables: Variables, scopes: Sequence[Sequence[int]], log_values: Array
    ) -> None:
        self.variables = variables
        self.scopes = [[int(variable) for variable in scope] for scope in scopes]
        self.tables = build_tables(variables, self.scopes, log_values)

    @property
    def factors(self) -> "FactorNetwork":
        return self

    @cached_property
    def softened(self) -> kernels.Tables:
        """Zeros cost more than any one table can gain, yet gradients and chains cross them."""
        return replace_zeros(self.tables, lambda spreads: 2 * spreads.max(initial=0.0) + 5)

    @cached_property
    def penalised(self) -> kernels.Tables:
        """One zero costs more than all tables can gain, so maximising first removes zeros."""
        return replace_zeros(self.tables, lambda spreads: spreads.sum() + 1)

    @cached_property
    def coupling(self) -> float:
        """How far its neighbours typically move a variable's log odds: the scale of annealing."""
        sizes = self.variables.sizes
        rows = np.random.default_rng(0).integers(sizes, size=(16, len(sizes)), dtype=np.int16)
        mild = replace_zeros(self.tables, lambda spreads: 1.0)
        return mean_coupling(
            np.array([start_chain(mild, row).field for row in rows]), self.variables
        )

    @cached_property
    def polynomial(self) -> kernels.Polynomial:
        return build_polynomial(self.softened)

    def _log_score(self, rows: Array) -> Array:
        scores, partial = np.empty(len(rows)), np.flatnonzero((rows < 0).any(1))
        given, rows = rows, np.maximum(rows, 0) if len(partial) else rows
        run_slices(
            lambda part: kernels.log_score(self.tables, rows[part], scores[part]),
            len(rows),
            kernels.LANES,
        )
        scores[partial] = run_each(lambda row: summed_log_score(self.tables, row), given[partial])
        return scores

    def value_and_gradient(self, probabilities: Array) -> tuple[Array, Array]:
        """The expected log score under independent per-state probabilities, and its gradient."""
        value, gradient = np.empty(len(probabilities)), np.empty_like(probabilities)
        tables, polynomial = self.softened, self.polynomial
        run_slices(
            lambda part: kernels.value_and_gradient(
                tables, polynomial, probabilities[part], value[part], gradient[part]
            ),
            len(probabilities),
            kernels.LANES,
        )
        return value, gradient

    def weighted(self, weights: Array) -> "FactorNetwork":
        """With a table of its own for each variable whose [total states] weights are not all 1."""
        owners = self.variables.owners
        chosen = np.unique(owners[weights != 1])
        with np.errstate(divide="ignore"):
            values = np.r_[self.tables.values, np.log(weights[np.isin(owners, chosen)])]
        return FactorNetwork(self.variables, self.scopes + chosen[:, None].tolist(), values)

    def sample(self, count: int, seed: int = 0, *, one_chain: bool = False) -> Array:
        """Ancestral samples of a Bayesian network; otherwise Gibbs, by default a chain a row."""
        return sampling.sample(self.tables, self.softened, count, seed, one_chain)

    def relaxation(self) -> "Relaxation":
        from anympe_lightning.models.factor.layered import FactorRelaxation

        return FactorRelaxation(self, self.tables, self.softened)

    def _parameters(self) -> dict[str, Any]:
        return {"scopes": self.scopes, "log_values": self.tables.values}

    @classmethod
    def _restore(cls, variables: Variables, parameters: dict[str, Any]) -> Self:
        return cls(variables, **parameters)

"""The objective of a repair from local estimates (Jin, Komaragiri, Rahman and Gogate, 2022).

It is  λ1 Σ weight Σ_ab P(a,b) log R(a,b)  +  λ2 Σ_rows Σ_x Q(x|u) log R(x|u).
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, expit, log_expit, log_softmax, logit, softmax, xlogy

from anympe_lightning.core import limits
from anympe_lightning.formats.tables.estimates import Estimates
from anympe_lightning.learning.forests import Forests
from anympe_lightning.models.cutset import CutsetNetwork
from anympe_lightning.runtime.compiled import Array, kernel

MOST_VARIABLES = 16_000  # a few [n, n] matrices are held
LOGIT_LIMIT, FLOOR = 16.0, 1e-14
ROUNDS, ITERATIONS, TOLERANCE = 4, 25, 1e-6


def pair_tables(moments: Array, first: Array, second: Array) -> Array:
    both, one, other = moments[first, second], moments[first, first], moments[second, second]
    return np.c_[1 - one - other + both, other - both, one - both, both].clip(0, 1)


class Problem:
    """A point is the logit of each table row, followed by the mixture's logits."""

    def __init__(self, model: CutsetNetwork, estimates: Estimates) -> None:
        limits.require_at_most(len(model.variables), MOST_VARIABLES, "variables to refine")
        self.forests = Forests(model)
        self.rows = len(self.forests.ones)
        with np.errstate(divide="ignore"):
            start = np.r_[logit(self.forests.ones), np.log(self.forests.mixing)]
        self.start = start.clip(-LOGIT_LIMIT, LOGIT_LIMIT)
        self.aim(estimates, np.zeros(len(estimates.first)), np.ones(len(start)))

    def aim(self, estimates: Estimates, blur: Array, trust: Array) -> None:
        """`blur` [estimates] is added to the cells of P and R; `trust` [point] multiplies λ2."""
        self.estimates, self.blur, self.trust = estimates, blur, trust
        cells = estimates.tables + blur[:, None]
        totals = (estimates.weights * (1 + 4 * blur))[:, None]
        self.counts = cells * (totals / cells.sum(1, keepdims=True))

    def parameters(self, point: Array) -> tuple[Array, Array]:
        return expit(point[: self.rows].clip(-2 * LOGIT_LIMIT, 2 * LOGIT_LIMIT)), softmax(
            point[self.rows :]
        )

    def tables(self, point: Array, estimates: Estimates) -> Array:
        moments = self.forests.moments(*self.parameters(point))
        return pair_tables(moments, estimates.first, estimates.second)

    def objective(self, point: Array, lambdas: tuple[float, float]) -> tuple[float, Array]:
        (ones, mixing), original, logits = self.parameters(point), self.forests, point[: self.rows]
        pairs = self.estimates.first, self.estimates.second
        fit, slope = _fit(original.moments(ones, mixing), *pairs, self.counts, self.blur)
        by_row, by_component = original.pull_back(ones, mixing, slope)
        fit_gradient = np.r_[by_row * ones * (1 - ones), by_component - mixing * by_component.sum()]
        closeness = (
            self.trust
            @ np.r_[
                original.ones * logits + log_expit(-logits),
                original.mixing * log_softmax(point[self.rows :]),
            ]
        )
        closeness_gradient = (
            self.trust
            * np.r_[original.ones - ones, original.mixing - mixing * original.mixing.sum()]
        )
        return (
            lambdas[0] * fit + lambdas[1] * closeness,
            lambdas[0] * fit_gradient + lambdas[1] * closeness_gradient,
        )

    def maximise(self, point: Array, lambdas: tuple[float, float], rounds: int = ROUNDS) -> Array:
        """L-BFGS in units of a diagonal Fisher estimate, which is renewed each round."""
        estimates, size = self.estimates, self.forests.size
        attention = np.bincount(
            np.r_[estimates.first, estimates.second],
            np.tile(estimates.weights / (1 + 4 * self.blur), 2),
            size,
        )
        # Measured from the most it could be, so that the tolerance is a share of what can change.
        cells, original = estimates.tables + self.blur[:, None], self.forests
        entropies = np.r_[entr(original.ones) + entr(1 - original.ones), entr(original.mixing)]
        ceiling = lambdas[0] * xlogy(self.counts, cells).sum() - lambdas[1] * self.trust @ entropies
        for _ in range(rounds):
            ones, mixing = self.parameters(point)
            reach = np.r_[
                self.forests.reach(ones, mixing, attention),
                np.full(len(mixing), attention.sum() / 8),
            ]
            variance = np.r_[ones * (1 - ones), mixing] + 0.01
            unit = 1 / np.sqrt(variance * (lambdas[0] * reach + lambdas[1] * self.trust + 1e-6))

            def loss(
                moved: Array, origin: Array = point, unit: Array = unit
            ) -> tuple[float, Array]:
                value, gradient = self.objective(origin + unit * moved, lambdas)
                return ceiling - value, -unit * gradient

            options = {"maxiter": ITERATIONS, "ftol": TOLERANCE, "gtol": 1e-7}
            result = minimize(
                loss, np.zeros(len(point)), jac=True, method="L-BFGS-B", options=options
            )
            point = point + unit * result.x
            if result.nit < ITERATIONS:
                break
        return point


@kernel
def _fit(
    moments: Array, first: Array, second: Array, counts: Array, blur: Array
) -> tuple[float, Array]:
    value, slope, cell_slope = 0.0, np.zeros(moments.shape), np.empty(4)
    for index in range(len(first)):
        j, k = first[index], second[index]
        both, one, other = moments[j, k], moments[j, j], moments[k, k]
        for cell, chance in enumerate((1 - one - other + both, other - both, one - both, both)):
            blurred = max(chance + blur[index], FLOOR)
            value += counts[index, cell] * np.log(blurred)
            cell_slope[cell] = counts[index, cell] / blurred
        slope[j, k] += cell_slope[0] - cell_slope[1] - cell_slope[2] + cell_slope[3]
        slope[j, j] += cell_slope[2] - cell_slope[0]
        slope[k, k] += cell_slope[1] - cell_slope[0]
    return value, slope

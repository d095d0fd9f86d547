"""Repair a cutset network from local estimates (Jin, Komaragiri, Rahman and Gogate, 2022).

The objective is  λ1 Σ weight Σ_ab P(a,b) log R(a,b)  +  λ2 Σ_rows Σ_x Q(x|u) log R(x|u).
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, logit, softmax, xlogy

from anympe_lightning.core import limits
from anympe_lightning.formats.tables.estimates import Estimates
from anympe_lightning.learning.cutset import mean_log_likelihood
from anympe_lightning.learning.forests import Forests
from anympe_lightning.models.cutset import CutsetNetwork
from anympe_lightning.runtime.compiled import Array, kernel

MOST_VARIABLES = 16_000  # a few [n, n] matrices are held
CLOSENESS_PER_ESTIMATE = 0.05
VALIDATED_SCALES = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)
LOGIT_LIMIT, FLOOR = 16.0, 1e-14
ROUNDS, ITERATIONS, TOLERANCE = 4, 25, 1e-6


class Refined(NamedTuple):
    model: CutsetNetwork
    lambdas: tuple[float, float]
    objective: tuple[float, float]  # before and after, as are the next two
    divergence: tuple[float, float]  # the weighted mean KL divergence from the estimates
    validation: tuple[float, float] | None
    tables: Array  # the result's own values for each estimate


def pair_tables(moments: Array, first: Array, second: Array) -> Array:
    both, one, other = moments[first, second], moments[first, first], moments[second, second]
    return np.c_[1 - one - other + both, other - both, one - both, both].clip(0, 1)


def divergences(estimates: Estimates, tables: Array) -> Array:
    return (
        xlogy(estimates.tables, estimates.tables) - estimates.tables * np.log(tables.clip(FLOOR))
    ).sum(1)


def default_closeness(estimates: Estimates) -> float:
    """λ2 / λ1 grows with the estimates on a variable, which would otherwise swamp its tables."""
    mentions = np.r_[estimates.first, estimates.second[estimates.first != estimates.second]]
    return CLOSENESS_PER_ESTIMATE * len(mentions) / len(np.unique(mentions))


class Problem:
    """A point is the logit of each table row, followed by the mixture's logits."""

    def __init__(self, model: CutsetNetwork, estimates: Estimates) -> None:
        limits.require_at_most(len(model.variables), MOST_VARIABLES, "variables to refine")
        self.forests, self.estimates = Forests(model), estimates
        self.counts = estimates.tables * estimates.weights[:, None]
        self.rows = len(self.forests.ones)
        with np.errstate(divide="ignore"):
            start = np.r_[logit(self.forests.ones), np.log(self.forests.mixing)]
        self.start = start.clip(-LOGIT_LIMIT, LOGIT_LIMIT)

    def parameters(self, point: Array) -> tuple[Array, Array]:
        return expit(point[: self.rows].clip(-2 * LOGIT_LIMIT, 2 * LOGIT_LIMIT)), softmax(
            point[self.rows :]
        )

    def tables(self, point: Array) -> Array:
        return pair_tables(
            self.forests.moments(*self.parameters(point)),
            self.estimates.first,
            self.estimates.second,
        )

    def objective(self, point: Array, lambdas: tuple[float, float]) -> tuple[float, Array]:
        (ones, mixing), original, logits = self.parameters(point), self.forests, point[: self.rows]
        fit, slope = _fit(
            original.moments(ones, mixing), self.estimates.first, self.estimates.second, self.counts
        )
        by_row, by_component = original.pull_back(ones, mixing, slope)
        fit_gradient = np.r_[by_row * ones * (1 - ones), by_component - mixing * by_component.sum()]
        closeness = (original.ones * logits + log_expit(-logits)).sum()
        closeness += original.mixing @ log_softmax(point[self.rows :])
        closeness_gradient = np.r_[
            original.ones - ones, original.mixing - mixing * original.mixing.sum()
        ]
        return (
            lambdas[0] * fit + lambdas[1] * closeness,
            lambdas[0] * fit_gradient + lambdas[1] * closeness_gradient,
        )

    def maximise(self, point: Array, lambdas: tuple[float, float]) -> Array:
        """L-BFGS in units of a diagonal Fisher estimate, which is renewed each round."""
        estimates, size = self.estimates, self.forests.size
        attention = np.bincount(
            np.r_[estimates.first, estimates.second], np.tile(estimates.weights, 2), size
        )
        # Measured from the estimates' entropy, so that the tolerance is a share of what can change.
        ceiling = lambdas[0] * xlogy(self.counts, estimates.tables).sum()
        for _ in range(ROUNDS):
            ones, mixing = self.parameters(point)
            reach = np.r_[
                self.forests.reach(ones, mixing, attention),
                np.full(len(mixing), attention.sum() / 8),
            ]
            variance = np.r_[ones * (1 - ones), mixing] + 0.01
            unit = 1 / np.sqrt(variance * (lambdas[0] * reach + lambdas[1] + 1e-6))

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


def refine(
    model: CutsetNetwork,
    estimates: Estimates,
    lambda1: float | None = None,
    lambda2: float | None = None,
    validation: Array | None = None,
) -> Refined:
    """With `validation`, λ2 is chosen on those rows unless given; the model itself also competes."""
    problem, first = Problem(model, estimates), 1.0 if lambda1 is None else lambda1
    scales = (1.0,) if validation is None else VALIDATED_SCALES
    choices = (
        [first * default_closeness(estimates) * s for s in scales] if lambda2 is None else [lambda2]
    )
    before = -np.inf if validation is None else mean_log_likelihood(model, validation)
    best, chosen, point, lambdas = before, (model, problem.start), problem.start, (0.0, 1.0)
    for closeness in choices:
        point = problem.maximise(point, (first, closeness))
        candidate = problem.forests.model_with(*problem.parameters(point))
        score = 0.0 if validation is None else mean_log_likelihood(candidate, validation)
        if score > best:
            best, chosen, lambdas = score, (candidate, point), (first, closeness)
    old, new = problem.tables(problem.start), problem.tables(chosen[1])
    shares = estimates.weights / max(estimates.weights.sum(), FLOOR)
    return Refined(
        model=chosen[0],
        lambdas=lambdas,
        objective=(
            problem.objective(problem.start, lambdas)[0],
            problem.objective(chosen[1], lambdas)[0],
        ),
        divergence=(
            float(shares @ divergences(estimates, old)),
            float(shares @ divergences(estimates, new)),
        ),
        validation=None if validation is None else (before, best),
        tables=new,
    )


@kernel
def _fit(moments: Array, first: Array, second: Array, counts: Array) -> tuple[float, Array]:
    value, slope, cell_slope = 0.0, np.zeros(moments.shape), np.empty(4)
    for index in range(len(first)):
        j, k = first[index], second[index]
        both, one, other = moments[j, k], moments[j, j], moments[k, k]
        for cell, chance in enumerate((1 - one - other + both, other - both, one - both, both)):
            value += counts[index, cell] * np.log(max(chance, FLOOR))
            cell_slope[cell] = counts[index, cell] / max(chance, FLOOR)
        slope[j, k] += cell_slope[0] - cell_slope[1] - cell_slope[2] + cell_slope[3]
        slope[j, j] += cell_slope[2] - cell_slope[0]
        slope[k, k] += cell_slope[1] - cell_slope[0]
    return value, slope

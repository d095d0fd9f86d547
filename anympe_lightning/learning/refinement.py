"""Repair a cutset network from local estimates, and say what changed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from anympe_lightning.core.errors import InputError
from anympe_lightning.formats.tables.estimates import Estimates
from anympe_lightning.learning.cutset import mean_log_likelihood
from anympe_lightning.learning.repair_problem import FLOOR, Problem
from anympe_lightning.learning.weighing import weighed_repair
from anympe_lightning.models.cutset import CutsetNetwork
from anympe_lightning.runtime.compiled import Array

CLOSENESS_PER_ESTIMATE = 0.05
VALIDATED_SCALES = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)


class Refined(NamedTuple):
    model: CutsetNetwork
    lambdas: tuple[float, float] | None  # if the paper's objective gave it,
    noise: float | None  # or else what was measured in the estimates
    objective: tuple[float, float] | None  # the paper's, before and after, as are the next two
    divergence: tuple[float, float]  # the weighted mean KL divergence from the estimates
    validation: tuple[float, float] | None
    tables: Array  # the result's own values for each estimate


class _Candidate(NamedTuple):
    point: Array
    lambdas: tuple[float, float] | None = None
    noise: float | None = None


def divergences(estimates: Estimates, tables: Array) -> Array:
    given = estimates.tables
    return (xlogy(given, given) - given * np.log(tables.clip(FLOOR))).sum(1)


def default_closeness(estimates: Estimates) -> float:
    """λ2 / λ1 grows with the estimates on a variable, which would otherwise swamp its tables."""
    mentions = np.r_[estimates.first, estimates.second[estimates.first != estimates.second]]
    return CLOSENESS_PER_ESTIMATE * len(mentions) / len(np.unique(mentions))


def refine(
    model: CutsetNetwork,
    estimates: Estimates,
    lambda1: float | None = None,
    lambda2: float | None = None,
    validation: Array | None = None,
    objective: str | None = None,
) -> Refined:
    """With `validation`, those rows choose among the model itself and all that is left open."""
    has_lambda = lambda1 is not None or lambda2 is not None
    if objective not in (None, "weighed", "paper"):
        raise InputError(f"objective: expected weighed or paper, found {objective!r}")
    if has_lambda and objective == "weighed":
        raise InputError("lambda1 and lambda2 belong to the objective paper")
    problem, first = Problem(model, estimates), 1.0 if lambda1 is None else lambda1

    def candidates() -> Iterator[_Candidate]:
        if not has_lambda and objective != "paper":
            point, noise = weighed_repair(Problem(model, estimates))
            yield _Candidate(point, noise=noise)
            if objective or validation is None:
                return
        scales, point = (1.0,) if validation is None else VALIDATED_SCALES, problem.start
        usual = first * default_closeness(estimates)
        for closeness in [usual * scale for scale in scales] if lambda2 is None else [lambda2]:
            point = problem.maximise(point, (first, closeness))
            yield _Candidate(point, (first, closeness))

    before = -np.inf if validation is None else mean_log_likelihood(model, validation)
    best, result, chosen = before, model, _Candidate(problem.start)
    for candidate in candidates():
        if not np.isfinite(candidate.point).all():
            raise InputError("the estimates' weights are too large to work with; scale them down")
        repaired = problem.forests.model_with(*problem.parameters(candidate.point))
        score = 0.0 if validation is None else mean_log_likelihood(repaired, validation)
        if score > best:
            best, result, chosen = score, repaired, candidate
    ends, shares = (
        (problem.start, chosen.point),
        estimates.weights / estimates.weights.max(initial=FLOOR),
    )
    shares /= max(shares.sum(), FLOOR)
    old, new = (problem.tables(point, estimates) for point in ends)
    values = (
        [problem.objective(point, chosen.lambdas)[0] for point in ends] if chosen.lambdas else ()
    )
    return Refined(
        model=result,
        lambdas=chosen.lambdas,
        noise=chosen.noise,
        objective=(values[0], values[1]) if values else None,
        divergence=(
            float(shares @ divergences(estimates, old)),
            float(shares @ divergences(estimates, new)),
        ),
        validation=None if validation is None else (before, best),
        tables=new,
    )

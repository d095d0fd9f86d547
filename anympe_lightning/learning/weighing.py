"""The default repair: weigh each estimate and each table row by how far it can be trusted.

Weights are in rows of data. An estimate's noise enters as a blur, added to its cells and to the
model's alike, so that a cell far below the noise pulls no harder than any other.
"""

import numpy as np
from scipy.special import rel_entr

from anympe_lightning.formats.tables.estimates import Estimates
from anympe_lightning.learning.forests import Forests
from anympe_lightning.learning.noise import Denoised, Mentions, covariances, denoised
from anympe_lightning.learning.repair_problem import ROUNDS, Problem
from anympe_lightning.runtime.compiled import Array

PAIR_ROWS, MEAN_ROWS = 1000.0, 2000.0  # what an estimate with no noise is worth
LEAST_ROWS, MOST_ROWS = 3.0, 10_000.0  # and a table row of the model
PARTIAL_EDGE = 3.0  # how much of the model's misfit an edge bears, if few of its trees have it
TAILS = 3.0  # a row that moves this many times its expected distance loses half its weight


def weighed_repair(problem: Problem) -> tuple[Array, float]:
    """The repaired point and the estimates' noise. `problem` is left with the last weights."""
    given, forests, point = problem.estimates, problem.forests, problem.start
    if not given.weights.any():
        return point, 0.0
    weights = given.weights / given.weights.max()
    given = given._replace(weights=weights / weights[weights > 0].mean())
    mentions = Mentions(given, forests.size)
    found, held = denoised(given, mentions), forests.edge_shares()[given.first, given.second]
    crowd = mentions.counts[mentions.totals > 0].mean()
    # Pairs that no edge holds share their errors, so all those of a variable count as about one.
    repeats = np.where(held > 0, PARTIAL_EDGE * (1 - held).clip(0), crowd)
    is_loose, variances = (held == 0) & mentions.is_pair, found.variances + found.doubts
    tables = problem.tables(point, given)
    worth = _rows_of_data(forests, found, mentions, tables, given.weights / repeats.clip(1) ** 2)
    reach = forests.reach(forests.ones, forests.mixing, np.ones(forests.size)).clip(max=1)
    trust = usual = worth * reach + LEAST_ROWS
    for _ in range(ROUNDS):
        errors = ((found.tables - tables)[is_loose] ** 2).mean(1)
        misfit = max(errors.mean() - 0.75 * found.noise**2, 0.0) if len(errors) else 0.0
        own = variances + 0.25 / PAIR_ROWS
        shares = own / (own + (misfit + found.doubts) * repeats)
        aims, blur = _aims(given, found, mentions, shares, variances)
        problem.aim(aims, blur, np.r_[trust, np.full(len(forests.mixing), worth)])
        point = problem.maximise(point, (1.0, 1.0), rounds=1)
        ones, tables = problem.parameters(point)[0], problem.tables(point, given)
        moved = rel_entr(forests.ones, ones) + rel_entr(1 - forests.ones, 1 - ones)
        trust = usual * TAILS / (TAILS + 2 * usual * moved)
    return point, found.noise


def _aims(
    given: Estimates, found: Denoised, mentions: Mentions, shares: Array, variances: Array
) -> tuple[Estimates, Array]:
    """The pairs, and then each variable's mean, with their blurs."""
    named = np.flatnonzero(mentions.totals)
    singles = np.outer(found.means[named], [-1, 0, 0, 1]) + np.eye(4)[0]
    blur = np.r_[variances * PAIR_ROWS, 2 * found.mean_variances[named] * MEAN_ROWS]
    tables = np.maximum(np.r_[found.tables, singles], -blur[:, None])
    importance = mentions.average(mentions.weights)[named]
    weights = np.r_[PAIR_ROWS * shares * given.weights * mentions.is_pair, MEAN_ROWS * importance]
    first, second = np.r_[given.first, named], np.r_[given.second, named]
    return Estimates(first, second, tables, weights, np.zeros(len(first), int)), blur


def _rows_of_data(
    forests: Forests, found: Denoised, mentions: Mentions, tables: Array, counted: Array
) -> float:
    """A model learned from so many rows would differ this much from the estimates, noise aside."""
    ours, theirs = forests.moments(forests.ones, forests.mixing).diagonal(), found.means.clip(0, 1)
    spread = (ours * (1 - ours) + theirs * (1 - theirs)) / 2
    weights = (mentions.totals > 0) / (found.mean_variances + spread / 100 + 1e-12)
    excess = weights @ ((found.means - ours) ** 2 - found.mean_variances), weights @ spread
    counted, margins = counted * mentions.is_pair, (tables[:, 2:].sum(1), tables[:, 1::2].sum(1))
    errors = (covariances(found.tables) - covariances(tables)) ** 2
    pair_spread = np.prod([chance * (1 - chance) for chance in margins], 0)
    pair_noise = (tables**2).sum(1) * (found.variances + found.doubts)
    pair_excess = counted @ (errors - pair_noise), counted @ pair_spread
    return 1 / max(
        *(part / max(whole, 1e-12) for part, whole in (excess, pair_excess)), 1 / MOST_ROWS
    )

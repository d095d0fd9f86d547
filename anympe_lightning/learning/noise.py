"""Measure the noise in local estimates from their own inconsistencies, and take its bias out.

Estimates that share a variable each imply its probability, and they differ by their noise. Noise
cannot take a probability below 0, so it raises the small ones: averaging does not undo that.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.formats.tables.estimates import Estimates
from anympe_lightning.runtime.compiled import Array

ITERATIONS, SIMULATED_PAIRS, MOST_DRAWS = 6, 100_000, 32
HIGHEST_FLOOR = 0.02  # a source may round all probabilities up to some floor
DOUBT = 0.4  # the share of a bias that may be left after its correction
MOST_NOISE = 0.25  # beyond it, tables are as inconsistent as they can be
REPEATS_TO_GENERALISE = 10  # with far fewer, a conflict says little about the other estimates
TINY = 1e-12


class Mentions:
    """Each variable's part in each estimate."""

    def __init__(self, estimates: Estimates, size: int) -> None:
        self.is_pair, self.size = estimates.first != estimates.second, size
        self.variables = np.r_[estimates.first, estimates.second[self.is_pair]]
        self.weights = np.r_[estimates.weights, estimates.weights[self.is_pair]]
        self.totals = np.bincount(self.variables, self.weights, size)
        squares = np.bincount(self.variables, self.weights**2, size)
        self.counts = self.totals**2 / squares.clip(TINY**2)  # as if all weighed the same

    def chances(self, tables: Array) -> Array:
        """The probability of state 1 in each mention."""
        return np.r_[tables[:, 2] + tables[:, 3], (tables[:, 1] + tables[:, 3])[self.is_pair]]

    def average(self, values: Array) -> Array:
        return np.bincount(self.variables, self.weights * values, self.size) / self.totals.clip(
            TINY
        )

    def means(self, tables: Array) -> Array:
        return self.average(self.chances(tables))

    def variances(self, tables: Array) -> Array:
        """Among each variable's mentions; 0 if it has only one."""
        chances = self.chances(tables)
        scatter = self.average((chances - self.average(chances)[self.variables]) ** 2)
        return scatter * self.counts / (self.counts - 1).clip(0.1)


class Denoised(NamedTuple):
    noise: float  # the standard deviation of a probability in an estimate
    variances: Array  # [estimates] of a cell, from that noise
    tables: Array  # [estimates, 4] without their bias; they may be a little below 0
    doubts: Array  # [estimates] the variance of a cell that remains from that bias
    means: Array  # [variables] the probability of state 1
    mean_variances: Array


def covariances(tables: Array) -> Array:
    return tables[:, 0] * tables[:, 3] - tables[:, 1] * tables[:, 2]


def denoised(estimates: Estimates, mentions: Mentions) -> Denoised:
    """Find the noise that, added to consistent tables, makes them as inconsistent as the estimates."""
    given = tables = estimates.tables
    seen, lowest = mentions.variances(given), _lowest(given, mentions)
    noise, floor = np.sqrt(seen.mean()), min(lowest, HIGHEST_FLOOR)
    repeats = (mentions.counts - 1).clip(0).sum()
    generality = repeats**2 / (repeats**2 + REPEATS_TO_GENERALISE**2)
    draws = int(np.clip(SIMULATED_PAIRS / len(given), 1, MOST_DRAWS))
    for _ in range(ITERATIONS):
        truth, rng = _consistent(estimates, tables, mentions, noise), np.random.default_rng(0)
        total, variance = np.zeros_like(given), 0.0
        for _ in range(draws):
            shake = rng.normal(0, noise, given.shape)
            for shaken in (truth + shake, truth - shake):
                shaken.clip(floor, 1 - floor, out=shaken)
                shaken[~mentions.is_pair, 1:3] = 0
                shaken /= shaken.sum(1, keepdims=True).clip(TINY)
                total += shaken
            variance += mentions.variances(shaken).mean() / draws
        change = np.clip(np.sqrt((seen.mean() + TINY) / (variance + TINY)), 0.5, 2)
        noise = min(noise * change, MOST_NOISE)
        floor = min(floor * (lowest + TINY) / (_lowest(shaken, mentions) + TINY), HIGHEST_FLOOR)
        bias = (total / (2 * draws) - truth) * generality
        tables = given - bias
    shifts = np.abs(mentions.means(bias))
    # Near 0 the estimates follow the truth less closely, so their scatter stands for more.
    scatter = seen / mentions.counts.clip(1) * (1 + 2 * shifts / max(noise, 1e-6)) ** 2
    doubts = ((DOUBT * bias) ** 2).mean(1)
    own = np.maximum(seen[estimates.first], seen[estimates.second]) / (seen.max() + TINY)
    variances = noise**2 * (generality + (1 - generality) * own)
    means = mentions.means(tables)
    return Denoised(noise, variances, tables, doubts, means, scatter + (DOUBT * shifts) ** 2)


def _lowest(tables: Array, mentions: Mentions) -> float:
    cells = tables[mentions.is_pair]
    return float(np.quantile(cells, 0.01, method="lower")) if len(cells) else 0.0


def _consistent(estimates: Estimates, tables: Array, mentions: Mentions, noise: float) -> Array:
    """With each variable's mean probability, and covariances shrunk by their share of noise."""
    means, links = (
        mentions.means(tables).clip(1e-4, 1 - 1e-4),
        covariances(tables) * mentions.is_pair,
    )
    links *= max(0.0, 1 - 0.3 * noise**2 / (np.mean(links**2) + TINY))
    one, other = means[estimates.first], means[estimates.second]
    both = (one * other + links).clip(np.maximum(0, one + other - 1), np.minimum(one, other))
    both = np.where(mentions.is_pair, both, one)
    return np.c_[1 - one - other + both, other - both, one - both, both]

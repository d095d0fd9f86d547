"""Guess numbers, each with an interval, by a blend of their bins' posteriors and a Gaussian.

All work is on a scale where a column runs from 0 to 1.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from anympe_lightning.core.numbers import Bins
from anympe_lightning.core.variables import Variables
from anympe_lightning.imputation.linear import Gaussian
from anympe_lightning.runtime.compiled import Array

COVERAGE = 0.9
MOST_LINEAR = 256  # columns; with more, the Gaussian would take longer than the trees
USUAL_TRUST, TRUST_SPREAD, PRIOR_CELLS = 0.3, 0.3, 20
SNAP = 0.25  # of the expected squared error, which a round answer such as 0 may add

_TAILS = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
_DEVIATIONS = NormalDist().inv_cdf(_TAILS[1])


class Guesses(NamedTuple):
    """[rows, binned variables]"""

    best: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class NumberGuesser:
    variables: Variables
    gaussian: Gaussian | None
    trust: Array  # [binned variables] the Gaussian's weight in the blend
    widening: Array  # [binned variables] of the intervals

    @classmethod
    def untuned(cls, variables: Variables) -> Self:
        return cls(variables, None, np.zeros(len(variables.binned)), np.ones(len(variables.binned)))

    def fitted(self, numbers: Array) -> Self:
        is_useful = 2 <= numbers.shape[1] <= MOST_LINEAR
        return replace(self, gaussian=Gaussian.fit(self._scaled(numbers)) if is_useful else None)

    def tuned(self, chances: Array, numbers: Array, truth: Array) -> Self:
        """`truth` has the held-out numbers, which `numbers` lacks, and NaN elsewhere."""
        truth, counts = self._scaled(truth), (~np.isnan(truth)).sum(0)
        binned, linear = self._from_bins(chances)[0][0], self._from_gaussian(numbers)[0]
        step, miss = (linear - binned) * ~np.isnan(truth), np.nan_to_num(truth - binned)
        squares, products = (step**2).sum(0), (step * miss).sum(0)
        # Least squares, drawn to the usual trust as far as the errors that remain leave it in doubt.
        remaining = ((miss - products / (squares + 1e-300) * step) ** 2).sum(0) + squares / (
            counts + 1
        )
        doubt = remaining / (counts - 1).clip(1) / TRUST_SPREAD**2 + 1e-300
        trust = ((products + doubt * USUAL_TRUST) / (squares + doubt)).clip(0, 1)
        blended = replace(self, trust=trust * (self.gaussian is not None))
        best, low, high = blended._blend(chances, numbers)[0]
        reach = np.where(truth > best, high - best, best - low)
        needed = np.abs(truth - best) / reach.clip(1e-12)
        usual = np.linspace(0, 1 / COVERAGE, PRIOR_CELLS)[:, None].repeat(len(counts), 1)
        widening = np.nanquantile(np.r_[needed, usual], COVERAGE, axis=0)
        return replace(blended, widening=widening.clip(0.5, 3))

    def guess(self, chances: Array, numbers: Array) -> Guesses:
        """From [rows, total states] posteriors, and the rows' numbers with NaN in the holes."""
        (best, *ends), snapped = self._blend(chances, numbers)
        low, high = (best + self.widening * (end - best) for end in ends)
        first, span = self._ranges()
        best, low, high = (first + span * part.clip(0, 1) for part in (best, low, high))
        best = np.where(np.isnan(snapped), best, snapped)
        return Guesses(best, np.minimum(low, best), np.maximum(high, best))

    def _blend(self, chances: Array, numbers: Array) -> tuple[Array, Array]:
        binned, snapped = self._from_bins(chances)
        best, low, high = binned + self.trust * (self._from_gaussian(numbers) - binned)
        return np.array([best, np.minimum(low, best), np.maximum(high, best)]), snapped

    def _from_gaussian(self, numbers: Array) -> Array:
        if self.gaussian is None:
            return np.zeros((3, *numbers.shape))
        means, deviations, _ = self.gaussian.given(self._scaled(numbers))
        return np.array([means + side * _DEVIATIONS * deviations for side in (0, -1, 1)]).clip(0, 1)

    def _from_bins(self, chances: Array) -> tuple[Array, Array]:
        """The mean and the interval; and a number that is nearly sure by itself, or else NaN."""
        binned, offsets = self.variables.binned, self.variables.offsets
        found = np.empty((4, len(chances), len(binned)))
        for column, (variable, bins) in enumerate(binned.items()):
            own = chances[:, offsets[variable] : offsets[variable + 1]].astype(float)
            found[:, :, column] = _summary(own, bins)
        return found[:3], found[3]

    def _ranges(self) -> Array:
        return np.reshape(list(map(_range, self.variables.binned.values())), (-1, 2)).T

    def _scaled(self, numbers: Array) -> Array:
        first, span = self._ranges()
        return ((numbers - first) / span).clip(-1, 2)  # a later table's wild number is not followed


def _range(bins: Bins) -> tuple[float, float]:
    return bins.lows[0], (bins.highs[-1] - bins.lows[0]) or 1e-300


def _summary(chances: Array, bins: Bins) -> list[Array]:
    first, span = _range(bins)
    lows, highs, means = ((part - first) / span for part in (bins.lows, bins.highs, bins.means))
    mean, below, rows = chances @ means, chances.cumsum(1), np.arange(len(chances))
    ends = []
    for tail in _TAILS:
        at = (below[:, :-1] < tail).sum(1)
        left_over = (below[rows, at] - tail) / chances[rows, at].clip(1e-12)
        ends.append(highs[at] - left_over.clip(0, 1) * (highs - lows)[at])
    top, variance = chances.argmax(1), chances @ means**2 - mean**2
    is_sure = (lows == highs)[top] & (chances[rows, top] > 0.5)
    is_sure &= (mean - means[top]) ** 2 <= SNAP * variance + 1e-15
    return [mean, *ends, np.where(is_sure, bins.medians[top], np.nan)]

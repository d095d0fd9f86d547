"""Make a guess's probability mean what it says, as judged on held-out cells."""

import numpy as np

from anympe_lightning.core.variables import Variables
from anympe_lightning.learning.hidden_trees import posteriors
from anympe_lightning.runtime.compiled import Array

TEMPERATURES = np.geomspace(0.25, 4, 29)
KNOTS = np.linspace(0, 1, 11)  # of a curve from a label's probability to how often it is right
PRIOR_CELLS = 20  # that speak for leaving a probability as it is


def best_temperatures(votes: Array, truth: Array, held_out: Array, variables: Variables) -> Array:
    """Those that give the held-out cells most probability. Columns with few lean on the others."""
    places, losses = variables.offsets[:-1] + truth.clip(0), []
    for temperature in TEMPERATURES:
        chances = np.take_along_axis(posteriors(votes, variables, float(temperature)), places, 1)
        losses.append(-(np.log(chances + 1e-6) * held_out).sum(0))
    own, prior = np.array(losses), PRIOR_CELLS * np.log(TEMPERATURES)[:, None] ** 2 / 4
    shared = (own.sum(1, keepdims=True) + prior) / (held_out.sum() + PRIOR_CELLS)
    return TEMPERATURES[(own + 10 * PRIOR_CELLS * shared).argmin(0)]


def reliability(chances: Array, truth: Array, held_out: Array, variables: Variables) -> Array:
    """At each knot, how often the likeliest label is right. It mends what no temperature can."""
    firsts, asked = variables.offsets[:-1], held_out.copy()
    asked[:, list(variables.binned)] = False
    tops = np.maximum.reduceat(chances, firsts, 1)[asked]
    right = np.take_along_axis(chances, firsts + truth.clip(0), 1)[asked] == tops
    nearness = (1 - np.abs(tops - KNOTS[:, None]) / KNOTS[1]).clip(0)
    shifts = nearness @ (right - tops) / (nearness.sum(1) + PRIOR_CELLS)
    return np.maximum.accumulate(np.r_[0, (KNOTS + shifts)[1:]].clip(0, 1))

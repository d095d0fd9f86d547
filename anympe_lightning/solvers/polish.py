"""Climb to a nearby peak, scoring only the few changes that the gradient likes best."""

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.scorers import Scorer
from anympe_lightning.runtime.compiled import Array, kernel

CANDIDATES = 4
LEAST_GAIN = 1e-5  # more than the rounding of a quick score


def polish(
    scorer: Scorer, variables: Variables, evidence: Array, rows: Array, rounds: int
) -> tuple[Array, Array]:
    """The [queries, variables] complete `rows` after at most so many rounds, and their scores."""
    rows, best, climbing = rows.copy(), np.empty(len(rows)), np.arange(len(rows))
    for _ in range(rounds):
        scores, slopes = scorer.scores_and_slopes(rows[climbing])
        tried = np.repeat(rows[climbing, None], CANDIDATES, 1)
        _change(tried, slopes, evidence[climbing], variables.offsets)
        found = scorer.scores(tried.reshape(-1, len(variables))).reshape(-1, CANDIDATES)
        rose = found.max(1) > scores + LEAST_GAIN
        best[climbing] = np.where(rose, found.max(1), scores)
        climbing = climbing[rose]
        rows[climbing] = tried[rose, found.argmax(1)[rose]]
        if len(climbing) == 0:
            break
    return rows, best if rounds else scorer.scores(rows)


@kernel
def _change(tried: Array, slopes: Array, evidence: Array, offsets: Array) -> None:
    """Candidate k of `tried` [rows, candidates, variables] gets the change of the k-th best slope.

    If several of those promise a gain, the last gets them all instead, which saves rounds.
    """
    gains = np.empty(slopes.shape[1], np.float32)
    changes, promising = np.empty((CANDIDATES, 2), np.int64), np.empty(CANDIDATES, np.bool_)
    for row in range(len(tried)):
        for variable in range(evidence.shape[1]):
            now = offsets[variable] + tried[row, 0, variable]
            for at in range(offsets[variable], offsets[variable + 1]):
                free = evidence[row, variable] == UNKNOWN and at != now
                gains[at] = slopes[row, at] - slopes[row, now] if free else -np.inf
        for candidate in range(CANDIDATES):
            best, variable = 0, 0
            for at in range(len(gains)):
                best = at if gains[at] > gains[best] else best
            while offsets[variable + 1] <= best:
                variable += 1
            changes[candidate, 0], changes[candidate, 1] = variable, best - offsets[variable]
            promising[candidate], exists, gains[best] = (
                gains[best] > 0,
                gains[best] > -np.inf,
                -np.inf,
            )
            if exists and not (candidate == CANDIDATES - 1 and promising[1]):
                tried[row, candidate, variable] = changes[candidate, 1]
        for candidate in range(CANDIDATES - 1, -1, -1):
            if promising[1] and promising[candidate]:
                tried[row, -1, changes[candidate, 0]] = changes[candidate, 1]

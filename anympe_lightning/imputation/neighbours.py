"""Votes from the rows most like a given one, for tables whose rows come in close families.

Trees learn what many rows share, and miss what only a few near copies do. The rows are kept only
if they guess held-out cells better.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from anympe_lightning.core.queries import one_hot
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_each

MOST_ROWS, MOST_ENTRIES, TRIED_ROWS, BLOCK = 4096, 2**22, 1024, 256
SHARPNESSES, WEIGHTS = (0.25, 0.5, 1.0), (0.1, 0.2, 0.35, 0.5)
LEAST_GAIN = 0.01  # of the held-out Brier score


@dataclass(frozen=True)
class Neighbours:
    variables: Variables
    rows: Array  # [rows, variables], with their holes
    sharpness: float  # how much more a closer row counts
    weight: float  # of their vote, beside the trees'

    @classmethod
    def tuned(
        cls, variables: Variables, shown: Array, checked: Array, truth: Array, chances: Array
    ) -> Self | None:
        """`truth` is the rows `checked` with their held-out cells, and `chances` the trees' guess."""
        checked, truth, chances = (part[:TRIED_ROWS] for part in (checked, truth, chances))
        asked = (shown[checked] < 0) & (truth >= 0)
        right = one_hot(truth, variables.owners, variables.states)

        def errors(guess: Array) -> Array:
            return np.add.reduceat((guess - right) ** 2, variables.offsets[:-1], 1)[asked]

        rows, alone, gains = some_rows(shown, variables), errors(chances), {}
        for sharpness in SHARPNESSES:
            vote = cls(variables, rows, sharpness, 1.0).blend(shown[checked], chances)
            for weight in WEIGHTS:
                gains[sharpness, weight] = alone - errors((1 - weight) * chances + weight * vote)
        best = max(gains, key=lambda key: gains[key].sum())
        by_chance = 2 * np.sqrt(np.sum(gains[best] ** 2))
        pays = gains[best].sum() > max(LEAST_GAIN * alone.sum(), by_chance)
        return cls(variables, rows, *best) if pays else None

    def blend(self, evidence: Array, chances: Array) -> Array:
        """[rows, total states] `chances`, moved towards the vote of the rows that know each cell."""
        firsts, sizes = self.variables.offsets[:-1], self.variables.sizes

        def vote(start: int) -> Array:
            likeness = self._known(evidence[start : start + BLOCK]) @ self._evidence_for
            # The closest may be the row itself, which has no vote on its holes, so it sets no scale.
            closest = np.arange(len(likeness)), likeness.argmax(1)
            best, likeness[closest] = likeness[closest], -np.inf
            second = np.maximum(likeness.max(1), best - 1e4)
            likeness[closest] = best
            weights = np.exp((self.sharpness * (likeness - second[:, None])).clip(-40, 40))
            votes = weights @ self._one_hot + 1e-20 * chances[start : start + BLOCK]
            return votes / np.add.reduceat(votes, firsts, 1).repeat(sizes, 1)

        votes = np.concatenate(run_each(vote, range(0, len(evidence), BLOCK)))
        return (1 - self.weight) * chances + self.weight * votes

    def _known(self, rows: Array) -> Array:
        return (rows[:, self.variables.owners] == self.variables.states).astype(np.float32)

    @cached_property
    def _one_hot(self) -> Array:
        return self._known(self.rows)

    @cached_property
    def _evidence_for(self) -> Array:
        """[total states, rows] the log odds that a state was copied from that row, half of the time."""
        known = (self.rows >= 0).repeat(self.variables.sizes, 1)
        frequencies = ((self._one_hot.sum(0) + 1) / (known.sum(0) + 1)).astype(np.float32)
        return (np.log(0.5 * self._one_hot / frequencies + 0.5) * known).T


def some_rows(rows: Array, variables: Variables) -> Array:
    most = min(MOST_ROWS, max(2, MOST_ENTRIES // variables.total_states))
    return rows[np.random.default_rng(0).permutation(len(rows))[:most]]

"""Completed rows, with their scores and what is proved about them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from anympe_lightning.runtime.compiled import Array

OPTIMAL, FEASIBLE, IMPOSSIBLE, NOT_FOUND = "optimal", "feasible", "impossible", "not_found"

# A bound and a score add the same numbers in different orders, so they may differ by rounding.
ROUNDING = 1e-11


@dataclass(frozen=True)
class Answers:
    """One answer a query, or with `top` several.

    Attributes:
        states: [rows, variables] state indices; negative where a cell has no answer.
        log_score: [rows] natural log of the model's value at the answer, evidence included.
        upper_bound: [rows] a proved bound on the best score, or NaN where the method has none.
        status: [rows] `optimal`, `feasible`, `impossible` or `not_found`.
        query: with `top`, [rows] the place of each answer's query, from 0,
        rank: and [rows] its place among that query's answers, from 1.
        probability: with `confidence`, [rows] that of the whole answer given the evidence,
        confidence: and [rows, variables] that of each filled cell alone. NaN where there is none.

    Example:
        >>> from anympe_lightning import Predictor, learn
        >>> answers = Predictor(learn("clt", [[0, 0], [1, 1]] * 20)).predict([[1, -1]])
        >>> answers.states.tolist(), answers.status.tolist()
        ([[1, 1]], ['optimal'])
    """

    states: Array
    log_score: Array
    upper_bound: Array
    status: Array
    _: KW_ONLY
    query: Array | None = None
    rank: Array | None = None
    probability: Array | None = None
    confidence: Array | None = None

    def arrays(self) -> dict[str, Array]:
        """Those that it has, by name."""
        return {name: values for name, values in vars(self).items() if values is not None}

    def __getitem__(self, rows: slice | Array) -> "Answers":
        return Answers(**{name: values[rows] for name, values in self.arrays().items()})

    def __len__(self) -> int:
        return len(self.states)

    def to(self, *_: object, **__: object) -> "Answers":
        """Answers stay in NumPy. Without this, Lightning would try to move each field."""
        return self


def meets_bound(log_score: Array, upper_bound: Array) -> Array:
    with np.errstate(invalid="ignore"):
        slack = ROUNDING * (1 + np.abs(log_score))
        return (log_score == upper_bound) | (log_score + slack >= upper_bound)


def judge(evidence: Array, states: Array, log_score: Array, upper_bound: Array) -> Answers:
    """Give each row the status that its exact score and proved bound support."""
    proved, found = meets_bound(log_score, upper_bound), log_score > -np.inf
    return Answers(
        states=np.where(found[:, None], states, evidence),
        log_score=log_score,
        upper_bound=np.where(proved, log_score, upper_bound),
        status=np.array([NOT_FOUND, IMPOSSIBLE, FEASIBLE, OPTIMAL])[2 * found + proved],
    )


def concatenate(parts: Sequence[Answers]) -> Answers:
    names = parts[0].arrays()
    return Answers(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})


def relative_gap(found: Array, best: Array) -> Array:
    """(best - found) / |best|, and 0 where the two are equal."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(found == best, 0.0, (best - found) / np.abs(best))

"""A neural model times a weight for each state. Circuits and networks weight their own tables."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from anympe_lightning.core.queries import one_hot
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array

if TYPE_CHECKING:
    from anympe_lightning.models.relaxation import Relaxation

RULED_OUT = -1e4  # a search needs a finite score to find its way back from a state of weight 0


class Weighted(Model):
    """It lasts for one query, and can be scored and searched, but not trained on or stored."""

    kind = "model with partial evidence"

    def __init__(self, model: Model, weights: Array) -> None:
        self.model, self.variables = model, model.variables
        with np.errstate(divide="ignore"):
            self.log_weights = np.log(weights)

    def _log_score(self, rows: Array) -> Array:
        held = one_hot(rows, self.variables.owners, self.variables.states)
        return self.model._log_score(rows) + np.where(held, self.log_weights, 0).sum(1)

    @cached_property
    def scorer(self) -> "_Scorer":
        return _Scorer(self.model, self.log_weights.clip(RULED_OUT))

    def sample(self, count: int, seed: int = 0) -> Array:
        raise TypeError(f"a {self.kind} cannot be sampled")

    def relaxation(self) -> "Relaxation":
        raise TypeError(f"a {self.kind} has no torch form")

    def _parameters(self) -> dict[str, Any]:
        return {"model": self.model.fingerprint, "log_weights": self.log_weights}

    @classmethod
    def _restore(cls, variables: Variables, parameters: dict[str, Any]) -> Self:
        raise TypeError(f"a {cls.kind} is never stored")


class _Scorer:
    def __init__(self, model: Model, log_weights: Array) -> None:
        self._inner, self._firsts, self._logs = (
            model.scorer,
            model.variables.offsets[:-1],
            log_weights,
        )

    def scores(self, rows: Array) -> Array:
        return self._inner.scores(rows) + self._logs[self._firsts + rows].sum(1)

    def scores_and_slopes(self, rows: Array) -> tuple[Array, Array]:
        scores, slopes = self._inner.scores_and_slopes(rows)
        return scores + self._logs[self._firsts + rows].sum(1), slopes + np.float32(self._logs)

"""Quick scores and gradients of complete rows, for local search. Answers are rescored exactly."""

from typing import Protocol

import numpy as np
import torch

from anympe_lightning.core.queries import one_hot
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.relaxation import Relaxation
from anympe_lightning.runtime.compiled import Array


class Scorer(Protocol):
    """`rows` is int16 [rows, variables]."""

    def scores(self, rows: Array) -> Array:
        """[rows]"""

    def scores_and_slopes(self, rows: Array) -> tuple[Array, Array]:
        """[rows], and the float32 gradient [rows, total states] in the one-hot rows."""


class RelaxationScorer:
    def __init__(self, relaxation: Relaxation, variables: Variables) -> None:
        self._relaxation, self._layout = relaxation, (variables.owners, variables.states)

    def scores(self, rows: Array) -> Array:
        return self._relaxation.log_score(torch.from_numpy(rows).long()).numpy()

    def scores_and_slopes(self, rows: Array) -> tuple[Array, Array]:
        points = one_hot(rows, *self._layout).astype(np.float32, order="C")
        scores, slopes = self._relaxation.value_and_gradient(torch.from_numpy(points))
        return scores.numpy(), slopes.contiguous().numpy()

"""The one signature that every method has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from anympe_lightning.answers import Answers, judge
from anympe_lightning.compiled import Array
from anympe_lightning.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.queries import UNKNOWN
from anympe_lightning.settings import ItselfSettings, PerQuerySettings

if TYPE_CHECKING:
    from anympe_lightning.networks.student import Student


@dataclass(frozen=True)
class Options:
    seed: int = 0
    time_limit: float | None = None  # seconds a query, with every core at work
    student: "Student | None" = None
    itself: ItselfSettings = field(default_factory=ItselfSettings)
    per_query: PerQuerySettings = field(default_factory=PerQuerySettings)

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError(f"expected a seed from 0 to {2**32 - 1}, found {self.seed}")
        if self.time_limit is not None and not 0 < self.time_limit < np.inf:
            raise InputError(f"expected a time limit above 0 seconds, found {self.time_limit}")


Solver: TypeAlias = Callable[[Model, Array, Options], Answers]


def scored(model: Model, evidence: Array, states: Array, bound: Array | None = None) -> Answers:
    """Answers whose scores come from the model itself, whatever the method computed."""
    log_score = model._log_score(states)
    bound = np.full(len(states), np.nan) if bound is None else bound
    settled = ~(evidence == UNKNOWN).any(1)
    return judge(evidence, states, log_score, np.where(settled, log_score, bound))

"""The one signature that every method has."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings
from anympe_lightning.core.answers import Answers, judge
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import SUMMED, UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers import find_solver

if TYPE_CHECKING:
    from anympe_lightning.students.student import Student


@dataclass(frozen=True)
class Options:
    seed: int = 0
    time_limit: float | None = None  # seconds a query, with every core at work
    start: str | Array | None = None  # the answers, or the method, that a search begins from
    memory_budget_mb: float = 1024  # for the tables of one query
    enumeration_limit: int = 1024  # `auto` enumerates this many completions of a neural model
    student: "Student | None" = None
    itself: ItselfSettings = field(default_factory=ItselfSettings)
    per_query: PerQuerySettings = field(default_factory=PerQuerySettings)

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError(f"expected a seed from 0 to {2**32 - 1}, found {self.seed}")
        if self.time_limit is not None and not 0 < self.time_limit < np.inf:
            raise InputError(f"expected a time limit above 0 seconds, found {self.time_limit}")
        if not 0 < self.memory_budget_mb < np.inf:
            raise InputError(f"expected a memory budget above 0 MB, found {self.memory_budget_mb}")

    @property
    def memory_budget(self) -> float:
        return self.memory_budget_mb * 2**20


Solver: TypeAlias = Callable[[Model, Array, Options], Answers]
Form = TypeVar("Form")


def scored(
    model: Model,
    evidence: Array,
    states: Array,
    bound: Array | None = None,
    proved: Array | bool = False,
) -> Answers:
    """Answers whose scores come from the model itself, whatever the method computed."""
    log_score = model._log_score(states)
    bound = (
        np.full(len(states), np.nan) if bound is None else np.where(bound < np.inf, bound, np.nan)
    )
    settled = proved | ~(evidence == UNKNOWN).any(1)
    return judge(evidence, states, log_score, np.where(settled, log_score, bound))


def starting_rows(
    model: Model, evidence: Array, options: Options, chosen: Array | slice = slice(None)
) -> Array:
    """The chosen queries as `options.start` answers them. Cells stay unknown where it does not."""
    queries = evidence[chosen]
    if options.start is None:
        return queries
    if isinstance(options.start, str):
        return find_solver(options.start)(model, queries, replace(options, start=None)).states
    return np.where(queries == UNKNOWN, options.start[chosen], queries)


def start_for(method: str, model: Model, options: Options) -> str | Array | None:
    """Unasked, `auto` uses a student only where that pays: on models with no compiled solver."""
    pays = method == "auto" and options.student and not (model.circuit or model.factors)
    return "itself_per_query" if options.start is None and pays else options.start


def require(form: Form | None, method: str, kind: str, model: Model) -> Form:
    if form is None:
        raise InputError(f"the method {method} needs a {kind}, and this model is a {model.kind}")
    return form


def require_no_sums(evidence: Array, method: str) -> None:
    if SUMMED in evidence:
        raise InputError(f"{method} cannot sum variables out of this model")

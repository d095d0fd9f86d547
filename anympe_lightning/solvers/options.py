"""The one signature that every method has."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from anympe_lightning.config.fields import checked
from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings
from anympe_lightning.core.answers import Answers, judge
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import SUMMED, UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers import find_solver
from anympe_lightning.solvers.best_so_far import BestSoFar
from anympe_lightning.solvers.settings import SOLVER_OPTIONS, SolverSettings

if TYPE_CHECKING:
    from anympe_lightning.students.student import Student


@dataclass
class Options(SolverSettings):
    """The user's settings, and what only code can hand to a solver."""

    start: str | Array | None = None  # type: ignore[assignment]  # the answers themselves, too
    student: "Student | None" = None
    itself: ItselfSettings = field(default_factory=ItselfSettings)
    per_query: PerQuerySettings = field(default_factory=PerQuerySettings)
    best_so_far: BestSoFar | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        numbers = {name: getattr(self, name) for name in SOLVER_OPTIONS if name != "start"}
        checked(SolverSettings(**numbers))

    def for_queries(self, places: Array) -> "Options":
        """For some of the queries, which have their own part of any answers to start from."""
        return (
            replace(self, start=self.start[places]) if isinstance(self.start, np.ndarray) else self
        )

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
    """Unasked, `auto` uses a student for its start only on models with no search of their own."""
    has_search = model.circuit or model.factors or model.autoregressive
    pays = method == "auto" and options.student and not has_search
    return "itself_per_query" if options.start is None and pays else options.start


def require(form: Form | None, method: str, kind: str, model: Model) -> Form:
    if form is None:
        raise InputError(f"the method {method} needs a {kind}, and this model is a {model.kind}")
    return form


def require_no_sums(evidence: Array, method: str) -> None:
    if SUMMED in evidence:
        raise InputError(f"{method} cannot sum variables out of this model")

"""The options of the solvers. Flags, config keys and Python keywords are all made from these."""

from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from anympe_lightning.config.fields import UNBOUNDED, bounded, one_of
from anympe_lightning.solvers import METHODS


@dataclass
class SolverSettings:
    seed: int = bounded(0, 0, 2**32 - 1, "for every random choice")
    time_limit: float | None = bounded(
        None, 1e-9, UNBOUNDED, "seconds a query; without it answers are repeatable"
    )
    start: str | None = one_of(None, METHODS, "search from this method's answers")
    memory_budget_mb: float = bounded(1024, 1e-6, UNBOUNDED, "for one query's tables")
    enumeration_limit: int = bounded(1024, 0, about="completions that auto tries on neural models")
    _: KW_ONLY  # `Options` has later fields, whose places must not move
    beam_width: int = bounded(64, 1, about="prefixes that the method beam keeps")
    beam_polish: int = bounded(32, 0, about="rounds of polishing after it, at most")
    top: int | None = bounded(None, 1, 100_000, "give up to this many answers a query, best first")
    confidence: bool = field(
        default=False, metadata={"about": "add the probability of each answer and each filled cell"}
    )


SOLVER_OPTIONS = tuple(entry.name for entry in fields(SolverSettings))


def solver_values(source: Any) -> dict[str, Any]:
    """The solver options that are set among the attributes of `source`."""
    found = {name: getattr(source, name, None) for name in SOLVER_OPTIONS}
    return {name: value for name, value in found.items() if value is not None}


def queries_a_batch(width: int, time_limit: float | None = None) -> int:
    """Few enough to bound memory and the work that an interruption loses.

    It does not depend on the machine, because ITSELF's answers depend on their neighbours.
    """
    rows = min(1024, max(16, 2**22 // width))
    return rows if time_limit is None else min(rows, max(64, int(60 / time_limit)))

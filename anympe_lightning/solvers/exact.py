"""Proved optima, or a refusal."""

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.models.circuit.model import Circuit
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_each, run_slices
from anympe_lightning.solvers.circuit.search import CircuitSearch
from anympe_lightning.solvers.enumeration import best_completion, enumerable
from anympe_lightning.solvers.factor import components
from anympe_lightning.solvers.options import Options, scored

MOST_COMPLETIONS = 2**20
CIRCUIT_PASSES = 2000  # for a query with too many completions to be sure of finishing


def exact(model: Model, evidence: Array, options: Options) -> Answers:
    if model.factors:
        rows = eliminate_all(model.factors, evidence, options)
    elif model.circuit:
        rows = _branch_and_bound(model.circuit, evidence, options)
    elif enumerable(model, evidence, MOST_COMPLETIONS).all():
        rows = np.array([best_completion(model, query) for query in evidence])
    else:
        raise _refusal(f"a query has more than {MOST_COMPLETIONS:,} completions to enumerate")
    return scored(model, evidence, rows, proved=True)


def eliminate_all(network: FactorNetwork, evidence: Array, options: Options) -> Array:
    rows, entries = evidence.copy(), options.memory_budget / 8

    def solve(part: slice) -> None:
        components.solve_narrow(network.tables, rows[part], entries, entries, options.seed)
        if UNKNOWN in rows[part]:
            reason = (
                f"a query needs more than the memory budget of {options.memory_budget / 2**20:g} MB; "
                "raise --memory_budget_mb"
            )
            if (rows[part] < UNKNOWN).any():
                raise InputError(f"exact cannot answer: {reason}. The method auto needs less")
            raise _refusal(reason)

    run_slices(solve, len(rows), per_thread=8)
    return rows


def _branch_and_bound(circuit: Circuit, evidence: Array, options: Options) -> Array:
    """One pass settles a deterministic circuit, and few unknowns make a small search tree."""
    small = enumerable(circuit, evidence, MOST_COMPLETIONS)

    def solve(index: int) -> Array:
        search = CircuitSearch(circuit, evidence[index], evidence[index], options.seed)
        search.restart(1, 0.0)
        search.prove(2**62 if small[index] else CIRCUIT_PASSES)
        if not search.proved:
            raise _refusal(
                f"the circuit is not deterministic, and a query has more than "
                f"{MOST_COMPLETIONS:,} completions and no short proof"
            )
        return search.best

    return np.array(run_each(solve, range(len(evidence))))


def _refusal(reason: str) -> InputError:
    return InputError(f"exact cannot answer: {reason}. The method auto always answers")

"""The default: solve exactly what is cheap, and search for the rest."""

from collections.abc import Callable
from functools import partial

import numpy as np

from anympe_lightning.core.answers import Answers, meets_bound
from anympe_lightning.core.queries import SUMMED, UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.models.hidden_trees.model import HiddenTrees
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_slices
from anympe_lightning.solvers.anytime import Search, run_searches
from anympe_lightning.solvers.circuit.search import CircuitSearch, prove_cheap
from anympe_lightning.solvers.factor import components
from anympe_lightning.solvers.factor.marginal import MarginalSearch
from anympe_lightning.solvers.factor.search import NetworkSearch
from anympe_lightning.solvers.hidden_trees import search_hidden_trees
from anympe_lightning.solvers.options import Options, scored, starting_rows

CHEAP_MESSAGE, CHEAP_TOTAL = 2.0**19, 2.0**20  # entries; a few milliseconds
LAST_TOTAL = 2.0**27  # about a second


def auto(model: Model, evidence: Array, options: Options) -> Answers:
    if isinstance(model, HiddenTrees):
        return search_hidden_trees(model, evidence, options)
    began, rows = clock.now(), evidence.copy()
    make: Callable[[Array, Array, int], Search]
    if model.factors:
        _eliminate(model.factors, rows, CHEAP_MESSAGE, CHEAP_TOTAL, options)
        if options.time_limit is None and (marginal := (rows == SUMMED).any(1)).any():
            rows[marginal] = _eliminate(model.factors, rows[marginal], np.inf, np.inf, options)
        make = partial(_network_search, model.factors, options.memory_budget)
    elif model.circuit:
        prove_cheap(model.circuit, rows)
        make = partial(CircuitSearch, model.circuit)
    else:
        from anympe_lightning.solvers.black_box import guided_search

        return guided_search(model, evidence, options)
    hard, bounds = (rows == UNKNOWN).any(1), np.full(len(rows), np.inf)
    if hard.any():
        spent, started = (clock.now() - began) / len(rows), clock.now()
        starts = starting_rows(model, rows, options, hard)
        spent += (clock.now() - started) / hard.sum()
        rows[hard], bounds[hard] = run_searches(make, rows[hard], starts, options, spent)
        if model.factors and options.time_limit is None:  # so as never to end below `exact`
            open_rows = np.flatnonzero(hard & (rows >= 0).all(1))
            open_rows = open_rows[
                ~meets_bound(model._log_score(rows[open_rows]), bounds[open_rows])
            ]
            exact = _eliminate(model.factors, evidence[open_rows], np.inf, LAST_TOTAL, options)
            done = (exact >= 0).all(1)
            rows[open_rows[done]], hard[open_rows[done]] = exact[done], False
    return scored(model, evidence, rows, bounds, proved=~hard)


def _network_search(
    network: FactorNetwork, memory: float, query: Array, start: Array, seed: int
) -> Search:
    return (MarginalSearch if SUMMED in query else NetworkSearch)(
        network, memory, query, start, seed
    )


def _eliminate(
    network: FactorNetwork, rows: Array, widest: float, total: float, options: Options
) -> Array:
    """The rows themselves, with their components filled where those fit in so many entries."""
    total = min(total, options.memory_budget / 8)
    run_slices(
        lambda part: components.solve_narrow(
            network.tables, rows[part], min(widest, total), total, options.seed
        ),
        len(rows),
        per_thread=8,
    )
    return rows

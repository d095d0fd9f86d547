"""Ancestral sampling for Bayesian networks and Gibbs sampling for the rest."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.models.factor.chain import run_chain
from anympe_lightning.models.factor.kernels import Tables, row_score, table_index
from anympe_lightning.models.factor.tables import table_ranges
from anympe_lightning.runtime.compiled import Array, below, draw, kernel, new_stream
from anympe_lightning.runtime.parallel import run_slices

BURN_IN = 100
THINNING = 10
REHEATS = 40  # attempts, each a little slower, to cool a chain into a row of positive probability


def sample(tables: Tables, softened: Tables, count: int, seed: int, one_chain: bool) -> Array:
    rows = np.zeros((count, len(tables.sizes)), np.int16)
    order = conditional_order(tables)
    if order is not None:
        weights = np.exp(tables.values)
        run_slices(
            lambda part: _ancestral(tables, weights, order, seed, part.start, rows[part]), count
        )
        return rows
    heat = 1.0 + table_ranges(softened)[1].max(initial=0.0) / 3

    def draw_rows(part: slice) -> None:
        if not _gibbs(tables, softened, heat, seed, part.start, one_chain, rows[part]):
            raise InputError(
                "Gibbs sampling found no row of positive probability; give rows from a file"
            )

    run_slices(draw_rows, count, grain=max(count, 1) if one_chain else 1)
    return rows


def conditional_order(t: Tables) -> Array | None:
    """The factors, parents first, if they are the conditional tables of a Bayesian network.

    This reads the tables and not a file's header, since many Bayesian networks are headed MARKOV.
    """
    factor_of, parents = {}, {}
    for factor in np.flatnonzero(np.diff(t.scope_start)):
        *above, child = t.scope_variable[t.scope_start[factor] : t.scope_start[factor + 1]].tolist()
        table = t.values[t.table_start[factor] : t.table_start[factor + 1]]
        totals = np.logaddexp.reduce(table.reshape(-1, t.sizes[child]), axis=1)
        if child in factor_of or np.abs(totals).max() > 1e-2:
            return None
        factor_of[child], parents[child] = factor, above
    if len(factor_of) < np.count_nonzero(t.sizes > 1):
        return None
    try:
        return np.array([factor_of[v] for v in TopologicalSorter(parents).static_order()], np.int64)
    except CycleError:
        return None


@kernel
def _ancestral(t: Tables, weights: Array, order: Array, seed: int, first: int, out: Array) -> None:
    for row in range(len(out)):
        stream = new_stream(seed, first + row)
        for factor in order:
            child = t.scope_variable[t.scope_start[factor + 1] - 1]
            cell = table_index(t, factor, out[row])
            out[row, child] = draw(stream, weights, cell, cell + t.sizes[child])


@kernel
def _gibbs(
    t: Tables, softened: Tables, heat: float, seed: int, first: int, one_chain: bool, out: Array
) -> bool:
    """Chains run on the softened tables; keeping only positive rows restores the true weights."""
    free = np.arange(out.shape[1])
    for index in range(len(out)):
        row, stream = out[index], new_stream(seed, first + index)
        continued = one_chain and index > 0
        for variable in free:
            row[variable] = (
                out[index - 1, variable] if continued else below(stream, t.sizes[variable])
            )
        run_chain(softened, row, free, np.ones(THINNING if continued else BURN_IN), stream)
        attempt = 0
        while row_score(t, row) == -np.inf:
            attempt += 1
            if attempt > REHEATS:
                return False
            temperatures = np.ones(BURN_IN * attempt)
            for sweep in range(len(temperatures)):
                temperatures[sweep] = max(1.0, heat ** (1 - 1.1 * sweep / len(temperatures)))
            run_chain(softened, row, free, temperatures, stream)
    return True

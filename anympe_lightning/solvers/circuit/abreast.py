"""Breadth-first branch and bound on many easy queries at once, so that each pass is vectorised.

A branch is a set of allowed states. With each term at its best allowed state the circuit bounds all
of the branch's rows, and its gradient, times that bound, bounds those that have a given state.
"""

import numpy as np

from anympe_lightning.core.answers import ROUNDING
from anympe_lightning.core.queries import SUMMED, UNKNOWN, one_hot
from anympe_lightning.models.circuit import kernels
from anympe_lightning.models.circuit.model import Circuit
from anympe_lightning.runtime.compiled import Array, kernel
from anympe_lightning.runtime.parallel import run_slices
from anympe_lightning.solvers.circuit.kernels import UNDERFLOW

MOST_BRANCHES = 24  # of one query
GROUP_STATES = 2**18  # of the queries that are searched together
STEEPEST = 1022  # a gradient that was cut short would be no bound


def prove_abreast(circuit: Circuit, rows: Array) -> None:
    """Fill the rows that this proves, among those that sum out the same variables as the first."""
    alike = np.flatnonzero(((rows == SUMMED) == (rows[:1] == SUMMED)).all(1))
    size = max(kernels.LANES, GROUP_STATES // circuit.variables.total_states)

    def work(part: slice) -> None:
        for group in np.array_split(alike[part], -(-len(alike[part]) // size)):
            rows[group] = _search(circuit, rows[group])

    run_slices(work, len(alike), kernels.LANES)


def _search(circuit: Circuit, queries: Array) -> Array:
    c, variables, maximised = circuit.arrays, circuit.variables, queries[0] != SUMMED
    allowed = one_hot(queries, variables.owners, variables.states, sum_unknown=True)
    allowed, query = allowed.astype(np.float64, order="C"), np.arange(len(queries))
    best, scores = queries.copy(), np.full(len(queries), -np.inf)
    spent, impossible = np.ones(len(queries), np.int64), c.zero_exponent * kernels.LOG_2 / 2
    while len(query):
        bounds, ratios, guesses = np.empty(len(query)), np.empty_like(allowed), queries[query]
        kernels.value_and_gradient(c, maximised, STEEPEST, allowed, bounds, ratios)
        _guess(c.offsets, allowed, ratios, guesses)
        new = np.flatnonzero((guesses != best[query]).any(1))
        if len(new):
            kernels.log_score(c, guesses[new], found := np.empty(len(new)))
            _keep_best(guesses[new], found, query[new], best, scores)
        enough = scores.clip(impossible)[query]
        enough += 0.5 * ROUNDING * (1 + np.abs(enough))
        least = np.exp(np.minimum(enough - bounds, 1))
        children, parents = (
            np.empty((2 * len(query), len(allowed[0]))),
            np.empty(2 * len(query), int),
        )
        count = _branch(c.offsets, maximised, allowed, ratios, least, children, parents)
        query = query[parents[:count]]
        spent += np.bincount(query, minlength=len(spent))
        is_kept = spent[query] <= MOST_BRANCHES
        allowed, query = children[:count][is_kept], query[is_kept]
    return np.where((spent <= MOST_BRANCHES)[:, None], best, queries)


@kernel
def _guess(offsets: Array, allowed: Array, ratios: Array, rows: Array) -> None:
    """Give each unknown cell its allowed state of the highest ratio."""
    for index in range(len(rows)):
        for variable in range(rows.shape[1]):
            if rows[index, variable] == UNKNOWN:
                top = -1.0
                for state in range(offsets[variable], offsets[variable + 1]):
                    if allowed[index, state] and ratios[index, state] > top:
                        top, rows[index, variable] = ratios[index, state], state - offsets[variable]


@kernel
def _keep_best(rows: Array, found: Array, query: Array, best: Array, scores: Array) -> None:
    for index in range(len(rows)):
        if found[index] > scores[query[index]] or scores[query[index]] == -np.inf:
            scores[query[index]] = found[index]
            for variable in range(rows.shape[1]):
                best[query[index], variable] = rows[index, variable]


@kernel
def _branch(
    offsets: Array, maximised: Array, allowed: Array, ratios: Array, least: Array,
    children: Array, parents: Array,
) -> int:  # fmt: skip
    """Forbid the states whose ratio is at most `least`, or failing that, split on the best rival.

    Returns the number of children. A branch that holds only its guess has none.
    """
    count = 0
    for index in range(len(allowed)):
        child, split, chosen, rival = children[count], -1, 0, 0.0
        is_smaller, is_empty = False, least[index] >= 1
        for variable in range(0 if is_empty else len(maximised)):
            first, second, leader = 0.0, 0.0, 0
            for state in range(offsets[variable], offsets[variable + 1]):
                child[state], ratio = allowed[index, state], ratios[index, state] + UNDERFLOW
                if not (child[state] and maximised[variable]):
                    continue
                if ratio <= least[index]:
                    child[state], is_smaller = 0.0, True
                elif ratio > first:
                    first, second, leader = ratio, first, state
                else:
                    second = max(second, ratio)
            is_empty |= maximised[variable] and first == 0
            if second > rival:
                split, chosen, rival = variable, leader, second
        if is_empty or split < 0:
            continue
        parents[count] = parents[count + 1] = index
        count += 1
        if not is_smaller:
            for state in range(len(child)):
                children[count, state] = child[state]
            for state in range(offsets[split], offsets[split + 1]):
                child[state] = state == chosen
            children[count, chosen] = 0.0
            count += 1
    return count

"""`auto` on hidden trees: a climb, then ever wider branch and bound, on many queries at once.

One pass gives the probability of a partial answer together with each state of each unknown cell.
That bounds all of its completions with that state, so states that cannot beat the best are dropped.
"""

from functools import partial

import numpy as np

from anympe_lightning.core.answers import ROUNDING, Answers, meets_bound
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.hidden_trees.model import HiddenTrees, indicators_of
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import interrupted, run_each
from anympe_lightning.solvers.options import Options, scored, starting_rows

WIDENING = 4  # of the number of partial answers that are kept for a query, in each round
EFFORT, WIDEST = 2**27, 1024  # without a time limit: multiplications a query, roughly
GROUP_ENTRIES = 2**20  # of the per-state arrays of the queries that are searched together


def search_hidden_trees(model: HiddenTrees, evidence: Array, options: Options) -> Answers:
    began, search = clock.now(), _Search(model, evidence)
    deadline = began + (options.time_limit or np.inf) * len(evidence)
    starts = starting_rows(model, evidence, options)
    run_each(lambda group: search.begin(group, starts[group]), search.open_groups(1))
    widest, width = options.memory_budget / (64 * model.variables.total_states), WIDENING
    if options.time_limit is None:
        a_descent = len(model.variables) * sum(tree.transitions.size for tree in model.trees)
        widest = min(widest, np.clip(EFFORT / a_descent, WIDENING, WIDEST))
    while width <= widest and clock.now() < deadline and (groups := search.open_groups(width)):
        if options.best_so_far:
            options.best_so_far.offer(search.rows[0], search.scores[0], search.bounds[0])
        run_each(partial(search.branch, width=width, deadline=deadline), groups)
        width *= WIDENING
    return scored(model, evidence, search.rows, search.bounds)


class _Search:
    """The best row, score and bound of each query. A `group` is some queries' places."""

    def __init__(self, model: HiddenTrees, evidence: Array) -> None:
        self.model, self.evidence, self.rows = model, evidence, evidence.copy()
        self.scores, self.bounds = np.full(len(evidence), -np.inf), np.full(len(evidence), np.inf)
        self.firsts, self.sizes = model.variables.offsets[:-1], model.variables.sizes
        self.owners, self.states = model.variables.owners, model.variables.states

    def open_groups(self, width: int) -> list[Array]:
        places = np.flatnonzero(~meets_bound(self.scores, self.bounds))
        size = max(1, min(GROUP_ENTRIES // len(self.owners), 2048) // width)
        return [places[start : start + size] for start in range(0, len(places), size)]

    def begin(self, group: Array, starts: Array) -> None:
        queries = self.evidence[group]
        value, changed = self._pass(queries)
        tops, likeliest = self._best_states(changed)
        self.bounds[group] = np.where(queries == UNKNOWN, tops, value[:, None]).min(1)
        self._climb(group, np.where(queries == UNKNOWN, likeliest, queries))
        if (given := (starts != UNKNOWN).all(1)).any():
            self._climb(group[given], starts[given])

    def branch(self, group: Array, width: int, deadline: float) -> None:
        """Breadth first, keeping `width` partial answers a query. If none is lost, it is a proof."""
        nodes, query, before = self.evidence[group], group, self.scores[group]
        lost = np.full(len(self.evidence), -np.inf)
        while len(nodes):
            if clock.now() >= deadline or interrupted():
                return
            value, changed = self._pass(nodes)
            whole = (nodes != UNKNOWN).all(1)
            self._offer(query[whole], nodes[whole], value[whole])
            nodes, query, bounds = self._children(nodes[~whole], query[~whole], changed[~whole])
            order = np.lexsort([-bounds, query])
            nodes, query, bounds = nodes[order], query[order], bounds[order]
            kept = np.arange(len(query)) - np.searchsorted(query, query) < width
            np.maximum.at(lost, query[~kept], bounds[~kept])
            nodes, query = nodes[kept], query[kept]
        improved = group[self.scores[group] > before]
        self._climb(improved, self.rows[improved])
        self.bounds[group] = np.minimum(self.bounds, np.maximum(lost, self.scores))[group]

    def _children(self, nodes: Array, query: Array, changed: Array) -> tuple[Array, Array, Array]:
        """Cells with one state left take it. Each node splits on the cell with the next fewest."""
        best, unknown = self.scores[query, None], nodes == UNKNOWN
        alive = changed > best + ROUNDING / 10 * (1 + np.abs(best))
        counts, (tops, likeliest) = (
            np.add.reduceat(alive, self.firsts, 1),
            self._best_states(changed),
        )
        ceiling = np.where(unknown, tops, np.inf).min(1)
        doubt = np.where(counts > 1, counts + 1 / (2 + tops - ceiling[:, None]), 2**16)
        split = np.where(unknown, doubt, np.inf).argmin(1)
        possible = (~unknown | (counts > 0)).all(1)
        parent, at = np.nonzero(alive & (self.owners == split[:, None]) & possible[:, None])
        children = np.where(unknown & (counts == 1), likeliest, nodes)[parent]
        children[np.arange(len(at)), split[parent]] = self.states[at]
        return children, query[parent], np.minimum(changed[parent, at], ceiling[parent])

    def _climb(self, group: Array, rows: Array) -> None:
        while len(group):
            value, changed = self._pass(rows)
            self._offer(group, rows, value)
            changed[self.evidence[group][:, self.owners] != UNKNOWN] = -np.inf
            rising = changed.max(1) > value + 1e-9
            group, rows, at = group[rising], rows[rising], changed[rising].argmax(1)
            rows[np.arange(len(at)), self.owners[at]] = self.states[at]

    def _offer(self, query: Array, rows: Array, scores: Array) -> None:
        order = np.argsort(-scores, kind="stable")
        best = order[np.unique(query[order], return_index=True)[1]]
        best = best[scores[best] > self.scores[query[best]]]
        self.rows[query[best]], self.scores[query[best]] = rows[best], scores[best]

    def _pass(self, rows: Array) -> tuple[Array, Array]:
        """Each row's log score, and [rows, total states] its score if a cell had that state."""
        given = indicators_of(rows, self.model.variables, np.float64).T
        value, gradient = self.model.value_and_gradient(given)
        return value, value[:, None] + np.log(gradient)

    def _best_states(self, scores: Array) -> tuple[Array, Array]:
        """[rows, variables] the best score among each variable's states, and the first with it."""
        tops = np.maximum.reduceat(scores, self.firsts, 1)
        marked = np.where(scores == tops[:, self.owners], self.states, self.sizes.max())
        return tops, np.minimum.reduceat(marked, self.firsts, 1).astype(np.int16)

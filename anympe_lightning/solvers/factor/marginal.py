"""Marginal MAP on a network that is too wide to eliminate at once.

Where the sums can be taken out for good, what remains is an ordinary search. Otherwise:
with the MAP variables fixed, the sum over the others is usually narrow, and it stays so with a few
of them left free. So blocks of MAP variables are solved exactly in turn, from several starts.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import SUMMED, UNKNOWN
from anympe_lightning.models.factor.buckets import make_plan
from anympe_lightning.models.factor.elimination import plan_value, run_plan
from anympe_lightning.models.factor.kernels import Tables, row_score
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.models.factor.ordering import Order, find_order
from anympe_lightning.runtime.compiled import Array, below
from anympe_lightning.solvers.anytime import Search
from anympe_lightning.solvers.factor import components
from anympe_lightning.solvers.factor.presummed import presummed
from anympe_lightning.solvers.factor.search import ENTRIES_PER_VISIT, NetworkSearch

ORDERINGS = 8
SUM_COST = 3  # of an entry that is summed, against one that is maximised
BLOCK_COST = 4  # in sums: what a block may take, unless it is small anyway
FIRST_BLOCK, GROWTH = 8.0, 1.25
START_STEPS, MOST_START_STEPS = 48, 768  # of the search over all variables, for each start
PRESUMMED_GROWTH = 16  # times the entries of the network's own tables


class MarginalSearch(Search):
    def __init__(
        self, network: FactorNetwork, memory: float, query: Array, start: Array, seed: int
    ) -> None:
        super().__init__(query, start, seed)
        self.network, self.memory, self.block_size = network, memory, FIRST_BLOCK
        self.rng = np.random.default_rng(self.stream)
        orders = (
            self._order(self.best, np.flatnonzero(query == SUMMED), memory / 8)
            for _ in range(ORDERINGS)
        )
        self.sums = min(orders, key=lambda order: (len(order.dropped), order.entries))
        if len(self.sums.dropped) or self.sums.entries > memory / 8:
            raise InputError(
                "marginal MAP scores each answer by an exact sum, and even one such sum needs more "
                f"than the memory budget of {memory / 2**20:g} MB; raise --memory_budget_mb"
            )
        least = ENTRIES_PER_VISIT * int(np.count_nonzero(query < 0))
        self.block_entries = min(max(BLOCK_COST * self.sums.entries, least), memory / 8)
        # A start is worth about as much work as polishing it will take.
        steps = self.block_entries * len(self.free) / FIRST_BLOCK / least
        self.start_steps = int(np.clip(steps, START_STEPS, MOST_START_STEPS))
        self.default_steps = 150 + self.start_steps

    def steps(self) -> Iterator[float]:
        self.offer(self.best, self._score(self.network.tables, self.best))
        entries = min(PRESUMMED_GROWTH * len(self.network.tables.values), self.memory / 8)
        plain = presummed(self.network, self.query, max(entries, 1), self.stream)
        return self._without_sums(*plain) if plain else self._by_blocks()

    def _without_sums(self, network: FactorNetwork, query: Array) -> Iterator[float]:
        search = self._plain_search(network, query, self.best if self.has_start else query)
        for upcoming in search.steps():
            self.offer(self._answer_in(search.best), row_score(network.tables, search.best))
            self.bound = search.bound
            yield upcoming

    def _plain_search(self, network: FactorNetwork, query: Array, start: Array) -> NetworkSearch:
        start = np.where(self.query == UNKNOWN, start, query)
        search = NetworkSearch(network, self.memory, query, start, below(self.stream, 2**31))
        search.must_stop = self.must_stop
        return search

    def _answer_in(self, row: Array) -> Array:
        return np.where(self.query == UNKNOWN, row, self.query)

    def _by_blocks(self) -> Iterator[float]:
        entries, seconds = self.block_entries, SUM_COST * components.SECONDS_PER_ENTRY
        self._bound(8.0)
        opened, tried = np.maximum(self.query, UNKNOWN), set()
        # With nothing summed out, a good answer is possible, and has a large sum too.
        starts = self._plain_search(self.network, opened, opened)
        steps = starts.steps()
        while True:
            for count in START_STEPS, self.start_steps - START_STEPS:
                yield from islice(steps, count)
                if count and starts.best.tobytes() not in tried:
                    row = self._answer_in(starts.best)
                    self.offer(row, self._score(self.network.tables, row))
            start = starts.latest if starts.best.tobytes() in tried else starts.best
            tried.add(starts.best.tobytes())
            yield from self._polish(row := self._answer_in(start))
            merged = np.where(self.rng.random(len(row)) < 0.5, row, self.best)
            if (row != self.best).any():
                yield from self._polish(merged)
            if entries < self.memory / 8:
                entries = min(2 * entries, self.memory / 8)
                yield entries * seconds
                self._prove(entries)

    def _polish(self, row: Array) -> Iterator[float]:
        """Until every MAP variable has been in a block since its last gain."""
        exact, waiting = self.network.tables, np.isin(np.arange(len(row)), self.free)
        self.offer(row, score := self._score(exact, row))
        while waiting.any():
            yield self.block_entries * components.SECONDS_PER_ENTRY
            tables, before = exact if score > -np.inf else self.network.penalised, row.copy()
            waiting[self._solve_block(tables, row, self.rng.choice(np.flatnonzero(waiting)))] = (
                False
            )
            if (row != before).any():
                previous, score = score, self._score(exact, row)
                self.offer(row, score)
                waiting[self.free] |= score > previous + 1e-9

    def _solve_block(self, tables: Tables, row: Array, centre: int) -> Array:
        """Set the MAP variables nearest the centre to their best states, as many as fit."""
        near = self._reached(self.query, np.array([centre]))
        near = near[self.query[near] == UNKNOWN]
        while True:
            block, trial = near[: round(self.block_size)], row.copy()
            trial[block] = UNKNOWN
            order = self._order(trial, self._reached(trial, block), self.block_entries)
            if not len(order.dropped) and order.entries <= self.block_entries:
                components.eliminate(tables, trial, order.variables, self.memory / 8)
                row[block] = np.where(trial == UNKNOWN, row, trial)[block]
                self.block_size = min(self.block_size * GROWTH, len(self.free))
                return block
            if len(block) == 1:
                self._try_each_state(tables, row, centre)
                return block
            self.block_size = max(1.0, len(block) / GROWTH**2)

    def _try_each_state(self, tables: Tables, row: Array, variable: int) -> None:
        scores = []
        for state in range(tables.sizes[variable]):
            row[variable] = state
            scores.append(self._score(tables, row))
        row[variable] = np.argmax(scores)

    def _reached(self, row: Array, first: Array) -> Array:
        """The row's open variables that are linked to the first, nearest first."""
        distance, queue = np.where(row < 0, -1, components.CLOSED), np.empty(len(row), np.int64)
        distance[first], queue[: len(first)] = 0, first
        return queue[: components.reach(self.network.tables, distance, queue, len(first))]

    def _order(self, row: Array, variables: Array, entries: float) -> Order:
        return find_order(
            self.network.tables, variables, row == UNKNOWN, np.log2(entries), self.stream
        )

    def _score(self, tables: Tables, row: Array) -> float:
        plan = make_plan(tables, row, self.sums.variables, np.inf)
        return plan_value(tables, plan, run_plan(tables, plan, row), row)

    def _prove(self, entries: float) -> None:
        exact, rows = self.network.tables, self.query[None].copy()
        components.solve_narrow(exact, rows, entries / 2, entries, below(self.stream, 2**31))
        row = np.where(rows[0] == UNKNOWN, self.best, rows[0])
        self.offer(row, score := self._score(exact, row))
        if UNKNOWN not in rows:
            self.bound = score

    def _bound(self, bits: float) -> None:
        """Mini-buckets, with the sums eliminated first."""
        exact = self.network.tables
        maxima = components.full_order(
            exact, np.where(self.query == SUMMED, 0, self.query), bits + 8, self.stream
        )
        bound, guess = components.mini_bucket(
            exact, self.query, np.r_[self.sums.variables, maxima], bits
        )
        self.bound = min(self.bound, bound)
        self.offer(guess, self._score(exact, guess))

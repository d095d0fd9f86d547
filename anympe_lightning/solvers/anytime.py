"""Share the cores and the clock between searches that can be stopped at any step.

A search does the same steps in the same order whatever the limit, and keeps its best answer, so
more time never makes an answer worse.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from anympe_lightning.core.answers import ROUNDING
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array, row_stream
from anympe_lightning.runtime.parallel import interrupted, run_each, thread_count
from anympe_lightning.solvers.options import Options

NOTICEABLE = 0.05  # seconds


class Search(ABC):
    """The search for one query. `best` is a complete row from the first step on."""

    default_steps: int

    def __init__(self, query: Array, start: Array, seed: int) -> None:
        self.query, self.free = query, np.flatnonzero(query == UNKNOWN)
        self.stream = row_stream(seed, query)
        self.has_start = UNKNOWN not in start
        self.best = np.where(start == UNKNOWN, 0, start).astype(np.int16)
        self.score, self.bound = -np.inf, np.inf
        self.must_stop: Callable[[], bool] = interrupted  # for a long step to ask

    @abstractmethod
    def steps(self) -> Iterator[float]:
        """Work for ever, or until done. Each yield is a guess at the next step's seconds."""

    def first_row(self, sizes: Array) -> Array:
        """A copy of the start; a random completion if there was none."""
        row = self.best.copy()
        if not self.has_start:
            row[self.free] = np.random.default_rng(self.stream).integers(sizes[self.free])
        return row

    def offer(self, row: Array, score: float) -> None:
        if score > self.score:
            self.best, self.score = row.copy(), score

    @property
    def true_score(self) -> float:
        """That of `best` under the model, where `score` makes a zero a finite loss."""
        return self.score

    @property
    def proved(self) -> bool:
        slack = ROUNDING * (1 + abs(self.score)) if self.score > -np.inf else 0.0
        return self.score + slack >= self.bound


def run_searches(
    make: Callable[[Array, Array, int], Search],
    queries: Array,
    starts: Array,
    options: Options,
    spent: float = 0.0,
) -> tuple[Array, Array]:
    """The best rows and bounds. `spent` is the seconds a query that earlier stages took."""
    rows, bounds = starts.copy(), np.full(len(queries), np.inf)
    open_rows = np.flatnonzero((queries == UNKNOWN).any(1)).tolist()
    if len(open_rows) == 0:
        return rows, bounds
    copies, allowance = 1, np.inf
    if options.time_limit is not None:  # spare cores search the same queries from other seeds
        copies = max(1, thread_count() // len(open_rows))
        turns = math.ceil(len(open_rows) / thread_count())
        allowance = (options.time_limit - spent) * len(open_rows) / turns
    settled, set_ups = set[int](), [0.0]
    found: dict[tuple[int, int], tuple[float, float, Array]] = {}

    def work(task: tuple[int, int]) -> None:
        (index, copy), began = task, clock.now()
        deadline = began + allowance
        search = make(queries[index], starts[index], options.seed + (copy << 32))
        search.must_stop = lambda: index in settled or interrupted() or clock.now() >= deadline
        for done, upcoming in enumerate(search.steps(), 1):
            if done == 1:
                set_ups.append(clock.now() - began)
            if options.best_so_far:
                options.best_so_far.offer(search.best, search.true_score, search.bound)
            if search.proved or search.must_stop() or clock.now() + upcoming >= deadline:
                break
            if options.time_limit is None and done >= search.default_steps:
                break
        found[task] = search.score, search.bound, search.best
        if search.proved:
            settled.add(index)

    run_each(work, [(index, copy) for index in open_rows for copy in range(copies)])
    if min(max(set_ups) - allowance, options.time_limit or 0) > NOTICEABLE:
        warnings.warn(
            f"setting a search up, as far as its first answer, took {spent + max(set_ups):.1f} s, "
            "which the time limit cannot cut short",
            stacklevel=2,
        )
    for index in open_rows:
        own = [found[index, copy] for copy in range(copies)]
        rows[index] = max(own, key=lambda result: result[0])[2]
        bounds[index] = min(result[1] for result in own)
    return rows, bounds

"""Follow the search for a single query."""

import threading
from collections.abc import Callable

import numpy as np

from anympe_lightning.runtime.compiled import Array


class Watch:
    """Tells `report` the best row and the bound at each step of any of the query's searches.

    A search that is watched ends on Ctrl-C with its best answer so far, and says so here.
    """

    def __init__(self, report: Callable[[Array, float], None]) -> None:
        self._report, self._lock = report, threading.Lock()
        self._best: Array | None = None
        self._score, self._bound = -np.inf, np.inf
        self.was_interrupted = False

    def show(self, row: Array, score: float, bound: float) -> None:
        with self._lock:
            if self._best is None or score > self._score:
                self._best, self._score = row.copy(), score
            self._bound = min(self._bound, bound)
            self._report(self._best, self._bound)

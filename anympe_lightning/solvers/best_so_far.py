"""Follow the search for a single query."""

import sys
import threading

import numpy as np

from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array

FIRST_LINE, SPACING = 1.0, 1.15  # in seconds; each line waits this many times the time so far


class BestSoFar:
    """The best row and bound of all the query's searches. Gains are shown on standard error.

    Attributes:
        offset: what the user's score has beyond that of the model being searched.
        was_interrupted: whether Ctrl-C ended the search, and `row` became the answer.
    """

    def __init__(self) -> None:
        self.row: Array | None = None
        self.score, self.bound, self.offset = -np.inf, np.inf, 0.0
        self.was_interrupted = False
        self._lock, self._began, self._due = threading.Lock(), clock.now(), FIRST_LINE
        self._shown = ""

    def offer(self, row: Array, score: float, bound: float) -> None:
        with self._lock:
            if self.row is None or score > self.score:
                self.row, self.score = row.copy(), score
            self.bound = min(self.bound, bound)
            seconds = clock.now() - self._began
            if seconds >= self._due and (text := self._text()) != self._shown:
                print(f"{seconds:.1f} s: {text}", file=sys.stderr, flush=True)
                self._shown, self._due = text, max(seconds + FIRST_LINE / 2, seconds * SPACING)

    def _text(self) -> str:
        score, bound = self.score + self.offset, max(self.score, self.bound) + self.offset
        best = f"best log score {score:.4f}" if score > -np.inf else "no possible answer yet"
        return best + (f", upper bound {bound:.4f}" if bound < np.inf else "")

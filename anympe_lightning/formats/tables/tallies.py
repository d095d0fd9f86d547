"""How often each text occurs in each column of a table, in bounded memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, islice, zip_longest

import numpy as np

from anympe_lightning.core import limits

MOST_TEXTS = 2**14  # of a column; more than its labels can be, so those are counted exactly
MOST_IN_ALL = 2**22


class Tally(Counter[str]):
    """A column of ids or measurements is counted on a random part of its rows: one in `stride`."""

    stride = 1

    def add(self, texts: Sequence[str], most: int, rng: np.random.Generator) -> None:
        if self.stride > 1:
            texts = list(compress(texts, (rng.random(len(texts)) * self.stride < 1).tolist()))
        self.update(texts)
        while len(self) > most:
            halved = list(zip(self, rng.binomial(list(self.values()), 0.5).tolist(), strict=True))
            self.clear()
            self.update({text: count for text, count in halved if count})
            self.stride *= 2


def rows_a_chunk(width: int) -> int:
    return max(1, min(4096, 2**19 // max(width, 1)))


def require_learnable_width(width: int) -> None:
    limits.require_at_most(width, limits.COLUMNS, "columns to learn from")


def count_texts(rows: Iterator[list[str]], width: int) -> list[Tally]:
    require_learnable_width(width)
    tallies, rng = [Tally() for _ in range(width)], np.random.default_rng(0)
    most = int(np.clip(MOST_IN_ALL // max(width, 1), 2 * limits.LABELS, MOST_TEXTS))
    while chunk := list(islice(rows, rows_a_chunk(width))):
        for tally, texts in zip(tallies, zip_longest(*chunk, fillvalue=""), strict=False):
            tally.add(texts, most, rng)
    return tallies

"""Try every completion, for any model."""

from collections.abc import Iterator

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array

CHUNK = 4096


def enumerable(model: Model, evidence: Array, most: float) -> Array:
    """Which queries have at most `most` completions."""
    bits = np.where(evidence == UNKNOWN, np.log2(model.variables.sizes), 0).sum(1)
    return bits <= np.log2(max(most, 1)) + 1e-9


def completions(model: Model, query: Array) -> Iterator[Array]:
    """All of them, a chunk of rows at a time."""
    free = np.flatnonzero(query == UNKNOWN)
    sizes = model.variables.sizes[free]
    steps, total = np.cumprod(sizes) // sizes, int(sizes.prod())
    for start in range(0, total, CHUNK):
        numbers = np.arange(start, min(start + CHUNK, total))
        rows = np.tile(query, (len(numbers), 1))
        rows[:, free] = numbers[:, None] // steps % sizes
        yield rows


def best_completion(model: Model, query: Array) -> Array:
    winners, scores = [], []
    for rows in completions(model, query):
        found = model._log_score(rows)
        winners.append(rows[found.argmax()].copy())
        scores.append(found.max())
    return winners[int(np.argmax(scores))]

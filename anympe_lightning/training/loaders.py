"""Batches for each stage, dealt to the ranks so that none waits for a step that others lack."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from anympe_lightning.core.queries import as_rows
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options


class Shard(NamedTuple):
    rank: int = 0
    ranks: int = 1


class TrainingBatch(NamedTuple):
    ids: Tensor  # [rows] each query's place in the dataset
    evidence: Tensor  # [rows, variables]


class HeldOutBatch(NamedTuple):
    evidence: Tensor  # [rows, variables]
    reference: Tensor  # [rows] the scores that `auto` finds with no student
    reference_states: Tensor  # [rows, variables] the answers that have those scores


def evidence_of(batch: Any, model: Model) -> Array:
    """The checked rows of a batch, which may be a `TensorDataset`'s, with or without ids."""
    if isinstance(batch, list | tuple) and getattr(batch[-1], "ndim", 0) == 2:
        batch = batch[-1]
    return as_rows(batch.cpu() if isinstance(batch, Tensor) else batch, model.variables)


def held_out(batch: Any, model: Model) -> HeldOutBatch:
    evidence = evidence_of(batch, model)
    reference = run_method("auto", model, evidence, Options())
    return HeldOutBatch(*map(torch.tensor, (evidence, reference.log_score, reference.states)))


class _Order(DistributedSampler):
    """Lightning resumes inside an epoch by cutting a new pass short, so the rows done come last."""

    rows_done: Callable[[], int] = int

    def __iter__(self) -> Iterator[int]:
        order, done = list(super().__iter__()), self.rows_done()
        yield from order[done:] + order[:done]


def loader(
    dataset: Any,
    shard: Shard,
    seed: int | None = None,
    rows_done: Callable[[], int] = int,
    **arguments: Any,
) -> DataLoader:
    """With a `seed`, the order is shuffled by it and the epoch."""
    order = _Order(dataset, shard.ranks, shard.rank, seed is not None, seed or 0)
    order.rows_done = rows_done
    # Its own generator, or each pass would draw from the one that dropout uses.
    return DataLoader(dataset, sampler=order, generator=torch.Generator(), **arguments)


class HeldOutBatches:
    """Whole batches, padded with empty ones to a multiple of the ranks so no row counts twice."""

    def __init__(self, model: Model, evidence: Array, size: int, ranks: int) -> None:
        rounds = max(1, -(-len(evidence) // (size * ranks)))
        self.parts = [
            evidence[start : start + size] for start in range(0, rounds * ranks * size, size)
        ]
        self._model = model
        self._made: dict[int, HeldOutBatch] = {}

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: int) -> HeldOutBatch:
        if index not in self._made:
            self._made[index] = held_out(self.parts[index], self._model)
        return self._made[index]


class DealtBatches:
    """Every `ranks`-th batch of a stream. A rank with none gets an empty one, to meet the others."""

    def __init__(self, read: Callable[[], Iterator[Array]], shard: Shard, width: int) -> None:
        self._read, self._shard, self._width = read, shard, width

    def __iter__(self) -> Iterator[Array]:
        ours = islice(self._read(), self._shard.rank, None, self._shard.ranks)
        return chain([next(ours, np.empty((0, self._width), np.int16))], ours)

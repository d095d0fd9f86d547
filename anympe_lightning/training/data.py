"""Queries for training and evaluation: rows from a file or from the model, under sampled masks."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.queries import UNKNOWN, hide_cells, mark_summed
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.query_files import query_batches, read_queries
from anympe_lightning.formats.tables.summed import find_variables
from anympe_lightning.models.base import Model
from anympe_lightning.runs.config import DataSettings
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.devices import rows_that_fit
from anympe_lightning.training.packing import pack, packed_width, unpack

EVERY_RATIO = (0.05, 1.0)
CHUNK, LARGEST_BATCH = 4096, 2048


class TrainingBatch(NamedTuple):
    ids: Tensor
    evidence: Tensor


class HeldOutBatch(NamedTuple):
    evidence: Tensor
    reference: Tensor  # the scores that `auto` finds with no student


class QueryData(LightningDataModule):
    """A query's mask depends only on its id and the seed, so masks take no memory."""

    def __init__(
        self, model: Model, settings: DataSettings, seed: int, summed: Array | None = None
    ) -> None:
        super().__init__()
        self.summed = np.zeros(len(model.variables), bool) if summed is None else summed
        self.model, self.settings, self.seed = model, settings, seed
        self.ratios = ratio_range(settings.query_ratio)
        self.partition = self._partition()
        self._largest = int(model.variables.sizes.max())  # cells are stored plus one, for unknown

    @cached_property
    def packed_rows(self) -> Tensor:
        path, variables = self.settings.train, self.model.variables
        if path:
            batches = query_batches(resolve_rows(path), variables, CHUNK, self.settings.id_columns)
            chunks = (queries.evidence for queries in batches)
        else:
            chunks = (rows for rows in np.array_split(self._sampled("train"), 16))
        packed = bytearray()  # grows in place, where a list of parts would need twice the memory
        for chunk in chunks:
            packed += pack(torch.from_numpy(chunk + 1), self._largest).numpy().tobytes()
        if not packed:
            raise InputError(f"{path}: expected rows to train on, found none")
        return torch.frombuffer(packed, dtype=torch.uint8).view(
            -1, packed_width(len(variables), self._largest)
        )

    @property
    def query_count(self) -> int:
        """A short file is used several times over, each time under other masks."""
        rows = len(self.packed_rows)
        return rows * max(1, self.settings.samples // rows)

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever an id would stand for another query."""
        recipe = self.seed, self.ratios, self.partition, self.query_count, self.summed.tolist()
        digest = hashlib.sha256(repr(recipe).encode())
        digest.update(self.packed_rows.numpy().data)
        return digest.hexdigest()

    def training_batch(self, ids: Array) -> TrainingBatch:
        packed = self.packed_rows[ids % len(self.packed_rows)]
        rows = (unpack(packed, len(self.model.variables)) - 1).short().numpy()
        return TrainingBatch(torch.from_numpy(ids), torch.from_numpy(self._masked(rows, ids)))

    def held_out(self, split: str) -> Array:
        """A file that already has unknown cells is a query set, and is taken as it is."""
        if source := getattr(self.settings, split):
            path = resolve_rows(source, "valid" if split == "validation" else split)
            rows = read_queries(path, self.model.variables, self.settings.id_columns).evidence
        else:
            rows = self._sampled(split)
        if (rows == UNKNOWN).any():
            return mark_summed(rows, self.summed)
        return self._masked(rows, np.arange(len(rows)) + 2**40 * (1 + (split == "test")))

    def train_dataloader(self) -> "ShuffledBatches":
        return ShuffledBatches(self)

    def val_dataloader(self) -> "HeldOutBatches":
        return HeldOutBatches(self, "validation")

    def test_dataloader(self) -> "HeldOutBatches":
        return HeldOutBatches(self, "test")

    @property
    def shard(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    @cached_property
    def batch_size(self) -> int:
        if self.settings.batch_size or self.trainer is None:
            return self.settings.batch_size or LARGEST_BATCH
        module: Any = self.trainer.lightning_module
        fitting = torch.tensor(rows_that_fit(module.student, LARGEST_BATCH), device=module.device)
        return int(self.trainer.strategy.all_gather(fitting).min())

    def _sampled(self, split: str) -> Array:
        trained, held = self.settings.samples, self.settings.held_out_samples
        place = ("train", "validation", "test").index(split)
        if self.settings.one_chain and self.model.factors:
            rows = self.model.factors.sample(trained + 2 * held, self.seed + 2**32, one_chain=True)
            return np.split(rows, [trained, trained + held])[place]
        return self.model.sample(held if place else trained, self.seed + ((place + 1) << 32))

    def _masked(self, rows: Array, ids: Array) -> Array:
        if self.partition is None:
            evidence = hide_cells(rows, ids, self.ratios, self.seed)
        else:
            evidence = rows.copy()
            evidence[:, self.partition] = evidence[:, self.summed] = UNKNOWN
        return mark_summed(evidence, self.summed)

    def _partition(self) -> list[int] | None:
        if self.settings.query_variables is None:
            return None
        if self.settings.query_ratio is not None:
            raise InputError("expected data.query_ratio or data.query_variables, found both")
        with located("data.query_variables"):
            return find_variables(self.settings.query_variables, self.model.variables)


def ratio_range(ratio: float | list[float] | None) -> tuple[float, float]:
    if ratio is None:
        return EVERY_RATIO
    ends = ratio if isinstance(ratio, list) else [ratio, ratio]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"data.query_ratio: expected one ratio or [low, high], found {ratio}")
    return float(ends[0]), float(ends[1])


class ShuffledBatches:
    """An order fixed by the seed and the epoch. Ranks get equal batches, repeating ids if need be."""

    def __init__(self, data: QueryData) -> None:
        self.data, self.epoch = data, 0
        self.sampler = self  # Lightning announces each epoch to a loader's sampler

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-self.data.query_count // (self.data.batch_size * self.data.shard[1]))

    def __iter__(self) -> Iterator[TrainingBatch]:
        (rank, ranks), count = self.data.shard, self.data.query_count
        order = np.random.default_rng([self.data.seed, self.epoch]).permutation(count)
        ours = np.resize(order, -(-count // ranks) * ranks)[rank::ranks].copy()
        # A generator, since Lightning makes the first iterator before it announces the epoch.
        yield from map(self.data.training_batch, np.array_split(ours, len(self)))


class HeldOutBatches:
    """Whole batches dealt to the ranks, padded with empty ones so that no row counts twice."""

    def __init__(self, data: QueryData, split: str) -> None:
        self.model, (rank, ranks), size = data.model, data.shard, data.batch_size
        evidence = data.held_out(split)
        rounds = max(1, -(-len(evidence) // (size * ranks)))
        starts = range(rank * size, rounds * ranks * size, ranks * size)
        self.parts = [evidence[start : start + size] for start in starts]

    @cached_property
    def references(self) -> list[Array]:
        return [run_method("auto", self.model, part, Options()).log_score for part in self.parts]

    def __len__(self) -> int:
        return len(self.parts)

    def __iter__(self) -> Iterator[HeldOutBatch]:
        for part, reference in zip(self.parts, self.references, strict=True):
            yield HeldOutBatch(torch.tensor(part), torch.tensor(reference))

"""Queries for training and evaluation: the user's rows or the model's, under sampled masks."""

import hashlib
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from anympe_lightning.config.classes import NOT_STORED, require_stored
from anympe_lightning.config.fields import SettingError, changed, plain, storable
from anympe_lightning.config.settings import DataSettings
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike
from anympe_lightning.core.frames import frame_queries
from anympe_lightning.core.queries import UNKNOWN, as_rows, hide_cells, mark_summed
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.query_files import query_batches
from anympe_lightning.formats.tables.summed import Names, find_variables, summed_columns
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers.settings import queries_a_batch
from anympe_lightning.students.checkpoint import read_checkpoint
from anympe_lightning.students.devices import rows_that_fit
from anympe_lightning.training.keywords import keywords_taken, require_model
from anympe_lightning.training.loaders import (
    DealtBatches,
    HeldOutBatches,
    Shard,
    TrainingBatch,
    loader,
)
from anympe_lightning.training.packing import pack, packed_width, unpack

Rows: TypeAlias = PathLike | pd.DataFrame | npt.ArrayLike

EVERY_RATIO = (0.05, 1.0)
SAMPLES = 16384
AUTOREGRESSIVE_SAMPLES = 49152  # a beam's labels are cheap, and its student needs many
CHUNK, SHARED_BATCH = 4096, 512
_DATASET_SPLITS = {"train": "train", "validation": "valid", "test": "test", "predict": "test"}


def global_seed() -> int:
    """The seed given to Lightning's `seed_everything`, or 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


class QueryDataModule(LightningDataModule):
    """Makes queries by hiding cells of rows. A query's mask depends only on its id and the seed.

    Rows are a file, a dataset's name, a frame of labels, or [rows, variables] state indices.
    The defaults are those of `configs/guide.yaml`.

    Args:
        model: the model whose variables the rows hold.
        train: rows to train on; by default, samples of the model.
        validation: rows, or queries, which are used as they are; by default, samples.
        test: likewise.
        predict: the queries for `trainer.predict`. Of R processes, the one of rank r answers the
            batches r, r + R, r + 2R, ...
        query_ratio: the share of unknown cells: one ratio, `[low, high]`, or by default 0.05 to 1.
        query_variables: the names of the unknown variables, in place of a ratio.
        samples: how many rows to sample: by default 16384, or 49152 for an autoregressive model.
            Fewer `train` rows repeat under new masks, up to this.
        held_out_samples: how many to sample for validation, and for testing.
        one_chain: sample a Markov network from a single Gibbs chain.
        batch_size: for each process. By default they share 512, or what fits their GPUs.
        predict_batch_size: by default up to 1024.
        id_columns: columns of the rows to leave out.
        sum_out: for marginal MAP, the variables to sum out where they are unknown,
        map_variables: or those not to.
        seed: for the samples, masks and order; by default `seed_everything`'s, or 0.

    Example:
        >>> from anympe_lightning import learn
        >>> model = learn("clt", [[0, 0, 0, 0], [1, 1, 1, 1]] * 20)
        >>> data = QueryDataModule(model, query_ratio=0.5, samples=64, batch_size=3)
        >>> ids, evidence = next(iter(data.train_dataloader()))
        >>> (evidence == -1).sum(1)
        tensor([2, 2, 2])
    """

    def __init__(
        self,
        model: Model,
        train: Rows | None = None,
        *,
        validation: Rows | None = None,
        test: Rows | None = None,
        predict: Rows | None = None,
        query_ratio: float | Sequence[float] | None = None,
        query_variables: Sequence[str] | None = None,
        samples: int | None = DataSettings.samples,
        held_out_samples: int | None = DataSettings.held_out_samples,
        one_chain: bool = DataSettings.one_chain,
        batch_size: int | None = DataSettings.batch_size,
        predict_batch_size: int | None = None,
        id_columns: Sequence[str] = (),
        sum_out: Names = None,
        map_variables: Names = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self.seed = seed = global_seed() if seed is None else plain(seed)
        self.model = require_model(model)
        self.sources = {"train": train, "validation": validation, "test": test, "predict": predict}
        files = {
            k: v if isinstance(v, str | os.PathLike) else None for k, v in self.sources.items()
        }
        given = {**locals(), **files}
        self.settings = changed(DataSettings(), {k: given[k] for k in asdict(DataSettings())})
        self.settings.samples = self.samples = self.settings.samples or (
            AUTOREGRESSIVE_SAMPLES if model.autoregressive else SAMPLES
        )
        self.batch_size = batch_size or SHARED_BATCH  # where Lightning's tuner looks for it
        if predict_batch_size is not None and predict_batch_size < 1:
            raise SettingError("predict_batch_size", "expected a number from 1 up")
        self.predict_batch_size = predict_batch_size or queries_a_batch(len(model.variables))
        self.summed = summed_columns(model.variables, sum_out, map_variables)
        self._marginal_map = {  # as names, so that a checkpoint needs no .query file
            key: self._names(given[key]) for key in ("sum_out", "map_variables")
        }
        more: dict[str, Any] = {
            k: files[k] or (v if v is None else NOT_STORED) for k, v in self.sources.items()
        }
        more.update(predict_batch_size=predict_batch_size)
        self.save_hyperparameters("seed")  # and the rest as plain values, with no rows:
        self.hparams.update(storable({**asdict(self.settings), **more, **self._marginal_map}))
        self.ratios = ratio_range(self.settings.query_ratio)
        self.partition = self._partition()
        self._held_out: dict[tuple[str, int, int], HeldOutBatches] = {}
        if one_chain and not model.factors:
            warnings.warn(f"data.one_chain has no effect on a {model.kind}", stacklevel=2)

    @property
    def hparams_initial(self) -> Any:
        """For the loggers. The prefix keeps this seed apart from the module's."""
        return {f"data/{name}": value for name, value in self.hparams.items()}

    def config(self) -> dict[str, Any]:
        """The settings, in the layout of a config file. Rows that are not in a file are left out."""
        data = {**asdict(self.settings), "batch_size": self._chosen_batch_size}
        return {"data": data, **self._marginal_map}

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: PathLike, **keywords: Any) -> Self:  # type: ignore[override]
        """The data that a checkpoint was trained on. Pass again any rows that were not a file."""
        stored = read_checkpoint(checkpoint_path, keywords.pop("model", None))
        saved = stored.content.get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {})
        earlier = {**data_keywords(stored.config), **keywords_taken(cls, saved)}
        return cls(stored.model, **require_stored({**earlier, **keywords}, cls.__name__))

    def train_dataloader(self) -> DataLoader:
        """Batches of `ids` [rows] and `evidence` [rows, variables], with -1 for unknown."""
        if self.summed.any() and not self.model.circuit:
            kind = self.model.kind
            raise InputError(f"training for marginal MAP needs a circuit, and this is a {kind}")
        ids, size = range(self.query_count), self._rows_a_batch()
        done = partial(self._rows_done, size)
        return loader(
            ids, self._shard, self.seed, done, batch_size=size, collate_fn=self.training_batch
        )

    def val_dataloader(self) -> DataLoader:
        """Batches of `evidence`, and the `reference` scores and `reference_states` of `auto`."""
        return self._held_out_loader("validation")

    def test_dataloader(self) -> DataLoader:
        return self._held_out_loader("test")

    def predict_dataloader(self) -> DealtBatches:
        """Arrays of [rows, variables] states, read from a file only as they are needed."""
        if self.sources["predict"] is None:
            raise InputError("expected queries to answer: QueryDataModule(model, predict=...)")
        mark = partial(mark_summed, summed=self.summed)
        return DealtBatches(
            lambda: map(mark, self._chunks("predict", self.predict_batch_size)),
            self._shard,
            len(self.model.variables),
        )

    @cached_property
    def packed_rows(self) -> torch.Tensor:
        """The training rows. Cells are stored plus one, so that unknown is 0."""
        variables = self.model.variables
        largest = int(variables.sizes.max())
        packed = bytearray()  # grows in place, where a list of parts would need twice the memory
        for chunk in self._chunks("train"):
            packed += pack(torch.from_numpy(chunk.clip(UNKNOWN) + 1), largest).numpy().tobytes()
        if not packed:
            raise InputError(
                f"{self.settings.train or 'train'}: expected rows to train on, found none"
            )
        width = packed_width(len(variables), largest)
        return torch.frombuffer(packed, dtype=torch.uint8).view(-1, width)

    @property
    def query_count(self) -> int:
        """A short file is used several times over, each time under other masks."""
        rows = len(self.packed_rows)
        return rows * max(1, self.samples // rows)

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever an id would stand for another query."""
        recipe = self.seed, self.ratios, self.partition, self.query_count, self.summed.tolist()
        digest = hashlib.sha256(repr(recipe).encode())
        digest.update(self.packed_rows.numpy().data)
        return digest.hexdigest()

    def training_batch(self, ids: npt.ArrayLike) -> TrainingBatch:
        ids = np.asarray(ids)
        packed = self.packed_rows[ids % len(self.packed_rows)]
        rows = (unpack(packed, len(self.model.variables)) - 1).short().numpy()
        return TrainingBatch(torch.from_numpy(ids), torch.from_numpy(self._masked(rows, ids)))

    def held_out(self, split: str) -> Array:
        """Rows that already have unknown cells are a query set, and are taken as they are."""
        rows = np.concatenate(list(self._chunks(split)))
        if (rows == UNKNOWN).any():
            return mark_summed(rows, self.summed)
        return self._masked(rows, np.arange(len(rows)) + 2**40 * (1 + (split == "test")))

    def _rows_done(self, size: int) -> int:
        """In this epoch, before it was interrupted."""
        loop = getattr(self.trainer, "fit_loop", None)
        return size * loop.epoch_loop.batch_progress.current.completed if loop else 0

    def _held_out_loader(self, split: str) -> DataLoader:
        key = split, self._rows_a_batch(), self._shard.ranks
        if key not in self._held_out:  # the references are costly, and serve every fit
            self._held_out[key] = HeldOutBatches(self.model, self.held_out(split), *key[1:])
        return loader(self._held_out[key], self._shard, batch_size=None)

    @property
    def _shard(self) -> Shard:
        return Shard(self.trainer.global_rank, self.trainer.world_size) if self.trainer else Shard()

    @property
    def _chosen_batch_size(self) -> int | None:
        """By the user, or by Lightning's tuner."""
        is_chosen = self.settings.batch_size or self.batch_size != SHARED_BATCH
        return plain(self.batch_size) if is_chosen else None

    def _rows_a_batch(self) -> int:
        """Sharing a batch keeps the optimiser's steps the same on any number of devices."""
        if self._chosen_batch_size or self.trainer is None:
            return self.batch_size or SHARED_BATCH
        module: Any = self.trainer.lightning_module
        share = -(-SHARED_BATCH // self.trainer.world_size)
        if module.device.type != "cuda":
            return share
        fitting = torch.tensor(rows_that_fit(module.student, share), device=module.device)
        return int(self.trainer.strategy.all_gather(fitting).min())

    def _chunks(self, split: str, size: int = CHUNK) -> Iterator[Array]:
        source: Any = self.sources[split]
        variables = self.model.variables
        if isinstance(source, str | os.PathLike) and source:
            path = resolve_rows(source, _DATASET_SPLITS[split])
            batches = query_batches(path, variables, size, self.settings.id_columns)
            return (queries.evidence for queries in batches)
        with located(split):
            if isinstance(source, pd.DataFrame):
                rows = frame_queries(source, variables, self.settings.id_columns).evidence
            elif source is None or isinstance(source, str):
                rows = self._sampled(split)
            else:
                rows = as_rows(source, variables)
        return (rows[start : start + size] for start in range(0, max(len(rows), 1), size))

    def _sampled(self, split: str) -> Array:
        trained, held = self.samples, self.settings.held_out_samples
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

    def _names(self, names: Names) -> list[str] | None:
        variables = self.model.variables
        return (
            None
            if names is None
            else [variables.names[v] for v in find_variables(names, variables)]
        )


def data_keywords(config: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `QueryDataModule`, from settings in the layout of a config."""
    keywords = {"seed": None, **config.get("data", {})}
    if keywords["seed"] is None:
        keywords["seed"] = config["seed"]
    return {**keywords, **{key: config.get(key) for key in ("sum_out", "map_variables")}}


def ratio_range(ratio: float | list[float] | None) -> tuple[float, float]:
    if ratio is None:
        return EVERY_RATIO
    ends = ratio if isinstance(ratio, list) else [ratio, ratio]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"data.query_ratio: expected one ratio or [low, high], found {ratio}")
    return float(ends[0]), float(ends[1])

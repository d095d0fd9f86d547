"""Deal a job's batches out to the ranks, and keep each on disk once it is answered."""

import os
import signal
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.queries import Queries
from anympe_lightning.runs.job import AnswerJob
from anympe_lightning.runtime.parallel import in_background
from anympe_lightning.solvers.asking import ask
from anympe_lightning.solvers.dispatch import TAKE_A_START
from anympe_lightning.solvers.options import Options, start_for


def overlaps(module: LightningModule) -> bool:
    """On a GPU, one batch's search on the CPU runs beside the next batch's student."""
    return module.device.type == "cuda"


class AnswerWriter(Callback):
    def __init__(self, job: AnswerJob) -> None:
        self.job = job
        self._indices: list[int] | None = None
        self._search: tuple[str, Options] | None = None  # what is left after `predict_step`
        self._waiting: list[tuple[int, Callable[[], Answers]]] = []

    def unfinished_batches(self, trainer: Trainer) -> "_Batches":
        return _Batches(self, trainer)

    def indices(self, trainer: Trainer) -> list[int]:
        """This rank's share of what is left, which the ranks must agree on before any starts."""
        if self._indices is None:
            unfinished = trainer.strategy.broadcast(self.job.unfinished())
            self._indices = unfinished[trainer.global_rank :: trainer.world_size]
        return self._indices

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._launcher = os.getppid()

    def on_predict_start(self, trainer: Trainer, pl_module: Any) -> None:
        method, options = pl_module.method or "auto", pl_module.options
        start = start_for(method, pl_module.model, options)
        if overlaps(pl_module) and isinstance(start, str) and method in TAKE_A_START:
            self._search = method, options
            pl_module.method, pl_module.options = (
                start,
                replace(options, start=None, top=None, confidence=False),
            )

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, *_: Any
    ) -> None:
        if self.indices(trainer):
            answers: Callable[[], Answers] = lambda: outputs  # noqa: E731
            if self._search:
                method, options = self._search
                started = replace(options, start=outputs.states)
                answers = in_background(
                    partial(ask, method, pl_module.model, batch.evidence, started, batch.weights)
                )
            self._waiting.append((self.indices(trainer)[batch_idx], answers))
        has_more = batch_idx + 1 < len(self.indices(trainer))
        self._keep(leave=1 if self._search and has_more else 0)
        if trainer.local_rank > 0 and os.getppid() != self._launcher:  # rank 0 was killed
            raise SystemExit(128 + signal.SIGTERM)

    def _keep(self, leave: int) -> None:
        while len(self._waiting) > leave:
            index, answers = self._waiting.pop(0)
            self.job.keep(index, answers())


class _Batches:
    """A rank with no batch gets an empty one, so that it meets the others."""

    def __init__(self, writer: AnswerWriter, trainer: Trainer) -> None:
        self._job, self._indices = writer.job, partial(writer.indices, trainer)

    def __len__(self) -> int:
        return max(1, len(self._indices()))

    def __iter__(self) -> Iterator[Queries]:
        if not self._indices():
            return iter([Queries(np.empty((0, len(self._job.variables)), np.int16), {})])
        return (queries for _, queries in self._job.batches(self._indices()))

"""Keep each predicted batch on disk, and join them in order when every rank is done."""

import os
import signal
from collections.abc import Callable
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from anympe_lightning.core.answers import Answers
from anympe_lightning.runs.job import AnswerJob


class AnswerWriter(Callback):
    def __init__(self, job: AnswerJob) -> None:
        self.job, self._launcher = job, os.getppid()
        self._waiting: list[tuple[int, Callable[[], Answers]]] = []

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        self._waiting.append(outputs)
        self._keep(leave=1 if getattr(pl_module, "overlaps", False) else 0)
        if trainer.local_rank > 0 and os.getppid() != self._launcher:  # rank 0 was killed
            raise SystemExit(128 + signal.SIGTERM)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._keep(leave=0)
        trainer.strategy.barrier()
        if trainer.is_global_zero:
            self.job.finish()

    def _keep(self, leave: int) -> None:
        while len(self._waiting) > leave:
            index, answers = self._waiting.pop(0)
            if index >= 0:
                self.job.keep(index, answers())

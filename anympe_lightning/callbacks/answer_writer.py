"""Keep each predicted batch on disk, and join them in order when every rank is done."""

import os
import signal
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from anympe_lightning.formats.job import AnswerJob


class AnswerWriter(Callback):
    def __init__(self, job: AnswerJob) -> None:
        self.job, self._launcher = job, os.getppid()

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        index, answers = outputs
        if index >= 0:
            self.job.keep(index, answers)
        # Lightning catches SIGTERM but acts on it only while fitting.
        orphaned = trainer.local_rank > 0 and os.getppid() != self._launcher
        if trainer.received_sigterm or orphaned:
            raise SystemExit(128 + signal.SIGTERM)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.strategy.barrier()
        if trainer.is_global_zero:
            self.job.finish()

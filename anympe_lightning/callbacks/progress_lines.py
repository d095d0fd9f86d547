"""Progress for a log file, where a bar would be hundreds of lines."""

import sys
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar

from anympe_lightning.runtime.progress import Pace

EPOCHS_SHOWN = 5  # later ones are reported as the pace allows


class ProgressLines(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self._pace, self._epochs, self._enabled = Pace(30.0), 0, True

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def print(self, *args: Any, **kwargs: Any) -> None:
        if self._enabled:
            print(*args, **{"file": sys.stderr, "flush": True, **kwargs})

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if self._pace.due():
            self._report(trainer, f", batch {batch_idx + 1} of {self.total_train_batches}")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._epochs += 1
        if self._epochs <= EPOCHS_SHOWN or trainer.current_epoch + 1 == trainer.max_epochs:
            self._report(trainer, " done")

    def on_predict_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int, *_: Any
    ) -> None:
        if self._pace.due():
            self.print(f"answered batch {batch_idx + 1} of {trainer.num_predict_batches[0]}")

    def _report(self, trainer: Trainer, place: str) -> None:
        values = ", ".join(f"{name} {v:.4g}" for name, v in trainer.progress_bar_metrics.items())
        self.print(f"epoch {trainer.current_epoch}{place}: {values}")

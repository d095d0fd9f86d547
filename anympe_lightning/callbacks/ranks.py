"""Let the ranks wait for each other for as long as answering takes."""

from datetime import timedelta
from typing import Any

import torch.distributed as distributed
from lightning.pytorch import Callback, LightningModule, Trainer

PATIENCE = timedelta(days=365)


class PatientRanks(Callback):
    """The default group gives up after 30 minutes. This one still fails at once if a rank dies."""

    def __init__(self) -> None:
        self._group: Any = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if distributed.is_initialized() and trainer.world_size > 1:
            self._group = distributed.new_group(backend="gloo", timeout=PATIENCE)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._group = None

    def _meet(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._group:
            distributed.barrier(self._group)

    on_validation_epoch_end = on_test_epoch_end = on_predict_epoch_end = _meet

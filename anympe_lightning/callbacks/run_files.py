"""A run's config.yaml and last.ckpt, each replaced whole or not at all."""

import io
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from omegaconf import OmegaConf

from anympe_lightning.config.merging import VERSION
from anympe_lightning.core.files import writing


def last_checkpoint(run_dir: str | Path) -> Path:
    return Path(run_dir, "checkpoints", "last.ckpt")


class ConfigFile(Callback):
    def __init__(self, run_dir: Path, config: dict[str, Any]) -> None:
        self.run_dir, self.config = run_dir, config

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            with writing(self.run_dir / "config.yaml") as file:
                file.write(OmegaConf.to_yaml({"version": VERSION, **self.config}))


class LastCheckpoint(Checkpoint):
    """As a `Checkpoint` it runs after the module's own end-of-epoch work."""

    def __init__(self, run_dir: Path) -> None:
        self.path = last_checkpoint(run_dir)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            for draft in self.path.parent.glob(".*.draft"):  # left by a kill
                draft.unlink()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["callbacks"].pop("Timer", None)  # a resumed run gets max_time afresh


class WholeCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        content = io.BytesIO()  # torch.save would hide a full disk behind an error of its own
        torch.save(checkpoint, content)
        with writing(path, binary=True) as file:
            file.write(content.getbuffer())

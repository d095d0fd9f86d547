"""A run's config.yaml, metrics.csv and last.ckpt, each replaced whole or not at all."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities import rank_zero_only
from omegaconf import OmegaConf

from anympe_lightning.config import merging as configs
from anympe_lightning.core.files import reading, writing


def last_checkpoint(run_dir: str | Path) -> Path:
    return Path(run_dir, "checkpoints", "last.ckpt")


class RunFiles(Checkpoint):
    """As a `Checkpoint` it runs after the module's own end-of-epoch work."""

    def __init__(self, run_dir: Path, config: dict[str, Any]) -> None:
        self.run_dir, self.config = run_dir, config

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            for draft in last_checkpoint(self.run_dir).parent.glob(".*.draft"):  # left by a kill
                draft.unlink()
            with writing(self.run_dir / "config.yaml") as file:
                file.write(OmegaConf.to_yaml({"version": configs.VERSION, **self.config}))

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.save_checkpoint(last_checkpoint(self.run_dir), weights_only=False)


class WholeCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        content = io.BytesIO()  # torch.save would hide a full disk behind an error of its own
        torch.save(checkpoint, content)
        with writing(path, binary=True) as file:
            file.write(content.getbuffer())


class MetricsFile(Logger):
    """Unlike Lightning's CSVLogger, it keeps the rows of the run that it resumes."""

    def __init__(self, run_dir: Path, resumed: bool) -> None:
        self._path, self._resumed, self._saved = run_dir / "metrics.csv", resumed, True
        self._rows: list[Mapping[str, Any]] = []

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def save_dir(self) -> str:
        return str(self._path.parent)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """They are in config.yaml."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if self._resumed and not self._rows and self._path.exists():
            with reading(self._path) as file:
                earlier = csv.DictReader(file)
                self._rows = [row for row in earlier if int(row["step"]) < (step or 0)]
        self._rows.append({"step": step, **metrics})
        self._saved = False
        if not any("student_loss" in name for name in metrics):  # so, once or twice an epoch
            self.finalize("running")

    @rank_zero_only
    def finalize(self, status: str) -> None:
        if not self._saved and status != "failed":
            with writing(self._path) as file:
                names = dict.fromkeys(name for row in self._rows for name in row)
                writer = csv.DictWriter(file, list(names), lineterminator="\n")
                writer.writeheader()
                writer.writerows(self._rows)
            self._saved = True

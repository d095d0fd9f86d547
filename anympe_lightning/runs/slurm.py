"""Carry on after SLURM requeues a job. On SIGUSR1 Lightning saves a checkpoint and asks for that."""

import os
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import SLURMEnvironment

from anympe_lightning.callbacks.run_files import last_checkpoint
from anympe_lightning.core.files import writing

MARK, REQUEUED = "slurm_job.txt", "requeued"


class RequeuedTrainer(Trainer):
    """Its requeue checkpoint is `last.ckpt`, and it loads none that it was not given."""

    run_dir: str | None = None

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        # Lightning would take any hpc_ckpt_N.ckpt of its folder, and has no public way to decline.
        self._checkpoint_connector._user_managed = True

    def fit(self, *arguments: Any, **keywords: Any) -> None:
        self._checkpoint_connector._user_managed = not keywords.get("ckpt_path")
        super().fit(*arguments, **keywords)

    def save_checkpoint(self, filepath: Any, *arguments: Any, **keywords: Any) -> None:
        if not Path(filepath).name.startswith("hpc_ckpt_"):
            super().save_checkpoint(filepath, *arguments, **keywords)
        elif self.state.fn == "fit" and self.run_dir:
            super().save_checkpoint(last_checkpoint(self.run_dir), weights_only=False)
            _mark(self, self.run_dir, REQUEUED)


class JobMark(Callback):
    """Notes in the run's folder which job trains there."""

    def __init__(self, run_dir: Path) -> None:
        self.run_dir = run_dir

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _mark(trainer, self.run_dir)


def _mark(trainer: Trainer, run_dir: str | Path, *state: str) -> None:
    if trainer.is_global_zero and (job := SLURMEnvironment.job_id()):
        with writing(Path(run_dir, MARK)) as file:
            print(job, *state, file=file)


def requeued_checkpoint(run_dir: str) -> str | None:
    """Where this same job left off, if it has been here before."""
    if not (Path(run_dir, MARK).exists() and last_checkpoint(run_dir).exists()):
        return None
    mark = Path(run_dir, MARK).read_text().split()
    has_restarted = os.environ.get("SLURM_RESTART_COUNT", "0") != "0"
    is_ours = mark[:1] == [str(SLURMEnvironment.job_id())]
    is_due = has_restarted or REQUEUED in mark
    return str(last_checkpoint(run_dir)) if is_ours and is_due else None

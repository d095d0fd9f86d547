"""What GUIDE and SSMP share: the student, its optimiser, evaluation and prediction."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.runs.config import RunConfig
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import in_background
from anympe_lightning.solvers.dispatch import TAKE_A_START, run_method
from anympe_lightning.solvers.options import Options, start_for
from anympe_lightning.students.checkpoint import KEY, checkpoint_entry
from anympe_lightning.students.student import Student
from anympe_lightning.training.data import HeldOutBatch
from anympe_lightning.training.metrics import FiniteMean, MeanGap, MeanLogScore

RATIO_BANDS = 4


class StudentModule(LightningModule):
    """Validates, tests and predicts with a student; subclasses add a `training_step`."""

    def __init__(
        self, model: Model, student: Student, config: RunConfig, data_fingerprint: str = ""
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.model, self.student, self.config = model, student, config
        self.data_fingerprint = data_fingerprint
        self.epoch_loss, self.log_score, self.gap = FiniteMean(), MeanLogScore(), MeanGap()
        self.answered = FiniteMean()
        self.band_scores = nn.ModuleList(MeanLogScore() for _ in range(RATIO_BANDS))

    def options(self) -> Options:
        config = self.config
        return Options(
            seed=config.seed,
            time_limit=config.time_limit,
            start=None if self.trainer.state.fn == "fit" else config.start,
            memory_budget_mb=config.memory_budget_mb,
            enumeration_limit=config.enumeration_limit,
            student=self.student,
            itself=config.itself,
            per_query=config.itself_per_query,
        )

    def configure_optimizers(self) -> Any:
        settings = self.config.training
        optimizer = torch.optim.AdamW(
            self.student.layers.parameters(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimizer, factor=settings.plateau_factor, patience=settings.plateau_patience
        )
        return [optimizer], [plateau]

    def descend(self, loss: Tensor) -> None:
        optimizer: Any = self.optimizers()
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()
        torch.clear_autocast_cache()  # or mixed precision would go on using the old weights
        self.epoch_loss.update(loss.detach())

    def on_train_epoch_start(self) -> None:
        # Dropout depends on the epoch alone, so a resumed run repeats an unbroken one.
        sequence = np.random.SeedSequence([self.config.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))

    def on_train_batch_end(self, *_: Any) -> None:
        if (self.global_step - 1) % 16 == 0:  # rarely, since reading a result waits for the GPU
            self._require_finite()

    def on_train_epoch_end(self) -> None:
        self._require_finite()
        loss = self.epoch_loss.compute()  # the same on every rank
        self.epoch_loss.reset()
        plateau: Any = self.lr_schedulers()
        plateau.step(loss)
        self.log("train/epoch_loss", loss, sync_dist=True)
        self.log("train/learning_rate", plateau.get_last_lr()[0], sync_dist=True)

    def _require_finite(self) -> None:
        if not torch.stack([p.isfinite().all() for p in self.student.layers.parameters()]).all():
            raise InputError(
                f"the loss became NaN or infinite in epoch {self.current_epoch}; earlier "
                "checkpoints are intact. Lower training.learning_rate"
            )

    def validation_step(self, batch: HeldOutBatch) -> dict[str, Answers]:
        fitting = self.trainer.state.fn == "fit"
        return self._evaluate(batch, (None if fitting else self.config.method) or "single_pass")

    def test_step(self, batch: HeldOutBatch) -> dict[str, Answers]:
        return self._evaluate(batch, self.config.method or "itself")

    def predict_step(self, batch: tuple[int, Array]) -> tuple[int, Callable[[], Answers]]:
        """The batch's index, and a call that gives its answers once they are ready."""
        (index, evidence), method, options = batch, self.config.method or "auto", self.options()
        start = start_for(method, self.model, options)
        if not (self.overlaps and isinstance(start, str) and method in TAKE_A_START):
            answers = run_method(method, self.model, evidence, options)
            return index, lambda: answers
        rows = run_method(start, self.model, evidence, replace(options, start=None)).states
        return index, in_background(
            partial(run_method, method, self.model, evidence, replace(options, start=rows))
        )

    @property
    def overlaps(self) -> bool:
        """On a GPU, one batch's search on the CPU runs beside the next batch's network."""
        return self.device.type == "cuda"

    def _evaluate(self, batch: HeldOutBatch, method: str) -> dict[str, Answers]:
        answers = run_method(method, self.model, batch.evidence.cpu().numpy(), self.options())
        found = torch.tensor(answers.log_score, device=self.device)
        self.log_score.update(found)
        self.gap.update(found, batch.reference)
        self.answered.update(found.isfinite().double())
        bands = ((batch.evidence == UNKNOWN).float().mean(1) * RATIO_BANDS).ceil() - 1
        for band, metric in enumerate(self.band_scores.children()):
            assert isinstance(metric, MeanLogScore)
            metric.update(found[bands.clamp(min=0) == band])
        return {"answers": answers}

    def on_validation_epoch_end(self) -> None:
        self._report("val")

    def on_test_epoch_end(self) -> None:
        self._report("test")

    def _report(self, stage: str) -> None:
        metrics: dict[str, Any] = {
            "log_score": self.log_score,
            "gap": self.gap,
            "answered": self.answered,
        }
        for band, metric in enumerate(self.band_scores):
            metrics[f"log_score_ratio_to_{(band + 1) / RATIO_BANDS:.2f}"] = metric
        for name, metric in metrics.items():
            value = metric.compute()
            metric.reset()
            if "ratio" not in name or not value.isnan():
                # Already the same on every rank; the mean only keeps Lightning from warning.
                shown = name in ("log_score", "gap")
                self.log(f"{stage}/{name}", value, prog_bar=shown, sync_dist=True)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Settings changed for a resumed run win over the stored optimiser's."""
        settings, before = self.config.training, checkpoint[KEY]["config"]["training"]
        for optimizer in checkpoint["optimizer_states"]:
            for group in optimizer["param_groups"]:
                group["weight_decay"] = settings.weight_decay
                if settings.learning_rate != before["learning_rate"]:  # else keep the decayed one
                    group["lr"] = settings.learning_rate
        for plateau in checkpoint["lr_schedulers"]:
            plateau.update(factor=settings.plateau_factor, patience=settings.plateau_patience)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(checkpoint_entry(self.model, asdict(self.config), self.data_fingerprint))
        checkpoint["callbacks"].pop("Timer", None)  # a resumed run gets max_time afresh

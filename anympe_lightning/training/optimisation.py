"""Several optimiser steps on each batch, under Lightning's automatic optimisation."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from anympe_lightning.config.classes import construct
from anympe_lightning.config.settings import TrainingSettings
from anympe_lightning.core.errors import InputError
from anympe_lightning.training.metrics import FiniteMean

MakeOptimizer: TypeAlias = Callable[[Iterable[Tensor]], Optimizer]
MakeScheduler: TypeAlias = Callable[[Optimizer], Any]

FINITE_CHECK_EVERY = 16  # batches; rarely, since reading a result waits for the GPU


class LessonModule(LightningModule):
    """Makes a lesson of each batch once, which is costly, and then steps on it several times."""

    usual_steps = 2

    def __init__(
        self,
        settings: TrainingSettings,
        seed: int,
        optimizer: MakeOptimizer | None,
        lr_scheduler: MakeScheduler | None,
    ) -> None:
        super().__init__()
        self.settings, self._seed = settings, seed
        self.learning_rate = settings.learning_rate  # where Lightning's tuner looks for it
        self._make_optimizer, self._make_scheduler = optimizer, lr_scheduler
        self.epoch_loss = FiniteMean()
        self._lessons: dict[int, Any] = {}  # by batch; several while gradients accumulate
        self._repeated: int | None = None

    def lesson(self, batch: Any) -> Any:
        """All the work on a batch that the student's weights may change under."""
        raise NotImplementedError

    def mean_loss(self, lesson: Any) -> Tensor:
        raise NotImplementedError

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        if batch_idx not in self._lessons:
            self._lessons[batch_idx] = self.lesson(batch)
        loss = self.mean_loss(
            self._lessons[batch_idx if self._repeated is None else self._repeated]
        )
        self.epoch_loss.update(loss.detach())
        self.log("train/student_loss", loss, prog_bar=True)
        return loss

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None
    ) -> None:
        optimizer.step(closure=optimizer_closure)
        counter = self.trainer.fit_loop.epoch_loop.automatic_optimization.optim_progress
        for _ in range((self.settings.student_steps or self.usual_steps) - 1):
            counter.optimizer.step.increment_ready()  # so that `global_step` counts every step
            optimizer.zero_grad()
            for earlier in sorted(self._lessons.keys() - {batch_idx}):
                self._repeated = earlier
                optimizer_closure()
            self._repeated = None
            optimizer.step(closure=optimizer_closure)
            counter.optimizer.step.increment_completed()
        self._lessons.clear()

    @property
    def has_own_rate(self) -> bool:
        """Whether the user's `optimizer` decides the rate; a class or a `partial` may leave it."""
        make = self._make_optimizer
        return not isinstance(make, type | partial | None) or "lr" in getattr(make, "keywords", ())

    def configure_optimizers(self) -> Any:
        settings = self.settings
        make: Callable[..., Optimizer] | None = self._make_optimizer
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        if make is None:
            fused = not self.trainer.gradient_clip_val  # mixed precision cannot clip a fused one
            make = partial(torch.optim.AdamW, weight_decay=settings.weight_decay, fused=fused)
        if not self.has_own_rate:
            make = partial(make, lr=self.learning_rate)
        optimizer = construct(make, weights)
        plateau = partial(
            ReduceLROnPlateau, factor=settings.plateau_factor, patience=settings.plateau_patience
        )
        scheduler = construct(self._make_scheduler or plateau, optimizer)
        monitor = getattr(scheduler, "monitor", "train/epoch_loss")
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "monitor": monitor},
        }

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Lightning would step a plateau scheduler after the checkpoint, and a resume would differ."""
        if not any(config.scheduler is scheduler for config in self._epoch_plateaus()):
            super().lr_scheduler_step(scheduler, metric)

    def _epoch_plateaus(self) -> list[Any]:
        configs = self.trainer.lr_scheduler_configs
        return [
            c for c in configs if c.reduce_on_plateau and (c.interval, c.frequency) == ("epoch", 1)
        ]

    def on_train_epoch_start(self) -> None:
        self._lessons, self._repeated = {}, None
        self.epoch_loss.reset()
        # Dropout depends on the epoch alone, so a resumed run repeats an unbroken one.
        sequence = np.random.SeedSequence([self._seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx % FINITE_CHECK_EVERY == 0:
            self.require_finite()

    def on_train_epoch_end(self) -> None:
        self.require_finite()
        loss = self.epoch_loss.compute()
        self.log("train/epoch_loss", loss, sync_dist=True)
        metrics = self.trainer.callback_metrics
        metrics["train/epoch_loss"] = loss  # a barebones Trainer drops what is logged
        for config in self._epoch_plateaus():
            if config.monitor in metrics and not loss.isnan():  # a resume may find no batch left
                config.scheduler.step(metrics[config.monitor])
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        self.log("train/learning_rate", rate, sync_dist=True)

    def require_finite(self) -> None:
        if not torch.stack([weight.isfinite().all() for weight in self.parameters()]).all():
            raise InputError(
                f"the loss became NaN or infinite in epoch {self.current_epoch}; earlier "
                "checkpoints are intact. Lower training.learning_rate"
            )

    def renew_stored_optimiser(self, checkpoint: dict[str, Any], stored_rate: float) -> None:
        """Settings that were changed for a resumed run win over the stored optimiser's."""
        settings, rate = self.settings, self.learning_rate
        new_rate = rate != stored_rate and not self.has_own_rate  # else keep the decayed one
        for optimizer in checkpoint.get("optimizer_states", ()):
            for group in optimizer["param_groups"]:
                if self._make_optimizer is None:
                    fused = not self.trainer.gradient_clip_val
                    group.update(weight_decay=settings.weight_decay, fused=fused)
                if new_rate:
                    group.update(lr=rate, initial_lr=rate)
        for scheduler in checkpoint.get("lr_schedulers", ()):
            if self._make_scheduler is None:
                scheduler.update(factor=settings.plateau_factor, patience=settings.plateau_patience)
            if new_rate and "base_lrs" in scheduler:
                scheduler["base_lrs"] = [rate] * len(scheduler["base_lrs"])

"""Fit a MADE by maximum likelihood, stopping early on held-out rows."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import EarlyStopping
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

from anympe_lightning.config.merging import Layer, Merged
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.autoregressive.made import HIDDEN, Made, MadeNetwork
from anympe_lightning.runs.config import RunConfig
from anympe_lightning.runs.trainer import build_trainer
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.students.encoding import Encoding

BATCH, LEARNING_RATE, WEIGHT_DECAY, PATIENCE = 128, 1e-3, 0.1, 4
EPOCH_ROWS = 32_768  # so that a long file is validated often enough


class MadeLearner(LightningModule):
    def __init__(self, network: MadeNetwork) -> None:
        super().__init__()
        self.network, self.encoding = network, Encoding(network.variables)
        self.best = -np.inf, copy.deepcopy(network.state_dict())

    def _likelihood(self, rows: Tensor) -> Tensor:
        return self.network.relaxed_score(self.encoding.indicators(rows)).mean()

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return -self._likelihood(batch[0])

    def on_train_batch_end(self, *_: Any) -> None:
        self.network.apply_masks()

    def validation_step(self, rows: Tensor) -> None:
        self.log("val/log_likelihood", self._likelihood(rows), prog_bar=True, batch_size=len(rows))

    def on_validation_end(self) -> None:
        likelihood = float(self.trainer.callback_metrics["val/log_likelihood"])
        if likelihood > self.best[0]:
            self.best = likelihood, copy.deepcopy(self.network.state_dict())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Direct weights start at zero and must grow to several units, so they take larger steps.
        direct = {"params": [self.network.direct], "lr": 10 * LEARNING_RATE}
        groups: list[dict[str, Any]] = [{"params": self.network.layers.parameters()}, direct]
        return torch.optim.AdamW(groups, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)


def learn_made(
    rows: Array,
    variables: Variables,
    validation: Array | None = None,
    hidden: Sequence[int] = HIDDEN,
    max_epochs: int = 200,
    seed: int = 0,
    show_progress: bool = True,
) -> Made:
    """Without `validation`, a tenth of the rows is held out. The best epoch's weights are kept."""
    if validation is None:
        if len(rows) < 2:
            raise InputError("expected at least two rows to learn a MADE from")
        shuffled = np.random.default_rng(seed).permutation(rows)
        validation, rows = np.split(shuffled, [min(max(1, len(rows) // 10), 4096)])
    torch.manual_seed(seed)
    learner, data = MadeLearner(MadeNetwork(variables, hidden)), TensorDataset(torch.tensor(rows))
    order = BatchSampler(RandomSampler(data, num_samples=min(len(rows), EPOCH_ROWS)), BATCH, False)
    settings = {"trainer": {"max_epochs": max_epochs, "enable_progress_bar": show_progress}}
    stop = EarlyStopping("val/log_likelihood", patience=PATIENCE, mode="max")
    held_out = DataLoader(torch.tensor(validation), 1024)  # type: ignore[arg-type,var-annotated]
    build_trainer(Merged(RunConfig, [Layer("learn", settings)]), [stop]).fit(
        learner, DataLoader(data, None, sampler=order), held_out
    )
    learner.network.load_state_dict(learner.best[1])
    return Made(learner.network.cpu())

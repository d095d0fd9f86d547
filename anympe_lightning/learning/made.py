"""Fit a MADE by maximum likelihood, stopping early on held-out rows."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import one_hot
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.autoregressive.made import HIDDEN, Made, MadeNetwork
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.progress import Progress

BATCH, LEARNING_RATE, WEIGHT_DECAY = 128, 1e-3, 0.1
PATIENCE = 4  # epochs without a better validation likelihood
EPOCH_ROWS = 32_768  # so that a long file is validated often enough
VALIDATION_BATCH = 1024


def learn_made(
    rows: Array,
    variables: Variables,
    validation: Array | None = None,
    hidden: Sequence[int] = HIDDEN,
    max_epochs: int = 200,
    seed: int = 0,
    show_progress: bool = False,
) -> Made:
    """Without `validation`, a tenth of the rows is held out. The best epoch's weights are kept."""
    if validation is None:
        if len(rows) < 2:
            raise InputError("expected at least two rows to learn a MADE from")
        shuffled = np.random.default_rng(seed).permutation(rows)
        validation, rows = np.split(shuffled, [min(max(1, len(rows) // 10), 4096)])
    # Every draw is made on the CPU, so its generator is the only one to put back.
    with (
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
        Progress("learning", max_epochs, show_progress) as progress,
    ):
        torch.default_generator.manual_seed(seed)
        network = MadeNetwork(variables, hidden).to("cuda" if torch.cuda.is_available() else "cpu")
        _fit(network, torch.tensor(rows), torch.tensor(validation), max_epochs, progress)
        return Made(network.cpu())


def _fit(
    network: MadeNetwork, rows: Tensor, validation: Tensor, max_epochs: int, progress: Progress
) -> None:
    variables, device = network.variables, network.direct.device
    owners, states = (torch.tensor(x, device=device) for x in (variables.owners, variables.states))

    def log_likelihoods(batch: Tensor) -> Tensor:
        indicators = one_hot(batch.to(device), owners, states)
        return network.relaxed_score(indicators.to(network.direct.dtype))

    # Direct weights start at zero and must grow to several units, so they take larger steps.
    direct = {"params": [network.direct], "lr": 10 * LEARNING_RATE}
    groups: list[dict[str, Any]] = [{"params": network.layers.parameters()}, direct]
    optimizer = torch.optim.AdamW(groups, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    best, best_epoch, best_weights = -np.inf, 0, copy.deepcopy(network.state_dict())
    for epoch in range(1, max_epochs + 1):
        for batch in rows[torch.randperm(len(rows))[:EPOCH_ROWS]].split(BATCH):
            optimizer.zero_grad()
            (-log_likelihoods(batch).mean()).backward()
            optimizer.step()
            network.apply_masks()
        with torch.no_grad():
            parts = [log_likelihoods(batch) for batch in validation.split(VALIDATION_BATCH)]
        likelihood = float(torch.cat(parts).mean())
        progress.update(epoch, f"epochs, validation log-likelihood {likelihood:.4f}")
        if likelihood > best:
            best, best_epoch, best_weights = likelihood, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= PATIENCE:
            break
    optimizer.zero_grad()
    network.load_state_dict(best_weights)

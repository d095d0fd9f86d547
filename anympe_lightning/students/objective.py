"""The self-supervised objective of a model, and of one batch of queries on it."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.base import Model, mean_coupling
from anympe_lightning.students.encoding import encoding_for
from anympe_lightning.students.graphs import Graphs


class Objective(nn.Module):
    """A model's relaxation, its encoding, and the scale that temperatures are measured in."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.relaxation = model.relaxation()
        self.encoding = encoding_for(model.variables)
        self.coupling = model.factors.coupling if model.factors else self._mean_coupling(model)
        self.graphs = Graphs()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.graphs = Graphs(self.graphs.enabled)  # the old ones read the old tensors
        return super()._apply(fn, recurse)

    def _mean_coupling(self, model: Model) -> float:
        """How far the other variables typically move one variable's log odds."""
        sizes, encoding = model.variables.sizes, self.encoding
        rows = np.random.default_rng(0).integers(sizes, size=(64, len(sizes)))
        # A trace of every state keeps the rows clear of a model's hard zeros.
        points = encoding.indicators(torch.from_numpy(rows)).clamp_(min=1e-3)
        return mean_coupling(self.relaxation.state_scores(points).numpy(), model.variables)


class QueryBatch:
    """Evidence [B, variables] on the objective's device. Every method holds the evidence fixed.

    Attributes:
        replies: [B, total states] each variable's best reply to the rest of its label, as
            probabilities. Only an autoregressive student's lessons have them.
    """

    replies: Tensor | None = None

    def __init__(self, objective: Objective, evidence: Tensor) -> None:
        self.relaxation, self.encoding = objective.relaxation, objective.encoding
        self.coupling, self.graphs = objective.coupling, objective.graphs
        self.evidence = evidence.long().contiguous()
        self.unknown = self.evidence == UNKNOWN
        self.indicators = self.encoding.indicators(self.evidence)
        self.free_states = self.unknown[:, self.encoding.owner].to(self.indicators.dtype)
        self.free_logits = self.unknown[:, self.encoding.logit_owner].to(self.indicators.dtype)

    def probabilities(self, logits: Tensor) -> Tensor:
        return torch.addcmul(self.indicators, self.free_states, self.encoding.probabilities(logits))

    def rows(self, logits: Tensor) -> Tensor:
        return self.completed(self.encoding.decode(logits))

    def completed(self, states: Tensor) -> Tensor:
        """The evidence, with its unknown cells taken from `states`."""
        return torch.where(self.unknown, states, self.evidence)

    def entropy(self, logits: Tensor) -> Tensor:
        return (self.encoding.entropy(logits) * self.unknown).sum(1)

    def loss(self, logits: Tensor, alpha: Tensor | float) -> Tensor:
        """The paper's loss for each query: minus the relaxed log score, plus alpha × entropy."""
        return alpha * self.entropy(logits) - self.relaxation(self.probabilities(logits))

    def loss_gradient(self, logits: Tensor, alpha: Tensor | float) -> Tensor:
        """The gradient of the summed `loss` in the logits, without autograd's overhead."""
        probabilities = self.probabilities(logits)
        slope = self.relaxation.value_and_gradient(probabilities)[1]
        ascent = self.encoding.logit_gradient(logits, probabilities, slope, -alpha)
        return ascent.mul_(self.free_logits).neg_()


class BestAnswers:
    """The best discrete answer seen for each query, updated in place."""

    def __init__(self, batch: QueryBatch, logits: Tensor) -> None:
        self._batch = batch
        self.rows = batch.rows(logits)
        self.log_score = batch.relaxation.quick_score(self.rows)
        self._previous = self.rows.clone()

    def offer(self, logits: Tensor) -> None:
        rows = self._batch.rows(logits)
        if rows.is_cpu:  # few rows change in a step, but picking them would make a GPU wait
            changed = (rows.numpy() != self._previous.numpy()).any(1).nonzero()[0]
            self._previous = rows
            if len(changed) == 0:
                return
            log_score = torch.full_like(self.log_score, -torch.inf)
            log_score[changed] = self._batch.relaxation.quick_score(rows[changed])
        else:
            log_score = self._batch.relaxation.quick_score(rows)
        self.keep_better(rows, log_score)

    def keep_better(self, rows: Tensor, log_score: Tensor) -> None:
        torch.where((log_score > self.log_score)[:, None], rows, self.rows, out=self.rows)
        torch.maximum(log_score, self.log_score, out=self.log_score)

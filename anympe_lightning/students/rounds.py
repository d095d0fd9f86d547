"""Rounds of local updates, which improve a batch's logits with no weights.

Temperatures are in mean couplings. The lower one is, the more firmly a variable keeps its state.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.models.factor.layered import FactorRelaxation
from anympe_lightning.students.graphs import tensors_of
from anympe_lightning.students.objective import QueryBatch

LOGIT_LIMIT = 6.0
# With more factors a variable than this, max-product oscillates, and mean field is close to exact.
DENSE = 64


class Rounds(ABC):
    """Holds [rows, logits] that start as a copy of those given. All state changes in place."""

    def __init__(self, batch: QueryBatch, logits: Tensor) -> None:
        self.batch, self.logits = batch, logits.clone()

    @abstractmethod
    def reply(self, logits: Tensor, temperature: Tensor | float) -> Tensor:
        """The logits that each variable would choose, were the others' these."""

    def step(self, temperature: Tensor | float) -> Tensor:
        """One round: the held logits move to their reply, and are returned."""
        return self.logits.copy_(self.reply(self.logits, temperature))

    def run(self, temperatures: Iterable[float]) -> Tensor:
        """The logits that a round at each of these temperatures leads to."""
        schedule, state = tuple(temperatures), tensors_of(self, self.batch)
        work = partial(self._run, schedule)
        with self.batch.graphs.replaying(work, state, len(schedule), (type(self), schedule)) as run:
            run()
        return self.logits

    def _run(self, temperatures: Iterable[float]) -> None:
        for temperature in temperatures:
            self.step(temperature)


class MeanField(Rounds):
    """For any model: towards the stationary points of the loss with an entropy bonus."""

    DAMPING = 0.5
    MOMENTUM = 0.5
    # Part of a variable's field is its own state echoed by its neighbours. Discounting that frees
    # weakly held variables, as Onsager's reaction term does.
    REACTION = 3.0

    def __init__(self, batch: QueryBatch, logits: Tensor) -> None:
        super().__init__(batch, logits)
        self.velocity = torch.zeros_like(logits)

    def reply(self, logits: Tensor, temperature: Tensor | float) -> Tensor:
        batch = self.batch
        probabilities = batch.probabilities(logits)
        scores = batch.relaxation.state_scores(probabilities).div_(temperature * batch.coupling)
        scores.sub_(probabilities, alpha=self.REACTION)
        return batch.encoding.to_logits(scores, LOGIT_LIMIT)

    def step(self, temperature: Tensor | float) -> Tensor:
        change = self.reply(self.logits, temperature).sub_(self.logits)
        self.velocity.mul_(self.MOMENTUM).add_(change, alpha=self.DAMPING)
        return self.logits.add_(self.velocity)


class MaxProduct(Rounds):
    """For networks: loopy max-product, in which a variable's logits add to its own field.

    That feedback grows as the temperature falls, and settles the loops that would oscillate.
    """

    DAMPING = 0.1
    FREEZING = 0.1  # the temperature at which a variable's logits weigh as much as its beliefs
    NUDGE = 1e-3  # in mean couplings; where answers tie, it has all variables choose the same one
    BELIEF_LIMIT = 2.0  # in mean couplings; it is what LOGIT_LIMIT stands for

    def __init__(self, batch: QueryBatch, logits: Tensor) -> None:
        super().__init__(batch, logits)
        assert isinstance(batch.relaxation, FactorRelaxation)
        self.network = batch.relaxation
        allowed, nudge = batch.indicators + batch.free_states, self.NUDGE * batch.coupling
        self.field, self.messages = self.network.start_messages(allowed, nudge)
        self.received = torch.zeros_like(self.field)
        self.logit_worth = self.BELIEF_LIMIT * batch.coupling / LOGIT_LIMIT

    def reply(self, logits: Tensor, temperature: Tensor | float) -> Tensor:
        encoding = self.batch.encoding
        weight = (self.FREEZING / temperature) ** 2 * self.logit_worth
        feedback = logits * self.batch.free_logits * weight
        field = self.field + encoding.per_state(feedback).T
        beliefs = field + self.received
        self.network.update_messages(beliefs, self.messages, self.DAMPING, self.received)
        beliefs = field.add_(self.received).div_(self.logit_worth).T
        return encoding.to_logits(beliefs.to(logits.dtype), LOGIT_LIMIT)

    def _run(self, temperatures: Iterable[float]) -> None:
        """Each row ends at its best round, since on loops the last need not be."""
        batch, best = self.batch, self.logits.clone()
        best_score = best.new_full((len(best),), -torch.inf, dtype=torch.float64)
        for temperature in temperatures:
            log_score = batch.relaxation.quick_score(batch.rows(self.step(temperature)))
            torch.where((log_score >= best_score)[:, None], self.logits, best, out=best)
            torch.maximum(log_score, best_score, out=best_score)
        self.logits.copy_(best)


def kind_of_rounds(name: str, model: Model) -> type[Rounds]:
    if name == "max_product" and not model.factors:
        raise InputError(f"max_product rounds need a network, and this model is a {model.kind}")
    if name == "auto" and model.factors:
        is_dense = len(model.factors.tables.scope_variable) > DENSE * len(model.variables)
        return MeanField if is_dense else MaxProduct
    return MaxProduct if name == "max_product" else MeanField

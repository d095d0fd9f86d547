"""ITSELF: improve a student's answers at prediction time, with no labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings
from anympe_lightning.runtime.parallel import stop_if_interrupted
from anympe_lightning.students.graphs import Step, tensors_of
from anympe_lightning.students.layers import gradients_allowed, tunable_copy
from anympe_lightning.students.objective import BestAnswers, QueryBatch
from anympe_lightning.students.perceptron import BatchNorm
from anympe_lightning.students.rounds import Rounds
from anympe_lightning.students.student import Features, Student

CHECK_EVERY = 10
COOLS_TO = {"best_reply": 0.1, "paper": 0.05}  # of the first temperature, by the last step
COLDEST = 1e-3  # a best reply needs some temperature
# Best replies start from the student's logits times this: the same answers, but open to change.
SOFTENING = 0.01

Watch = Callable[[BestAnswers], None]


def ready_adam(layers: nn.Module, learning_rate: float) -> torch.optim.Adam:
    """With its state made now and not in the first step, so that a graph can hold it."""
    weights = [weight for weight in layers.parameters() if weight.requires_grad]
    adam = torch.optim.Adam(weights, learning_rate, fused=True, capturable=weights[0].is_cuda)
    for weight in weights:
        adam.state[weight] = {
            "step": weight.new_zeros((), dtype=torch.float32),
            "exp_avg": torch.zeros_like(weight),
            "exp_avg_sq": torch.zeros_like(weight),
        }
    return adam


class Tuning(ABC):
    """A private copy of the student, tuned on one batch."""

    settings: ItselfSettings
    best: BestAnswers

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def mean_loss(self) -> Tensor: ...

    def stepping(self) -> AbstractContextManager[Step]:
        return nullcontext(self.step)

    def run(self, watch: Watch | None = None) -> BestAnswers:
        """Step until the loss settles; `watch` sees the best answers after each step."""
        previous = torch.inf
        with gradients_allowed(), self.stepping() as step:
            for done in range(1, self.settings.steps + 1):
                stop_if_interrupted()
                step()
                if watch:
                    watch(self.best)
                if done % CHECK_EVERY == 0 and done < self.settings.steps:
                    loss = float(self.mean_loss())
                    if abs(loss - previous) <= self.settings.tolerance * abs(loss):
                        break
                    previous = loss
        return self.best


class TunedNetwork(Tuning):
    """Descends a gradient in the student's logits. The paper's teacher is one of these."""

    def __init__(
        self, student: Student, batch: QueryBatch, features: Features, settings: ItselfSettings
    ) -> None:
        self.batch, self.settings = batch, settings
        with gradients_allowed():
            front, self.layers = tunable_copy(student.layers, student.top_weights(settings.layers))
            with torch.no_grad():
                self.inputs = front(features.inputs.clone()).detach()
                output = self.layers(self.inputs)
                self.logits = student.conclude(batch, features.prior + output)
                self.rounds: Rounds | None = None
                if settings.gradient == "best_reply":
                    self.logits = self.logits * SOFTENING
                    self.rounds = student.rounds(batch, self.logits)
                self.prior = self.logits - output  # so that tuning starts at the student's answer
            for part in self.layers.modules():
                if isinstance(part, BatchNorm):
                    part.train()
            self.optimizer = ready_adam(self.layers, settings.learning_rate)
            torch.clear_autocast_cache()  # it holds the weights as cast without gradients
            self.best = BestAnswers(batch, self.logits)
            self.bonus = self.logits.new_full((), settings.temperature * batch.coupling)
        self.fade = COOLS_TO[settings.gradient] ** (1 / max(settings.steps, 1))

    def step(self) -> None:
        output = self.layers(self.inputs)
        with torch.no_grad():
            torch.add(self.prior, output, out=self.logits)
            self.best.offer(self.logits)
            gradient = self.logit_gradient()
            self.bonus *= self.fade
        self.optimizer.zero_grad()
        output.backward(gradient.to(output.dtype))
        self.optimizer.step()
        torch.clear_autocast_cache()  # or mixed precision would go on using the old weights

    def logit_gradient(self) -> Tensor:
        """The paper's has a factor p(1 - p), which freezes a state that is confident but wrong.

        The cross-entropy to each variable's best reply to the others has no such factor.
        """
        batch, entropy_weight = self.batch, self.settings.alpha - self.bonus
        if self.rounds is None:
            return batch.loss_gradient(self.logits, entropy_weight)
        temperature = (-entropy_weight / batch.coupling).clamp_(min=COLDEST)
        reply = self.rounds.reply(self.logits, temperature)
        return batch.encoding.cross_entropy_gradient(self.logits, reply).mul_(batch.free_logits)

    def stepping(self) -> AbstractContextManager[Step]:
        state = [
            *tensors_of(self, self.batch, self.best, self.rounds),
            *self.layers.parameters(),
            *self.layers.buffers(),
            *(moment for own in self.optimizer.state.values() for moment in own.values()),
        ]
        settings = self.settings
        return self.batch.graphs.replaying(self.step, state, settings.steps, repr(settings))

    def mean_loss(self) -> Tensor:
        return self.batch.loss(self.logits, self.settings.alpha - self.bonus).mean()

    def run(self, watch: Watch | None = None) -> BestAnswers:
        super().run(watch)
        with gradients_allowed(), torch.no_grad():
            torch.add(self.prior, self.layers(self.inputs), out=self.logits)
            self.best.offer(self.logits)
        return self.best


@torch.no_grad()
def anneal_logits(rounds: Rounds, best: BestAnswers, settings: PerQuerySettings) -> BestAnswers:
    """Per-query ITSELF: each query's own logits go through rounds that cool."""
    cooling = settings.last_temperature / settings.first_temperature
    cooling **= 1 / max(settings.steps - 1, 1)
    temperature = rounds.logits.new_full((), settings.first_temperature)

    def cool() -> None:
        best.offer(rounds.step(temperature))
        temperature.mul_(cooling)

    state = [temperature, *tensors_of(rounds, rounds.batch, best)]
    constants = type(rounds), repr(settings)
    with rounds.batch.graphs.replaying(cool, state, settings.steps, constants) as step:
        for _ in range(settings.steps):
            stop_if_interrupted()
            step()
    return best

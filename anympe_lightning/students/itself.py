"""ITSELF: improve a student's answers at prediction time, with no labels."""

from collections.abc import Callable

import torch
from torch import Tensor

from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings
from anympe_lightning.students.devices import repeatable_step
from anympe_lightning.students.layers import gradients_allowed, tunable_copy
from anympe_lightning.students.objective import BestAnswers, MeanField, QueryBatch
from anympe_lightning.students.student import Features, Student

CHECK_EVERY = 10
BONUS_FADES_TO = 0.05  # of its first value, by the last step


class TunedNetwork:
    """A private copy of the student, tuned on one batch. GUIDE's teacher is one of these."""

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
                self.prior = self.logits - output  # so that tuning starts at the student's answer
            self.optimizer = torch.optim.Adam(
                [weight for weight in self.layers.parameters() if weight.requires_grad],
                settings.learning_rate,
                fused=True,
                capturable=self.inputs.is_cuda,
            )
            torch.clear_autocast_cache()  # it holds the weights as cast without gradients
            self.best = BestAnswers(batch, self.logits)
            self.bonus = self.logits.new_full((), settings.temperature * batch.coupling)
        self.fade = BONUS_FADES_TO ** (1 / max(settings.steps, 1))

    def step(self) -> None:
        output = self.layers(self.inputs)
        with torch.no_grad():
            torch.add(self.prior, output, out=self.logits)
            self.best.offer(self.logits)
            gradient = self.batch.loss_gradient(self.logits, self.settings.alpha - self.bonus)
            self.bonus *= self.fade
        self.optimizer.zero_grad()
        output.backward(gradient.to(output.dtype))
        self.optimizer.step()
        torch.clear_autocast_cache()  # or mixed precision would go on using the old weights

    def stepper(self) -> Callable[[], None]:
        settings = self.settings
        return repeatable_step(self.step, self.logits.device, settings.steps, settings.cuda_graph)

    def mean_loss(self) -> Tensor:
        return self.batch.loss(self.logits, self.settings.alpha - self.bonus).mean()

    def run(self, watch: Callable[[BestAnswers], None] | None = None) -> BestAnswers:
        """Step until the loss settles; `watch` sees the best answers after each step."""
        previous, step = torch.inf, self.stepper()
        with gradients_allowed():
            for done in range(1, self.settings.steps + 1):
                step()
                if watch:
                    watch(self.best)
                if done % CHECK_EVERY == 0 and done < self.settings.steps:
                    loss = float(self.mean_loss())
                    if abs(loss - previous) <= self.settings.tolerance * abs(loss):
                        break
                    previous = loss
            with torch.no_grad():
                torch.add(self.prior, self.layers(self.inputs), out=self.logits)
                self.best.offer(self.logits)
        return self.best


@torch.no_grad()
def anneal_logits(
    batch: QueryBatch, logits: Tensor, best: BestAnswers, settings: PerQuerySettings
) -> BestAnswers:
    """Per-query ITSELF: each query's own logits follow the loss as its entropy bonus cools."""
    field = MeanField(batch, logits)
    cooling = settings.last_temperature / settings.first_temperature
    cooling **= 1 / max(settings.steps - 1, 1)
    temperature = logits.new_full((), settings.first_temperature)

    def cool() -> None:
        best.offer(field.step(temperature))
        temperature.mul_(cooling)

    step = repeatable_step(cool, logits.device, settings.steps, settings.cuda_graph)
    for _ in range(settings.steps):
        step()
    return best


def itself_curve(student: Student, evidence: Tensor, settings: ItselfSettings) -> list[float]:
    """The mean best score of the answered queries, at the start and after each step."""
    curve: list[float] = []

    def record(best: BestAnswers) -> None:
        curve.append(best.log_score.nan_to_num(torch.nan, neginf=torch.nan).nanmean().item())

    with gradients_allowed():
        batch = student.batch(evidence.clone())
        TunedNetwork(student, batch, student.features(batch), settings).run(record)
    return curve

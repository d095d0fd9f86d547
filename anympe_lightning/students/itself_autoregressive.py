"""ITSELF for an autoregressive student, whose later choices follow from its earlier ones.

Its logits mean little away from the row they lie along, so no gradient can carry it to another
answer. Instead each step teaches a private copy of the student the best answers so far, draws new
ones from that copy, and keeps those that are better.
"""

import torch
from torch import Tensor

from anympe_lightning.config.settings import ItselfSettings
from anympe_lightning.students.autoregressive import AutoregressiveStudent, LookaheadLayers
from anympe_lightning.students.itself import Tuning
from anympe_lightning.students.layers import gradients_allowed, tunable_copy
from anympe_lightning.students.objective import BestAnswers, QueryBatch

RATE = 0.1  # of `itself.learning_rate`, because this student's weights are stored scaled down
COOLS_TO = 0.5  # of the first noise, by the last step


class TunedLookahead(Tuning):
    """`temperature` less `alpha` is the strength of the noise in a draw; 1 samples the student."""

    def __init__(
        self, student: AutoregressiveStudent, batch: QueryBatch, settings: ItselfSettings, seed: int
    ) -> None:
        self.student, self.batch, self.settings = student, batch, settings
        self.generator = torch.Generator(student.device).manual_seed(seed)
        with gradients_allowed():
            layers = tunable_copy(student.layers, student.top_weights(settings.layers))[1]
            assert isinstance(layers, LookaheadLayers)
            tuned = [weight for weight in layers.parameters() if weight.requires_grad]
            self.layers = layers
            self.optimizer = torch.optim.Adam(tuned, settings.learning_rate * RATE, fused=True)
            self.best = BestAnswers(batch, batch.encoding.logits_of(student.answer(batch)))
        self.temperature = settings.temperature

    def step(self) -> None:
        student, batch, rows = self.student, self.batch, self.best.rows
        features = student.features_along(batch, rows, student.model_logits(rows))
        target = student.target(batch, rows, student.replies(batch, rows))
        errors = batch.encoding.soft_cross_entropy(self.layers(features.inputs), target)
        self.optimizer.zero_grad()
        (errors * batch.unknown).mean().backward()
        self.optimizer.step()
        gumbel = -torch.empty_like(target).exponential_(generator=self.generator).log()
        noise = max(self.temperature - self.settings.alpha, 0) * gumbel
        drawn = student.answer(batch, self.layers, batch.encoding.to_logits(noise, 30.0))
        self.best.keep_better(drawn, batch.relaxation.quick_score(drawn))
        self.temperature *= COOLS_TO ** (1 / self.settings.steps)

    def mean_loss(self) -> Tensor:
        return -self.best.log_score.nan_to_num(neginf=0.0).mean()

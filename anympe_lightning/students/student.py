"""The network that answers any query in one pass."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.models.base import Model
from anympe_lightning.students.objective import MeanField, Objective, QueryBatch

FEATURE_TEMPERATURES = (0.4, 0.1)
OUTPUT_TEMPERATURES = (0.2, 0.05)


class Features(NamedTuple):
    inputs: Tensor
    prior: Tensor  # logits that the network's output is added to


class Student(nn.Module):
    """A perceptron on the evidence, and optionally on mean-field logits that it then corrects."""

    def __init__(self, model: Model, settings: StudentSettings, seed: int = 0) -> None:
        super().__init__()
        self.objective = Objective(model)
        self.temperatures = np.geomspace(*FEATURE_TEMPERATURES, settings.feature_rounds).tolist()
        self.cooling = np.geomspace(*OUTPUT_TEMPERATURES, settings.output_rounds).tolist()
        encoding = self.objective.encoding
        width = encoding.input_count + (encoding.logit_count if self.temperatures else 0)
        self.layers = nn.Sequential()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            for units in settings.hidden:
                block = nn.Linear(width, units), nn.ReLU(), nn.Dropout(settings.dropout)
                self.layers.append(nn.Sequential(*block))
                width = units
            output = nn.Linear(width, encoding.logit_count)
        if self.temperatures:  # an untrained student then answers with its features alone
            nn.init.zeros_(output.weight)
            nn.init.zeros_(output.bias)
        self.layers.append(output)

    @property
    def device(self) -> torch.device:
        return self.objective.encoding.owner.device

    def batch(self, evidence: Tensor) -> QueryBatch:
        return QueryBatch(self.objective, evidence.to(self.device))

    @torch.no_grad()
    def features(self, batch: QueryBatch) -> Features:
        prior = torch.zeros_like(batch.free_logits)
        if not self.temperatures:
            return Features(batch.indicators, prior)
        field = MeanField(batch, prior)
        for temperature in self.temperatures:
            prior = field.step(temperature)
        leaning = torch.tanh(prior / 2) * batch.free_logits
        return Features(torch.cat([batch.indicators, leaning], 1), prior)

    def forward(self, features: Features) -> Tensor:
        return features.prior + self.layers(features.inputs)

    @torch.no_grad()
    def conclude(self, batch: QueryBatch, logits: Tensor) -> Tensor:
        """From the network's logits to those of a single pass.

        Training on labels teaches each variable's marginal, and marginals from several good
        answers need not fit together. The closing rounds make them agree, and are kept if they help.
        """
        if not self.cooling:
            return logits
        field = MeanField(batch, logits)
        for temperature in self.cooling:
            field.step(temperature)
        before, after = (batch.relaxation.log_score(batch.rows(z)) for z in (logits, field.logits))
        return torch.where((after >= before)[:, None], field.logits, logits)

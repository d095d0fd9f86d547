"""The network that answers any query in one pass."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from anympe_lightning.config.classes import construct
from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings, StudentSettings
from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.models.constant import Constant
from anympe_lightning.students.layers import evaluating, layers_in_order
from anympe_lightning.students.objective import Objective, QueryBatch
from anympe_lightning.students.perceptron import perceptron
from anympe_lightning.students.rounds import kind_of_rounds

Network: TypeAlias = Callable[[int, int], nn.Module] | nn.Module  # from its inputs and outputs

FEATURE_TEMPERATURES = (0.4, 0.1)
OUTPUT_TEMPERATURES = (0.2, 0.05)


class Features(NamedTuple):
    inputs: Tensor  # [rows, inputs] one-hot evidence, then the prior's leanings
    prior: Tensor  # [rows, logits] what the network's output is added to


class Student(nn.Module):
    """Layers that see the evidence, and optionally the logits of some rounds that they then correct."""

    def __init__(
        self, model: Model, settings: StudentSettings, seed: int = 0, network: Network | None = None
    ) -> None:
        super().__init__()
        self.settings, self.is_custom = settings, network is not None
        self._objective = Constant(Objective(model))
        self.rounds = kind_of_rounds(settings.rounds, model)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.layers = self.build(model, settings, network)

    def build(self, model: Model, settings: StudentSettings, network: Network | None) -> nn.Module:
        """Make the layers, and set `input_count`."""
        self.temperatures = np.geomspace(*FEATURE_TEMPERATURES, settings.feature_rounds).tolist()
        self.cooling = np.geomspace(*OUTPUT_TEMPERATURES, settings.output_rounds).tolist()
        encoding = self.objective.encoding
        self.input_count = encoding.input_count + (encoding.logit_count if self.temperatures else 0)
        make = partial(perceptron, settings=settings) if network is None else network
        return built(make, self.input_count, encoding.logit_count)

    @property
    def objective(self) -> Objective:
        return self._objective.held

    def heed(self, *settings: ItselfSettings | PerQuerySettings) -> None:
        """`cuda_graph: false` anywhere turns all of the student's capture off."""
        self.objective.graphs.enabled &= all(section.cuda_graph for section in settings)

    def top_weights(self, layers: int | None) -> list[str]:
        """The names of the weights of this many layers nearest the output; None for all.

        Weights that the user has frozen are left out, unless the whole student is frozen.
        """
        weights = dict(self.layers.named_parameters())
        free = [name for name in weights if weights[name].requires_grad] or list(weights)
        if layers is None:
            return free
        order = layers_in_order(self.layers, self.blank_inputs(2))
        kept = [names for layer in order if (names := [name for name in layer if name in free])]
        return [name for layer in kept[-layers:] for name in layer]

    def blank_inputs(self, rows: int) -> Tensor:
        return self.objective.encoding.unit.new_zeros(rows, self.input_count)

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
        prior = self.rounds(batch, prior).run(self.temperatures)
        leaning = torch.tanh(prior / 2) * batch.free_logits
        return Features(torch.cat([batch.indicators, leaning], 1), prior)

    def forward(self, features: Features) -> Tensor:
        return features.prior + self.layers(features.inputs)

    def answer(self, batch: QueryBatch) -> Tensor:
        """The [rows, variables] states of a single pass."""
        return batch.rows(self.conclude(batch, self(self.features(batch))))

    @torch.no_grad()
    def conclude(self, batch: QueryBatch, logits: Tensor) -> Tensor:
        """From the network's logits to those of a single pass.

        Training on labels teaches each variable's marginal, and marginals from several good
        answers need not fit together. The closing rounds make them agree, and are kept if they help.
        """
        if not self.cooling:
            return logits
        agreed = self.rounds(batch, logits).run(self.cooling)
        before, after = (batch.relaxation.quick_score(batch.rows(z)) for z in (logits, agreed))
        return torch.where((after >= before)[:, None], agreed, logits)


def built(network: Network, inputs: int, outputs: int) -> nn.Module:
    layers = network if isinstance(network, nn.Module) else construct(network, inputs, outputs)
    expected = f"expected the network to map [rows, {inputs}] to [rows, {outputs}]"
    if not isinstance(layers, nn.Module) or next(layers.parameters(), None) is None:
        raise InputError(f"{expected} as an nn.Module with weights, found {layers!r}")
    try:
        with evaluating(layers), torch.no_grad():  # this also gives lazy layers their shapes
            shape = list(layers(torch.zeros(2, inputs).to(next(layers.parameters()).device)).shape)
    except (AttributeError, RuntimeError, TypeError) as error:
        raise InputError(f"{expected}, but it raised: {error}") from error
    if shape != [2, outputs]:
        raise InputError(f"{expected}, found {shape} for two rows")
    return layers

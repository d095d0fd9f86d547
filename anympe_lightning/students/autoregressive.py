"""A student for autoregressive models, which tells their beam what the evidence ahead will favour.

Its logit for a variable is a learned multiple of the model's, plus a masked perceptron of the choices
so far, whose biases a *reader* sets from all the evidence. Since it sees its own choices, it does not
average several good answers into a bad one.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.autoregressive.beam import Beam, Lookahead
from anympe_lightning.models.autoregressive.masked_torch import MaskedWeights, layer_masks
from anympe_lightning.models.base import Model
from anympe_lightning.models.constant import Constant
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.students.layers import evaluating
from anympe_lightning.students.objective import QueryBatch
from anympe_lightning.students.student import Features, Network, Student, built

FIRST_TRUST = 2.0
# Weights are stored divided by this. Under Adam that multiplies their rate, so that one
# learning rate serves both kinds of student.
GAIN = 8.0
REPLY_SHARE, REPLY_TEMPERATURE = 0.4, 0.3  # of a target; in nats


class _Scaled(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weight.data /= GAIN
        self.bias.data.zero_()

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs) * GAIN


class _Masks(nn.Module):
    def __init__(self, masks: list[Tensor]) -> None:
        super().__init__()
        for layer, mask in enumerate(masks):
            self.register_buffer(str(layer), mask * GAIN)


class LookaheadLayers(nn.Module):
    """From [rows, one-hot evidence + the row's later states + the model's logits] to logits."""

    def __init__(self, variables: Variables, hidden: list[int], reader: Network | None) -> None:
        super().__init__()
        logits = variables.total_states - len(variables)
        self.variables, self.widths = variables, [*hidden, logits]
        self.reader = built(reader or _Scaled, variables.total_states, sum(self.widths))
        self.prefix = nn.ModuleList(
            nn.Linear(*pair, bias=False) for pair in pairwise([logits, *self.widths])
        )
        self.trust = nn.Parameter(torch.zeros(logits))
        self.masks = Constant(_Masks(layer_masks(variables, hidden)))
        for layer in self.prefix:  # the last starts at 0, so an untrained student follows the model
            layer.get_parameter("weight").data *= (layer is not self.prefix[-1]) / GAIN
        if reader is None:
            self.reader.get_parameter("weight").data[-logits:] = 0

    def weights(self) -> list[Tensor]:
        pairs = zip(self.prefix, self.masks.held.buffers(), strict=True)
        return [layer.weight * mask for layer, mask in pairs]  # type: ignore[operator]

    def forward(self, inputs: Tensor) -> Tensor:
        evidence, values, model_logits = inputs.split(
            [self.variables.total_states, *[self.widths[-1]] * 2], 1
        )
        biases = self.reader(evidence).split(self.widths, 1)
        for layer, (weight, bias) in enumerate(zip(self.weights(), biases, strict=True)):
            values = bias + (values.relu() if layer else values) @ weight.T
        return values + (FIRST_TRUST + GAIN * self.trust) * model_logits

    def lookahead(self, indicators: Tensor) -> Lookahead:
        biases = [bias.float() for bias in self.reader(indicators).split(self.widths, 1)]
        net = MaskedWeights.of(self.variables, [w.float() for w in self.weights()], biases, None)
        return Lookahead(net, (FIRST_TRUST + GAIN * self.trust).float())


class AutoregressiveStudent(Student):
    """Its features lie along a row: by default the one that its own choices lead to."""

    layers: LookaheadLayers

    def build(self, model: Model, settings: StudentSettings, network: Network | None) -> nn.Module:
        if model.autoregressive is None:
            raise InputError(
                f"an autoregressive student needs a model with conditionals, and this is a {model.kind}"
            )
        if not settings.hidden:
            raise InputError("an autoregressive student needs a hidden layer")
        self.form, encoding = model.autoregressive, self.objective.encoding
        self.input_count = encoding.input_count + 2 * encoding.logit_count
        return LookaheadLayers(model.variables, settings.hidden, network)

    @torch.no_grad()
    def beam(
        self, evidence: Array, layers: LookaheadLayers | None = None, noise: Tensor | float = 0.0
    ) -> Beam:
        """The model's beam, led by the student as it is now, or by a tuned copy of its layers.

        `noise` [queries, logits] is added to the student's logits.
        """
        layers = layers or self.layers
        indicators = self.objective.encoding.indicators(torch.tensor(evidence, device=self.device))
        with evaluating(layers), torch.autocast(self.device.type, enabled=False):
            lookahead = layers.lookahead(indicators)
        lookahead.net.biases[-1] = lookahead.net.biases[-1] + noise
        return self.form.beam(evidence, self.device, lookahead)

    def answer(
        self, batch: QueryBatch, layers: LookaheadLayers | None = None, noise: Tensor | float = 0.0
    ) -> Tensor:
        """A beam of one."""
        evidence, count = batch.evidence.short().cpu().numpy(), len(batch.evidence)
        search, size = self.beam(evidence, layers, noise), self.form.queries_at_once(1, self.device)
        groups = np.array_split(np.arange(count), -(-count // size))
        rows = np.concatenate([search(g, 1, np.full(len(g), -np.inf)).rows for g in groups])
        return batch.completed(torch.tensor(rows, device=self.device).clamp(min=0).long())

    def features(self, batch: QueryBatch) -> Features:
        rows = self.answer(batch)
        return self.features_along(batch, rows, self.model_logits(rows))

    def features_along(self, batch: QueryBatch, rows: Tensor, model_logits: Tensor) -> Features:
        prefix = batch.encoding.indicators(rows)[:, batch.encoding.logit_state]
        return Features(
            torch.cat([batch.indicators, prefix, model_logits], 1), torch.zeros_like(prefix)
        )

    @torch.no_grad()
    def model_logits(self, rows: Tensor) -> Tensor:
        encoding = self.objective.encoding
        with torch.autocast(self.device.type, enabled=False):
            scores = self.form.state_scores(encoding.indicators(rows).float())
        return (scores[:, encoding.logit_state] - scores[:, encoding.logit_base]).to(
            encoding.unit.dtype
        )

    @staticmethod
    def replies(batch: QueryBatch, rows: Tensor) -> Tensor:
        """[rows, total states] each variable's best reply to the rest of its row."""
        encoding = batch.encoding
        scores = batch.relaxation.state_scores(encoding.indicators(rows))
        return encoding.probabilities(encoding.to_logits(scores / REPLY_TEMPERATURE, 30.0))

    @staticmethod
    def target(batch: QueryBatch, rows: Tensor, replies: Tensor) -> Tensor:
        """What to learn of good rows. The replies rank the other states, which a beam needs."""
        return batch.encoding.indicators(rows).lerp(replies, REPLY_SHARE)

    def conclude(self, batch: QueryBatch, logits: Tensor) -> Tensor:
        """The beam also heeds the true score, which may overturn a close choice."""
        rows, encoding = self.answer(batch), batch.encoding
        agrees = (batch.rows(logits) == rows)[:, encoding.logit_owner]
        return logits.where(agrees, encoding.logits_of(rows))

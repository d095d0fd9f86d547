"""A masked perceptron in torch, run one variable at a time. `masked.py` explains the terms."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from anympe_lightning.core.variables import Variables
from anympe_lightning.models.autoregressive.masked import (
    Masked,
    degrees,
    masked_arrays,
    ready_units,
)


def layer_masks(variables: Variables, hidden: Sequence[int]) -> list[Tensor]:
    """[outputs, inputs] for each layer. A logit sees only the variables before its own."""
    owner = variables.owners[variables.states > 0]
    levels = [owner, *(degrees(variables, units) for units in hidden), owner - 1]
    return [torch.tensor(after[:, None] >= before) for before, after in pairwise(levels)]


class MaskedWeights(NamedTuple):
    variables: Variables
    weights: list[Tensor]  # for each layer [outputs, inputs], already masked
    biases: list[Tensor]  # [outputs], or [rows, outputs] where each row has its own
    direct: Tensor | None  # [logits, inputs]
    ready: list[list[int]]  # as `Masked.ready`

    @classmethod
    def of(
        cls,
        variables: Variables,
        weights: list[Tensor],
        biases: list[Tensor],
        direct: Tensor | None,
    ) -> "MaskedWeights":
        ready = ready_units(variables, [len(weight) for weight in weights[:-1]])
        return cls(variables, weights, biases, direct, ready.tolist())

    def conditional(
        self, variable: int, previous: Tensor, cache: list[Tensor] | None
    ) -> tuple[Tensor, list[Tensor]]:
        """The cache holds the inputs, and each hidden layer's units, that are known so far."""
        known = list(cache or [previous[:, :0]] * len(self.weights))
        known[0] = torch.cat([known[0], previous[:, 1:]], 1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            units = slice(*self.ready[layer][variable : variable + 2])
            values = bias[..., units] + known[layer] @ weight[units, : known[layer].shape[1]].T
            if layer + 1 < len(known) and units.stop > units.start:
                known[layer + 1] = torch.cat([known[layer + 1], values.relu()], 1)
        if self.direct is not None:
            values = values + known[0] @ self.direct[units, : known[0].shape[1]].T
        return nn.functional.pad(values, (1, 0)), known

    def arrays(self) -> Masked:
        """For the kernels. Biases that differ by row are left at 0."""
        weights = [weight.detach().float().numpy() for weight in self.weights]
        biases = [b.detach() if b.dim() == 1 else b.new_zeros(b.shape[1]) for b in self.biases]
        direct = None if self.direct is None else self.direct.detach().float().numpy()
        return masked_arrays(self.variables, weights, [b.float().numpy() for b in biases], direct)

"""MADE (Germain et al., 2015): a masked network that gives every conditional in one pass."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.autoregressive.beam import Autoregressive, MaskedAutoregressive
from anympe_lightning.models.autoregressive.masked import MaskedScorer, ready_units
from anympe_lightning.models.autoregressive.masked_torch import MaskedWeights, layer_masks
from anympe_lightning.models.scorers import Scorer
from anympe_lightning.models.torch_module import ModuleModel, stored_weights

HIDDEN = (512, 1024)


class MadeNetwork(nn.Module):
    """Variables depend on those before them. Inputs and logits leave out each first state."""

    later_state: Tensor
    owner: Tensor

    def __init__(self, variables: Variables, hidden: Sequence[int] = HIDDEN) -> None:
        super().__init__()
        self.variables, later_state = variables, np.flatnonzero(variables.states)
        owner = torch.tensor(variables.owners[later_state])
        self.register_buffer("later_state", torch.tensor(later_state), persistent=False)
        self.register_buffer("owner", owner, persistent=False)
        self.is_binary = bool((variables.sizes == 2).all())
        self.masks = layer_masks(variables, hidden)
        self._ready = ready_units(variables, hidden).tolist()
        self.layers = nn.ModuleList(nn.Linear(mask.shape[1], len(mask)) for mask in self.masks)
        self.direct = nn.Parameter(torch.zeros(len(owner), len(owner)))  # from inputs to outputs
        self.apply_masks()

    @torch.no_grad()
    def apply_masks(self) -> None:
        """Call after each optimiser step. Keeping the weights masked makes every pass a plain one."""
        for layer, mask in zip(self.layers, self.masks, strict=True):
            layer.get_parameter("weight").mul_(mask.to(self.owner.device))
        self.direct.mul_(self.owner[:, None] > self.owner)

    def forward(self, inputs: Tensor) -> Tensor:
        values = inputs
        for index, layer in enumerate(self.layers):
            values = layer(values.relu() if index else values)
        return torch.addmm(values, inputs, self.direct.T)

    def relaxed_score(self, probabilities: Tensor) -> Tensor:
        inputs = probabilities[:, 1::2] if self.is_binary else probabilities[:, self.later_state]
        logits = self(inputs)
        if self.is_binary:
            return (inputs * logits + nn.functional.logsigmoid(-logits)).sum(1)
        top = logits.new_zeros(len(logits), len(self.variables))
        top = top.scatter_reduce(1, self.owner.expand_as(logits), logits.detach(), "amax")
        totals = (-top).exp().index_add(1, self.owner, (logits - top[:, self.owner]).exp())
        return (inputs * logits).sum(1) - (top + totals.log()).sum(1)

    def conditional(self, variable: int, previous: Tensor, cache: Any) -> tuple[Tensor, Any]:
        return self.masked_weights().conditional(variable, previous, cache)

    def masked_weights(self) -> MaskedWeights:
        weights: list[Tensor] = [layer.get_parameter("weight") for layer in self.layers]
        biases: list[Tensor] = [layer.get_parameter("bias") for layer in self.layers]
        return MaskedWeights(self.variables, weights, biases, self.direct, self._ready)


class Made(ModuleModel):
    kind = "MADE"

    def __init__(self, network: MadeNetwork) -> None:
        super().__init__(network, network.variables, {})

    @cached_property
    def autoregressive(self) -> Autoregressive:
        if len(self.module.layers) == 1:  # the kernels need a hidden layer
            return Autoregressive(self.module, self.variables)
        return MaskedAutoregressive(
            self.module, self.variables, self.module.masked_weights().arrays()
        )

    @cached_property
    def scorer(self) -> Scorer:
        if isinstance(self.autoregressive, MaskedAutoregressive):
            return MaskedScorer(self.autoregressive.arrays, self.variables)
        return super().scorer

    @classmethod
    def from_weights(cls, variables: Variables, weights: dict[str, Tensor]) -> Self:
        try:
            shapes = [weights[f"layers.{index}.weight"].shape for index in range(len(weights) // 2)]
            widths = [variables.total_states - len(variables), *(shape[0] for shape in shapes)]
            if widths[-1] != widths[0] or shapes != [(b, a) for a, b in pairwise(widths)]:
                raise KeyError
            with torch.random.fork_rng(devices=[]):
                network = MadeNetwork(variables, widths[1:-1])
            network.load_state_dict(weights)
        except (LookupError, RuntimeError):
            raise InputError("its weights are not those of a MADE over its variables") from None
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise InputError("some of its weights are NaN or infinite")
        network.apply_masks()
        return cls(network)

    @classmethod
    def _restore(cls, variables: Variables, parameters: dict[str, Any]) -> Self:
        return cls.from_weights(variables, stored_weights(parameters))

"""MADE (Germain et al., 2015): a masked network that gives every conditional in one pass."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import one_hot
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.torch_module import ModuleModel, stored_weights

HIDDEN = (512, 1024)


class MadeNetwork(nn.Module):
    """Variables depend on those before them. Inputs and logits leave out each first state."""

    later_state: Tensor
    owner: Tensor

    def __init__(self, variables: Variables, hidden: Sequence[int] = HIDDEN) -> None:
        super().__init__()
        self.variables, count = variables, len(variables)
        later_state = np.flatnonzero(variables.states)
        owner = torch.tensor(variables.owners[later_state])
        self.register_buffer("later_state", torch.tensor(later_state), persistent=False)
        self.register_buffer("owner", owner, persistent=False)
        self.is_binary = bool((variables.sizes == 2).all())
        # A unit of degree d sees the variables up to d; an output sees only those before its own.
        degrees = [
            owner,
            *(torch.arange(units) * max(count - 1, 1) // units for units in hidden),
            owner - 1,
        ]
        self.masks = [after[:, None] >= before for before, after in pairwise(degrees)]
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

    def sample(self, count: int) -> Tensor:
        """Each unit is computed once, as soon as the variables that it sees have been drawn."""
        layers: Any = self.layers
        values = [torch.zeros(count, layer.in_features) for layer in layers]
        rows, ready = torch.zeros(count, len(self.variables), dtype=torch.long), [0] * len(layers)
        for variable in range(len(self.variables)):
            own = (self.owner == variable).nonzero()[:, 0]
            for depth, layer in enumerate(layers[:-1]):
                known = int((self.owner < variable).sum()) if depth == 0 else ready[depth - 1]
                stop = int((~self.masks[depth][:, known:].any(1)).sum())
                units = slice(ready[depth], stop)
                values[depth + 1][:, units] = (
                    values[depth] @ layer.weight[units].T + layer.bias[units]
                ).relu()
                ready[depth] = stop
            logits = nn.functional.pad(
                values[-1] @ layers[-1].weight[own].T + layers[-1].bias[own], (1, 0)
            )
            logits[:, 1:] += values[0] @ self.direct[own].T
            rows[:, variable] = torch.multinomial(logits.softmax(1), 1)[:, 0]
            values[0][:, own] = one_hot(
                rows, self.owner[own], torch.arange(1, len(own) + 1)
            ).float()
        return rows


class Made(ModuleModel):
    kind = "MADE"

    def __init__(self, network: MadeNetwork) -> None:
        super().__init__(network, network.variables, {})

    @classmethod
    def from_weights(cls, variables: Variables, weights: dict[str, Tensor]) -> Self:
        try:
            shapes = [weights[f"layers.{index}.weight"].shape for index in range(len(weights) // 2)]
            widths = [variables.total_states - len(variables), *(shape[0] for shape in shapes)]
            if widths[-1] != widths[0] or shapes != [(b, a) for a, b in pairwise(widths)]:
                raise KeyError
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

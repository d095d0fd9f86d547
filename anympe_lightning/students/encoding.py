"""Between rows of states, per-state values and logits.

A variable with K states has K inputs and K - 1 logits; the logit of its first state is 0.
Shapes: rows [B, variables], per-state values [B, total states], logits [B, total states - variables].
"""

import numpy as np
import torch
from torch import Tensor, nn

from anympe_lightning.core.queries import one_hot
from anympe_lightning.core.variables import Variables


def encoding_for(variables: Variables) -> "Encoding":
    return (BinaryEncoding if (variables.sizes == 2).all() else Encoding)(variables)


class Encoding(nn.Module):
    owner: Tensor
    state: Tensor
    logit_state: Tensor
    logit_base: Tensor
    logit_owner: Tensor
    first_state: Tensor
    unit: Tensor  # has the student's floating-point type

    def __init__(self, variables: Variables) -> None:
        super().__init__()
        owner, state = variables.owners, variables.states
        logit_state = np.flatnonzero(state)
        self.variable_count, self.input_count = len(variables), len(owner)
        self.logit_count = len(logit_state)
        for name, array in {
            "owner": owner,
            "state": state,
            "logit_state": logit_state,
            "logit_base": logit_state - state[logit_state],
            "logit_owner": owner[logit_state],
            "first_state": variables.offsets[:-1],
            "unit": np.float32(1),
        }.items():
            self.register_buffer(name, torch.tensor(array), persistent=False)

    def indicators(self, rows: Tensor) -> Tensor:
        """One-hot where a state is given, all zeros where unknown, all ones where summed out."""
        return one_hot(rows, self.owner, self.state).to(self.unit.dtype)

    def probabilities(self, logits: Tensor) -> Tensor:
        return self._log_probabilities(logits).exp()

    def decode(self, logits: Tensor) -> Tensor:
        """The most probable state of each variable."""
        full = self.per_state(logits)
        best = (full >= self._reduce(full, "amax")[:, self.owner]) * self.state
        return self._reduce(best, "amax")

    def to_logits(self, scores: Tensor, limit: float) -> Tensor:
        """Per-state scores as logits, no state more than `limit` below its variable's best."""
        scores = (scores - self._reduce(scores, "amax")[:, self.owner]).clamp_(min=-limit)
        return scores[:, self.logit_state] - scores[:, self.logit_base]

    def logits_of(self, rows: Tensor) -> Tensor:
        """Logits that decode to these complete rows."""
        return self.to_logits(self.indicators(rows), 1.0)

    def logit_gradient(
        self, logits: Tensor, probabilities: Tensor, slope: Tensor, entropy_weight: Tensor | float
    ) -> Tensor:
        """The gradient in the logits of slope · probabilities + entropy_weight × entropy."""
        weighted = probabilities * (slope - entropy_weight * self.per_state(logits))
        centred = weighted - probabilities * self._reduce(weighted, "sum")[:, self.owner]
        return centred[:, self.logit_state]

    def entropy(self, logits: Tensor) -> Tensor:
        """[B, variables]"""
        logs = self._log_probabilities(logits)
        return -self._reduce(logs.exp() * logs, "sum")

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[B, variables]; for a binary variable this is the BCE."""
        return -self._log_probabilities(logits).gather(1, self.first_state + labels)

    def soft_cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        """[B, variables], to per-state probabilities."""
        return -self._reduce(target * self._log_probabilities(logits), "sum")

    def cross_entropy_gradient(self, logits: Tensor, target: Tensor) -> Tensor:
        """The gradient in `logits` of their cross-entropy to the `target` logits."""
        return (self.probabilities(logits) - self.probabilities(target))[:, self.logit_state]

    def per_state(self, logits: Tensor) -> Tensor:
        """The logits, with the 0 of each first state put in."""
        full = logits.new_zeros(len(logits), self.input_count)
        return full.index_copy(1, self.logit_state, logits)

    def _log_probabilities(self, logits: Tensor) -> Tensor:
        full = self.per_state(logits)
        full = full - self._reduce(full.detach(), "amax")[:, self.owner]
        return full - self._reduce(full.exp(), "sum").log()[:, self.owner]

    def _reduce(self, values: Tensor, how: str) -> Tensor:
        empty = values.new_zeros(len(values), self.variable_count)
        return empty.scatter_reduce(
            1, self.owner.expand_as(values), values, how, include_self=False
        )


class BinaryEncoding(Encoding):
    """The same maps in closed form, several times faster, when every variable has two states."""

    def probabilities(self, logits: Tensor) -> Tensor:
        # Viewing complex numbers as pairs interleaves faster than torch.stack does.
        return torch.view_as_real(torch.complex((-logits).sigmoid(), logits.sigmoid())).flatten(1)

    def decode(self, logits: Tensor) -> Tensor:
        return (logits >= 0).long()

    def to_logits(self, scores: Tensor, limit: float) -> Tensor:
        return (scores[:, 1::2] - scores[:, ::2]).clamp_(-limit, limit)

    def logit_gradient(
        self, logits: Tensor, probabilities: Tensor, slope: Tensor, entropy_weight: Tensor | float
    ) -> Tensor:
        pull = slope[:, 1::2] - slope[:, ::2] - entropy_weight * logits
        return pull * (probabilities[:, 1::2] * probabilities[:, ::2])

    def entropy(self, logits: Tensor) -> Tensor:
        return nn.functional.softplus(logits) - logits * logits.sigmoid()

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.softplus(logits) - logits * labels

    def soft_cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        return self.cross_entropy(logits, target[:, 1::2])

    def cross_entropy_gradient(self, logits: Tensor, target: Tensor) -> Tensor:
        return logits.sigmoid().sub_(target.sigmoid())

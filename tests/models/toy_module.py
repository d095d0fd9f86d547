"""The model that docs/extending.md shows."""

import torch


class Agreement(torch.nn.Module):
    """Neighbouring variables prefer to agree."""

    def __init__(self, count: int, strength: float = 1.0):
        super().__init__()
        self.state_counts = [3] * count
        self.strength = torch.nn.Parameter(torch.tensor(strength))

    def relaxed_score(self, probabilities):
        states = probabilities.unflatten(1, (-1, 3))
        return self.strength * (states[:, 1:] * states[:, :-1]).sum((1, 2))

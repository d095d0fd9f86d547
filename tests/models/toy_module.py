"""The models that docs/extending.md shows."""

import torch
from torch import nn


class Agreement(torch.nn.Module):
    """Neighbouring variables prefer to agree."""

    def __init__(self, count: int, strength: float = 1.0):
        super().__init__()
        self.state_counts = [3] * count
        self.strength = torch.nn.Parameter(torch.tensor(strength))

    def relaxed_score(self, probabilities):
        states = probabilities.unflatten(1, (-1, 3))
        return self.strength * (states[:, 1:] * states[:, :-1]).sum((1, 2))


class CausalTransformer(nn.Module):
    """One attention layer. Its cache holds the keys and values of the variables so far."""

    def __init__(self, length: int = 8, states: int = 4, width: int = 16):
        super().__init__()
        self.state_counts = [states] * length
        self.token = nn.Linear(states, width, bias=False)
        self.position = nn.Parameter(torch.randn(length, 1, width))
        self.project = nn.Linear(width, 3 * width)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, states))

    def conditional(self, variable, previous, cache):
        stream = self.position[variable].expand(len(previous), 1, -1)
        if variable > 0:
            stream = stream + self.token(previous)[:, None]
        query, keys, values = self.project(stream).chunk(3, 2)
        if cache is not None:
            keys, values = torch.cat([cache[0], keys], 1), torch.cat([cache[1], values], 1)
        stream = stream + nn.functional.scaled_dot_product_attention(query, keys, values)
        return self.head(stream[:, 0]), (keys, values)

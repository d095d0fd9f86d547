"""What follows from a module's `conditional`: its logits along given rows, its score, its samples.

`conditional(variable, previous, cache) -> (logits, cache)` is called for the variables in order.
`previous` is [rows, states of the variable before], one-hot or relaxed, and has no columns at the
first call, when `cache` is None. `logits` is [rows, states]. The cache is any nest of tuples, lists
and dicts of tensors whose first dimension is the rows.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from anympe_lightning.core.variables import Variables

LOG_ZERO = -30.0  # stands for an impossible state wherever a finite number is needed


def log_conditionals(module: Any, variables: Variables, probabilities: Tensor) -> Tensor:
    """[rows, total states] the log probability of each state, given the variables before it."""

    def each() -> Iterator[Tensor]:
        previous, cache = probabilities[:, :0], None
        for variable, (first, last) in enumerate(pairwise(variables.offsets.tolist())):
            logits, cache = module.conditional(variable, previous, cache)
            previous = probabilities[:, first:last]
            if logits.shape != previous.shape:
                shapes = f"the shape {list(previous.shape)}, found {list(logits.shape)}"
                raise ValueError(f"expected logits for variable {variable} of {shapes}")
            yield logits.log_softmax(1)

    return torch.cat(list(each()), 1)


def relaxed_score(module: Any, variables: Variables, probabilities: Tensor) -> Tensor:
    """The chain rule, exact at one-hot rows. Elsewhere an impossible state has a finite cost."""
    logs = log_conditionals(module, variables, probabilities)
    impossible = logs == -torch.inf
    score = (probabilities * logs.masked_fill(impossible, LOG_ZERO)).sum(1)
    return score + torch.where((impossible & (probabilities == 1)).any(1), -torch.inf, 0.0)


def sample(module: Any, variables: Variables, count: int) -> Tensor:
    columns, previous, cache = [], torch.zeros(count, 0), None
    for variable, size in enumerate(variables.sizes.tolist()):
        logits, cache = module.conditional(variable, previous, cache)
        columns.append(torch.multinomial(logits.softmax(1), 1)[:, 0])
        previous = nn.functional.one_hot(columns[-1], size).float()
    return torch.stack(columns, 1)


def select_rows(cache: Any, rows: Tensor) -> Any:
    if isinstance(cache, dict):
        return {key: select_rows(part, rows) for key, part in cache.items()}
    if isinstance(cache, list | tuple):
        return getattr(cache, "_make", type(cache))(select_rows(part, rows) for part in cache)
    return cache[rows] if isinstance(cache, Tensor) else cache


def cache_bytes(cache: Any) -> int:
    if isinstance(cache, dict | list | tuple):
        return sum(map(cache_bytes, cache.values() if isinstance(cache, dict) else cache))
    return cache.nbytes if isinstance(cache, Tensor) else 0

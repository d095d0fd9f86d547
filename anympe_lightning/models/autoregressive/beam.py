"""Beam search along a model's order: of all ways to extend the prefixes, keep the best few.

Alone, a prefix is ranked by its log probability, and so is blind to the evidence further on. A
student has seen all the evidence, and its opinion of each choice is added to the rank. That opinion
then fades in favour of the true score, because what it foresaw comes to be counted.
"""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from anympe_lightning.core.variables import Variables
from anympe_lightning.models.autoregressive import beam_kernel, conditionals
from anympe_lightning.models.autoregressive.beam_kernel import MEMORY, OPINION
from anympe_lightning.models.autoregressive.conditionals import LOG_ZERO, cache_bytes, select_rows
from anympe_lightning.models.autoregressive.masked import Masked
from anympe_lightning.models.autoregressive.masked_torch import MaskedWeights
from anympe_lightning.runtime.compiled import Array

# A slot holds one prefix. With many at once, each weight is read once for all of them.
KERNEL_SLOTS, KERNEL_QUERIES = 32, 16
TORCH_SLOTS = {"cpu": 2**11, "cuda": 2**16}


class Lookahead(NamedTuple):
    """A student's view of some queries: its logits are `net`'s, plus `trust` × the model's."""

    net: MaskedWeights  # with biases for each query
    trust: Tensor  # [logits]


class Found(NamedTuple):
    rows: Array  # [queries, variables]; a query that lost every prefix keeps its unknown cells
    scores: Array  # [queries] in the model's own precision; -inf for those
    lost: Array  # [queries] the best score of a prefix dropped for lack of room


# From the queries' places, a width, and a floor for each that a prefix must score above.
Beam = Callable[[Array, int, Array], Found]


class Autoregressive:
    """The form of a model that has `conditional`; see `conditionals.py`."""

    def __init__(self, module: nn.Module, variables: Variables) -> None:
        self.variables, self._modules = variables, {torch.device("cpu"): module}

    def module_on(self, device: torch.device) -> Any:
        if device not in self._modules:
            with torch.inference_mode(False):
                self._modules[device] = copy.deepcopy(self._modules[torch.device("cpu")]).to(device)
        return self._modules[device]

    def widest(self, memory_budget: float) -> int:
        """The widest beam on one query that fits in so many bytes."""
        return max(1, int(memory_budget // self._prefix_bytes))

    def queries_at_once(self, width: int, device: torch.device) -> int:
        return TORCH_SLOTS.get(device.type, 1) // width

    @cached_property
    def _prefix_bytes(self) -> int:
        """The cache at its fullest and its copy, as much again for a student, and the children."""
        cache, previous, module = None, torch.zeros(1, 0), self.module_on(torch.device("cpu"))
        with torch.no_grad():
            for variable, size in enumerate(self.variables.sizes.tolist()):
                _, cache = module.conditional(variable, previous, cache)
                previous = torch.eye(1, size)
        return (
            4 * cache_bytes(cache) + 64 * int(self.variables.sizes.max()) + 4 * len(self.variables)
        )

    def state_scores(self, one_hot: Tensor) -> Tensor:
        """[rows, total states] finite logits of each state, given the row's variables before it."""
        logs = conditionals.log_conditionals(
            self.module_on(one_hot.device), self.variables, one_hot
        )
        return logs.clamp(min=LOG_ZERO)

    def beam(
        self, evidence: Array, device: torch.device, lookahead: Lookahead | None = None
    ) -> Beam:
        """A search that is ready to run on any of these queries, at any width."""
        return partial(self._search, evidence, device, lookahead)

    def _search(
        self,
        evidence: Array,
        device: torch.device,
        lookahead: Lookahead | None,
        places: Array,
        width: int,
        floors: Array,
    ) -> Found:
        guide = None
        if lookahead:
            each = torch.tensor(places, device=device).repeat_interleave(width)
            net = lookahead.net._replace(biases=[bias[each] for bias in lookahead.net.biases])
            guide = lookahead._replace(net=net)
        given = (torch.tensor(array, device=device) for array in (evidence[places], floors))
        found = torch_beam(self.module_on(device), self.variables, guide, width, *given)
        return Found(*(part.cpu().numpy() for part in found))


class MaskedAutoregressive(Autoregressive):
    """A MADE: all its logits take one pass, and on CPU its beam is a kernel."""

    def __init__(self, module: nn.Module, variables: Variables, arrays: Masked) -> None:
        super().__init__(module, variables)
        self.arrays = arrays

    def queries_at_once(self, width: int, device: torch.device) -> int:
        return KERNEL_QUERIES if device.type == "cpu" else super().queries_at_once(width, device)

    def state_scores(self, one_hot: Tensor) -> Tensor:
        module = self.module_on(one_hot.device)
        logits = module(one_hot[:, module.later_state])
        return torch.zeros_like(one_hot).index_copy_(1, module.later_state, logits)

    def beam(
        self, evidence: Array, device: torch.device, lookahead: Lookahead | None = None
    ) -> Beam:
        if device.type != "cpu":
            return super().beam(evidence, device, lookahead)
        guide = beam_kernel.Guidance(
            self.arrays, np.zeros(0, np.float32), np.zeros((0, 0), np.float32)
        )
        if lookahead:
            net = lookahead.net.arrays()
            biases = np.zeros((len(evidence), net.start[-1]), np.float32)
            for start, bias in zip(net.start, lookahead.net.biases, strict=False):
                biases[:, start : start + bias.shape[1]] = bias.numpy()
            guide = beam_kernel.Guidance(net, lookahead.trust.numpy(), biases)
        return partial(self._kernel_search, evidence, guide)

    def _kernel_search(
        self, evidence: Array, guide: beam_kernel.Guidance, places: Array, width: int, floors: Array
    ) -> Found:
        found = Found(
            evidence[places].astype(np.int16), np.empty(len(places)), np.empty(len(places))
        )
        size = max(1, KERNEL_SLOTS // width)
        for start in range(0, len(places), size):
            part = slice(start, start + size)
            own = guide._replace(biases=guide.biases[places[part]]) if len(guide.biases) else guide
            beam_kernel.beam(self.arrays, own, width, floors[part], *(a[part] for a in found))
        return found


@torch.no_grad()
def torch_beam(
    module: Any,
    variables: Variables,
    guide: Lookahead | None,
    width: int,
    evidence: Tensor,
    floors: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """The fields of `Found`. Dead slots score -inf, so no shape varies and the host never waits."""
    queries, device = len(evidence), evidence.device
    score = torch.full((queries, width), -torch.inf, dtype=torch.float64, device=device)
    score[:, 0] = 0
    rank, lost = score.clone(), torch.full_like(floors, -torch.inf)
    first_slot = torch.arange(queries, device=device)[:, None] * width
    cells = torch.zeros(queries * width, 0, dtype=torch.int16, device=device)
    previous, cache, guide_cache = cells.float(), None, None
    for variable, size in enumerate(variables.sizes.tolist()):
        given, states = evidence[:, variable, None, None], torch.arange(size, device=device)
        with torch.autocast("cuda" if evidence.is_cuda else "cpu", enabled=False):
            logits, cache = module.conditional(variable, previous, cache)
            gains = logits.log_softmax(1)
            scores = ranks = score[:, :, None] + gains.view(queries, width, size)
            if guide:
                own, guide_cache = guide.net.conditional(variable, previous, guide_cache)
                first, finite = (
                    int(variables.offsets[variable]) - variable,
                    gains.clamp(min=LOG_ZERO),
                )
                own[:, 1:] += guide.trust[first : first + size - 1] * (
                    finite[:, 1:] - finite[:, :1]
                )
                opinion = own.log_softmax(1).view(queries, width, size) * (given < 0)
                ranks = scores + MEMORY * (rank[:, :, None] + OPINION * opinion - scores)
        allowed = ((given < 0) | (given == states)) & (scores > floors[:, None, None])
        scores = scores.where(allowed, -torch.inf).flatten(1)
        rank, chosen = ranks.where(allowed, -torch.inf).flatten(1).topk(width)
        score = scores.gather(1, chosen)
        lost = lost.maximum(scores.scatter(1, chosen, -torch.inf).amax(1))
        parents, state = (first_slot + chosen // size).flatten(), (chosen % size).reshape(-1, 1)
        cache, guide_cache = select_rows((cache, guide_cache), parents)
        cells, previous = torch.cat([cells[parents], state.short()], 1), (state == states).float()
    best_score, best = score.max(1)
    rows = cells[first_slot[:, 0] + best]
    return rows.where((best_score > -torch.inf)[:, None], evidence.short()), best_score, lost

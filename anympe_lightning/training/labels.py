"""GUIDE's database of the best answer found so far for each training query."""

from collections.abc import Callable
from typing import Any, Self

import torch
import torch.distributed as distributed
from torch import Tensor, nn

from anympe_lightning.core.variables import Variables
from anympe_lightning.students.objective import QueryBatch
from anympe_lightning.training.packing import pack, packed_width, unpack


class LabelDatabase(nn.Module):
    """Every rank sees every label that is stored, so all copies agree.

    Its tensors are in the `state_dict`, but are not buffers, which DDP would send at each step
    and weight averaging would blend.

    Attributes:
        labels: [queries, bytes] packed rows.
        log_score: [queries] their scores; -inf where there is no label yet.
    """

    def __init__(self, variables: Variables, queries: int = 0) -> None:
        super().__init__()
        self.width, self.largest = len(variables), int(variables.sizes.max()) - 1
        self.last_states = torch.tensor(variables.sizes - 1)
        self.labels = torch.zeros((0, packed_width(self.width, self.largest)), dtype=torch.uint8)
        self.log_score = torch.zeros(0, dtype=torch.float64)
        self.resize(queries)

    def resize(self, queries: int) -> None:
        """Labels past the end are lost, and new places are empty."""
        if more := queries - len(self.labels):
            self.labels = nn.functional.pad(self.labels, (0, 0, 0, more))
            self.log_score = nn.functional.pad(self.log_score, (0, more), value=-torch.inf)

    def make_room(self, ids: Tensor) -> None:
        self.resize(max(len(self.labels), int(_from_all_ranks(ids).max()) + 1))

    def recall(self, ids: Tensor, batch: QueryBatch) -> tuple[Tensor, Tensor]:
        """The stored rows under today's evidence, scored anew.

        An id may stand for another query than when its label was stored, so neither the label's
        known cells nor its score are trusted.
        """
        rows = batch.completed(unpack(self.labels[ids], self.width).minimum(self.last_states))
        log_score = batch.relaxation.log_score(rows)
        return rows, log_score.masked_fill(self.log_score[ids].isinf(), -torch.inf)

    def store(self, ids: Tensor, rows: Tensor, log_score: Tensor) -> None:
        """Ranks must store equally many rows. Of an id that repeats, the best row is kept."""
        packed = pack(rows.clamp(min=0), self.largest)
        ids, packed, log_score = map(_from_all_ranks, (ids, packed, log_score))
        self.log_score.scatter_reduce_(0, ids, log_score, "amax", include_self=False)
        # The rows of one id all write the same winner, so the order of writes is immaterial.
        places = torch.arange(len(ids), device=ids.device) * (log_score == self.log_score[ids])
        slots = torch.searchsorted(ids.sort().values, ids)
        winner = torch.zeros_like(places).scatter_reduce_(0, slots, places, "amax")[slots]
        self.labels[ids] = packed[winner]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.labels, self.last_states = fn(self.labels), fn(self.last_states)
        self.log_score = self.log_score.to(self.labels.device)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + "labels": self.labels, prefix + "log_score": self.log_score})

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *_: Any, **__: Any) -> None:
        """It takes the stored size. Weights alone, as SSMP's, load too."""
        for name in ("labels", "log_score"):
            if (stored := state_dict.get(prefix + name)) is not None:
                with torch.inference_mode(False):
                    setattr(self, name, stored.to(self.last_states.device, copy=True))


def _from_all_ranks(values: Tensor) -> Tensor:
    if not distributed.is_initialized():
        return values
    parts = [torch.empty_like(values) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, values.contiguous())
    return torch.cat(parts)

"""GUIDE's database of the best answer found so far for each training query."""

import torch
import torch.distributed as distributed
from torch import Tensor, nn

from anympe_lightning.core.variables import Variables
from anympe_lightning.training.packing import pack, packed_width, unpack


class LabelDatabase(nn.Module):
    """Buffers, so that checkpoints hold it. Every rank sees every offer, so all copies agree."""

    labels: Tensor
    log_score: Tensor

    def __init__(self, rows: int, variables: Variables) -> None:
        super().__init__()
        self.width, self.largest = len(variables), int(variables.sizes.max()) - 1
        shape = rows, packed_width(self.width, self.largest)
        self.register_buffer("labels", torch.zeros(shape, dtype=torch.uint8))
        self.register_buffer("log_score", torch.full((rows,), -torch.inf, dtype=torch.float64))

    def lookup(self, ids: Tensor) -> Tensor:
        return unpack(self.labels[ids], self.width)

    def offer(self, ids: Tensor, rows: Tensor, log_score: Tensor) -> Tensor:
        """Keep the best row for each id, and return the share of offers that improved on it.

        Ranks must offer equally many rows. An id may repeat.
        """
        ids, packed, log_score = map(_from_all_ranks, (ids, pack(rows, self.largest), log_score))
        before = self.log_score[ids]
        self.log_score.scatter_reduce_(0, ids, log_score, "amax")
        wins = (log_score == self.log_score[ids]) & ((log_score > before) | before.isinf())
        # Offers for one id all write the same winner's label, so the order of writes is immaterial.
        places = torch.where(wins, torch.arange(len(ids), device=ids.device), -1)
        slots = torch.searchsorted(ids.sort().values, ids)
        winner = torch.full_like(places, -1).scatter_reduce_(0, slots, places, "amax")[slots]
        self.labels[ids] = torch.where(winner[:, None] >= 0, packed[winner], self.labels[ids])
        return (log_score > before).float().mean()


def _from_all_ranks(values: Tensor) -> Tensor:
    if not distributed.is_initialized():
        return values
    parts = [torch.empty_like(values) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, values.contiguous())
    return torch.cat(parts)

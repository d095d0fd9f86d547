"""The mean log score and the mean gap, over the queries that have an answer."""

import torch
from torch import Tensor
from torchmetrics import Metric


class FiniteMean(Metric):
    """The float64 mean of the finite values; NaN if there are none."""

    full_state_update = False
    total: Tensor
    count: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("total", torch.zeros((), dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("count", torch.zeros((), dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, *values: Tensor) -> None:
        measured = self.measure(*values)
        self.total += measured.nan_to_num(0, 0, 0).sum()
        self.count += measured.isfinite().sum()

    def measure(self, *values: Tensor) -> Tensor:
        return values[0]

    def compute(self) -> Tensor:
        return self.total / self.count


class MeanLogScore(FiniteMean):
    higher_is_better = True


class MeanGap(FiniteMean):
    """Updated with the scores found and the reference scores.

    >>> float(MeanGap()(torch.tensor([-11.0, 8.0]), torch.tensor([-10.0, 8.0])).round(decimals=4))
    0.05
    """

    higher_is_better = False

    def measure(self, *values: Tensor) -> Tensor:
        found, best = values
        return torch.where((found == best) & best.isfinite(), 0.0, (best - found) / best.abs())

"""The mean log score and the mean gap, over the queries that have an answer."""

from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import Metric

from anympe_lightning.core.queries import UNKNOWN

RATIO_BANDS = 4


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
        # Not in place: states that were reset in inference mode cannot be changed outside it.
        self.total = self.total + measured.nan_to_num(0, 0, 0).sum()
        self.count = self.count + measured.isfinite().sum()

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


class AnswerMetrics(nn.Module):
    """All that is reported of held-out answers, also for each band of query ratios."""

    def __init__(self) -> None:
        super().__init__()
        self.log_score, self.gap, self.answered = MeanLogScore(), MeanGap(), FiniteMean()
        self.bands = nn.ModuleList(MeanLogScore() for _ in range(RATIO_BANDS))

    def update(self, evidence: Tensor, found: Tensor, reference: Tensor) -> None:
        self.log_score.update(found)
        self.gap.update(found, reference)
        self.answered.update(found.isfinite().double())
        bands = ((evidence == UNKNOWN).float().mean(1) * RATIO_BANDS).ceil().clamp(min=1) - 1
        for band, metric in enumerate(self.bands.children()):
            assert isinstance(metric, MeanLogScore)
            metric.update(found[bands == band])

    def finish(self) -> dict[str, Tensor]:
        """The means over all ranks, with no empty band, after which counting starts again."""
        metrics: dict[str, Any] = {n: getattr(self, n) for n in ("log_score", "gap", "answered")}
        for band, metric in enumerate(self.bands, 1):
            metrics[f"log_score_ratio_to_{band / RATIO_BANDS:.2f}"] = metric
        values = {name: metric.compute() for name, metric in metrics.items()}
        for metric in metrics.values():
            metric.reset()
        return {name: v for name, v in values.items() if "ratio" not in name or not v.isnan()}

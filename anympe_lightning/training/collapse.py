"""Notice a student that has learned to ignore its evidence."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn
from torchmetrics import Metric

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.core.variables import Variables

FEWEST_QUERIES = 16  # fewer may have the same answer by chance
SAME = 0.02  # the variety of answers that are nearly all the same
LESS_VARIED = 0.1  # times the reference's variety, which is itself low on sparse data
WORSE = 1e-3  # the least gap that is worth a warning


class Variety(Metric):
    """The share of the answered cells that differ from their variable's commonest answer.

    It is NaN for a handful of queries.
    """

    full_state_update = False
    counts: Tensor
    queries: Tensor

    def __init__(self, variables: Variables) -> None:
        super().__init__()
        self._first_state = variables.offsets[:-1]
        for name, shape in (("counts", (variables.total_states,)), ("queries", ())):
            self.add_state(name, torch.zeros(shape, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, evidence: Tensor, answers: Tensor) -> None:
        answered = (evidence == UNKNOWN) & (answers >= 0)
        states = answers + torch.tensor(self._first_state, device=answers.device)
        self.counts = self.counts + states[answered].bincount(minlength=len(self.counts))
        self.queries = self.queries + answered.any(1).sum()

    def compute(self) -> Tensor:
        commonest = np.maximum.reduceat(self.counts.cpu().numpy(), self._first_state).sum()
        variety = 1 - int(commonest) / self.counts.sum()
        return variety.where(self.queries >= FEWEST_QUERIES, torch.nan)


class CollapseWatch(nn.Module):
    """Compares the variety of the student's answers with the reference's, and warns once."""

    def __init__(self, variables: Variables) -> None:
        super().__init__()
        self.student, self.reference = Variety(variables), Variety(variables)
        self._has_warned = False

    def update(self, evidence: Tensor, answers: Tensor, reference: Tensor) -> None:
        self.student.update(evidence, answers)
        self.reference.update(evidence, reference)

    def finish(self, gap: float, may_warn: bool) -> None:
        """Every rank must call this, after which counting starts again."""
        student, reference = float(self.student.compute()), float(self.reference.compute())
        self.student.reset()
        self.reference.reset()
        collapsed = student <= min(LESS_VARIED * reference, SAME) and gap > WORSE
        if collapsed and may_warn and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"the student gives nearly every query the same answer: {student:.1%} of its cells "
                f"differ from the commonest, against {reference:.1%} of the reference's, and its "
                f"gap is {gap:.2g}. If that lasts, try student.batch_norm, student.feature_rounds "
                "or a lower learning rate",
                stacklevel=2,
            )

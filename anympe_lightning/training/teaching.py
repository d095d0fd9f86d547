"""How GUIDE finds labels for each kind of student, and turns them into lessons."""

from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from anympe_lightning.config.settings import TrainingSettings
from anympe_lightning.models.base import Model
from anympe_lightning.solvers.autoregressive.beam import beam_rows
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.autoregressive import AutoregressiveStudent
from anympe_lightning.students.itself import TunedNetwork, anneal_logits
from anympe_lightning.students.objective import BestAnswers, QueryBatch
from anympe_lightning.students.student import Features, Student


class Lesson(NamedTuple):
    batch: QueryBatch
    features: Features
    labels: Tensor  # [rows, variables]
    possible: Tensor  # [rows] whether the label has a positive probability


class ByTuning:
    """The paper's: the teacher is a new copy of the student, tuned by ITSELF on the batch."""

    STUDENT_STEPS = 2

    def __init__(self, model: Model, student: Student, seed: int) -> None:
        self.model, self.student, self.seed = model, student, seed
        self.logs: dict[str, Tensor] = {}

    def answers(self, batch: QueryBatch, features: Features, settings: TrainingSettings) -> Tensor:
        teacher = TunedNetwork(self.student, batch, features, settings.teacher)
        best = teacher.run()
        self.logs["teacher_loss"] = batch.loss(teacher.logits, settings.teacher.alpha).mean()
        if settings.polish == "auto" and (self.model.circuit or self.model.factors):
            # The least effort: whatever is cheap to prove, and one step of search for the rest.
            evidence, options = batch.evidence.cpu().numpy(), Options(self.seed, 1e-9)
            answers = run_method("auto", self.model, evidence, options)
            rows, scores = torch.tensor(answers.states), torch.tensor(answers.log_score)
            best.keep_better(rows.to(best.rows.device), scores.to(best.rows.device))
        elif settings.polish != "none":
            anneal_logits(self.student.rounds(batch, teacher.logits), best, settings.per_query)
        return best.rows

    def note(self, lesson: Lesson, epoch: int) -> None:
        """Called once for each batch, when its labels are settled."""

    def exercise(self, lesson: Lesson) -> Lesson:
        """What the student's next step is to learn."""
        return lesson


class _Labelled(NamedTuple):
    unknown: Tensor
    labels: Tensor
    possible: Tensor
    model_logits: Tensor
    replies: Tensor


class BySearch(ByTuning):
    """The teacher is a polished beam, led by the student. The student rehearses its recent labels.

    Any part of a best answer, added to the evidence, leaves it the best, so each rehearsal reveals
    some cells anew.
    """

    STUDENT_STEPS = 24
    POLISH_ROUNDS = 3
    BATCHES_KEPT = 16
    PARTS = 4  # a step takes this share of a batch's number of rows: many small steps learn faster
    MOST_REVEALED = 0.1

    student: AutoregressiveStudent

    def __init__(self, model: Model, student: Student, seed: int) -> None:
        super().__init__(model, student, seed)
        self._recent: deque[_Labelled] = deque(maxlen=self.BATCHES_KEPT)
        self._epoch, self._size = -1, 1

    def answers(self, batch: QueryBatch, features: Features, settings: TrainingSettings) -> Tensor:
        evidence = batch.evidence.short().cpu().numpy()
        options = Options(
            student=self.student,
            beam_width=settings.teacher_width,
            beam_polish=self.POLISH_ROUNDS * (settings.polish == "auto"),
        )
        rows = beam_rows(self.model, evidence, options)
        states = torch.tensor(rows, device=batch.evidence.device).long()
        if settings.polish != "itself_per_query":
            return states
        logits = batch.encoding.logits_of(states)
        best = BestAnswers(batch, logits)
        return anneal_logits(self.student.rounds(batch, logits), best, settings.per_query).rows

    def note(self, lesson: Lesson, epoch: int) -> None:
        if epoch != self._epoch:  # a checkpoint does not hold them, and a resume must not differ
            self._recent.clear()
        batch, labels = lesson.batch, lesson.labels
        model_logits, replies = (
            self.student.model_logits(labels),
            self.student.replies(batch, labels),
        )
        self._recent.append(
            _Labelled(batch.unknown, labels, lesson.possible, model_logits, replies)
        )
        self._kept = _Labelled(*map(torch.cat, zip(*self._recent, strict=True)))
        self._epoch = epoch
        self._size = -(-max(len(part.labels) for part in self._recent) // self.PARTS)

    def exercise(self, lesson: Lesson) -> Lesson:
        device = lesson.labels.device
        chosen = torch.randint(len(self._kept.labels), [self._size], device=device)
        unknown, labels, possible, model_logits, replies = (part[chosen] for part in self._kept)
        share = self.MOST_REVEALED * torch.rand(self._size, 1, device=device)
        hidden = unknown & (torch.rand(unknown.shape, device=device) >= share)
        batch = self.student.batch(labels.masked_fill(hidden, -1))
        batch.replies = replies
        return Lesson(
            batch, self.student.features_along(batch, labels, model_logits), labels, possible
        )


def teaching_for(model: Model, student: Student, seed: int) -> ByTuning:
    return (BySearch if isinstance(student, AutoregressiveStudent) else ByTuning)(
        model, student, seed
    )

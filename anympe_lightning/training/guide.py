"""GUIDE (Algorithm 1 of the paper): a student learns from the best answers of a teacher."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from anympe_lightning.config.fields import changed
from anympe_lightning.config.settings import TrainingSettings
from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.students.autoregressive import AutoregressiveStudent
from anympe_lightning.students.objective import QueryBatch
from anympe_lightning.students.student import Features, Network
from anympe_lightning.training.labels import LabelDatabase
from anympe_lightning.training.student_module import StudentModule
from anympe_lightning.training.teaching import Lesson, teaching_for


class Guide(StudentModule):
    """Trains a student on the best answers that a teacher has found for each query.

    Override `loss` or `teach` to change either. `StudentModule` has the other keywords.

    Args:
        model: the model whose queries the student is to answer.
        network: `network(inputs, outputs)` makes the student's layers; by default a perceptron.
        teacher: changes to the teacher's ITSELF, such as `{"steps": 20}`.
        teacher_width: an autoregressive student's teacher is a beam instead, of this width.
        polish: what improves the teacher's answers: `auto`, `itself_per_query` or `none`.
        per_query: changes to that `itself_per_query`.

    Example:
        >>> import lightning
        >>> from anympe_lightning import QueryDataModule, learn
        >>> model = learn("clt", [[0, 0, 0], [1, 1, 1]] * 20)
        >>> guide, data = Guide(model), QueryDataModule(model, samples=64, predict=[[1, -1, -1]])
        >>> trainer = lightning.Trainer(max_epochs=1, barebones=True)
        >>> trainer.fit(guide, data)
        >>> trainer.predict(guide, data)[0].states.tolist()
        [[1, 1, 1]]
    """

    def __init__(
        self,
        model: Model,
        network: Network | None = None,
        *,
        teacher: Mapping[str, Any] | None = None,
        teacher_width: int = TrainingSettings.teacher_width,
        polish: str = TrainingSettings.polish,
        per_query: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(model, network, **keywords)
        self.settings = changed(
            self.settings, {"algorithm": "guide", "polish": polish, "teacher_width": teacher_width}
        )
        self.settings.teacher = changed(self.settings.teacher, teacher, "teacher.")
        self.settings.per_query = changed(self.settings.per_query, per_query, "per_query.")
        self.student.heed(self.settings.teacher, self.settings.per_query)
        self.hparams.update(
            teacher=asdict(self.settings.teacher), per_query=asdict(self.settings.per_query)
        )
        self.database = LabelDatabase(model.variables)
        self._teaching = teaching_for(model, self.student, self.options.seed)
        self.usual_steps = self._teaching.STUDENT_STEPS

    def loss(self, logits: Tensor, labels: Tensor, batch: QueryBatch) -> Tensor:
        """Each cell's cross-entropy, [rows, variables].

        The mean is then taken over the unknown cells of the rows that have a possible label.

        Args:
            logits: [rows, logits] the student's output.
            labels: [rows, variables] the states of the best answers known.
            batch: the queries, with their `evidence`, the `encoding` and the paper's `loss`.
        """
        if batch.replies is None:
            return batch.encoding.cross_entropy(logits, labels)
        target = AutoregressiveStudent.target(batch, labels, batch.replies)
        return batch.encoding.soft_cross_entropy(logits, target)

    def teach(self, batch: QueryBatch, features: Features) -> Tensor:
        """An answer to each query, as [rows, variables] states.

        The evidence is put back, the model scores the answers, and each replaces its query's label
        if it is better. By default the teacher is a new copy of the student, tuned by ITSELF on
        this batch, which is Algorithm 1's reset. For an autoregressive student it is a beam that the
        student leads. Either's answers are then polished.

        Args:
            batch: the queries; `batch.evidence` is [rows, variables], with -1 for unknown.
            features: what the student makes of them: `self.student(features)` gives its logits.
        """
        answers = self._teaching.answers(batch, features, self.settings)
        for name, value in self._teaching.logs.items():
            self.log(f"train/{name}", value)
        return answers

    def prepare(self, ids: Tensor, batch: QueryBatch, features: Features) -> Lesson:
        dataset = getattr(self.trainer.train_dataloader, "dataset", None)
        if isinstance(dataset, range):  # ours, whose ids need not be read from the device
            self.database.resize(len(dataset))
        else:
            self.database.make_room(ids)
        answers = torch.as_tensor(self.teach(batch, features), device=self.device)
        if answers.shape != batch.evidence.shape:
            raise InputError(
                f"teach: expected states of the shape {tuple(batch.evidence.shape)}, "
                f"found {tuple(answers.shape)}"
            )
        offered = batch.completed(answers.long().clamp(min=0).minimum(self.database.last_states))
        offered_score = batch.relaxation.log_score(offered)
        kept, kept_score = self.database.recall(ids, batch)
        improved = offered_score > kept_score
        labels = torch.where(improved[:, None], offered, kept)
        log_score = torch.maximum(offered_score, kept_score)
        self.database.store(ids, labels, log_score)
        possible = log_score > -torch.inf
        self.log("train/labels_improved", improved.float().mean())
        self.log("train/labels_possible", possible.float().mean())
        self.log("train/label_log_score", log_score.where(possible, torch.nan).nanmean())
        lesson = Lesson(batch, features, labels.clamp(min=0), possible)
        self._teaching.note(lesson, self.current_epoch)
        return lesson

    def mean_loss(self, lesson: Lesson) -> Tensor:
        batch, features, labels, possible = self._teaching.exercise(lesson)
        errors = self.loss(self.student(features), labels, batch)
        errors = errors[:, None] if errors.dim() == 1 else errors
        taught = batch.unknown & possible[:, None]
        return torch.where(taught, errors, 0).sum() / taught.sum().clamp(min=1)

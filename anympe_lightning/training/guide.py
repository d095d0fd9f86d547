"""GUIDE (Algorithm 1 of the paper): a student learns from the best answers of a teacher."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import torch
from torch import Tensor

from anympe_lightning.config.fields import changed
from anympe_lightning.config.settings import TrainingSettings
from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.itself import TunedNetwork, anneal_logits
from anympe_lightning.students.objective import QueryBatch
from anympe_lightning.students.student import Features, Network
from anympe_lightning.training.labels import LabelDatabase
from anympe_lightning.training.student_module import StudentModule


class Lesson(NamedTuple):
    batch: QueryBatch
    features: Features
    labels: Tensor  # [rows, variables]
    taught: Tensor  # [rows, variables] the unknown cells of the rows that have a possible label


class Guide(StudentModule):
    """Trains a student on the best answers that a teacher has found for each query.

    Override `loss` or `teach` to change either. `StudentModule` has the other keywords.

    Args:
        model: the model whose queries the student is to answer.
        network: `network(inputs, outputs)` makes the student's layers; by default a perceptron.
        teacher: changes to the teacher's ITSELF, such as `{"steps": 20}`.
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
        polish: str = TrainingSettings.polish,
        per_query: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(model, network, **keywords)
        self.settings = changed(self.settings, {"algorithm": "guide", "polish": polish})
        self.settings.teacher = changed(self.settings.teacher, teacher, "teacher.")
        self.settings.per_query = changed(self.settings.per_query, per_query, "per_query.")
        self.hparams.update(
            teacher=asdict(self.settings.teacher), per_query=asdict(self.settings.per_query)
        )
        self.database = LabelDatabase(model.variables)

    def loss(self, logits: Tensor, labels: Tensor, batch: QueryBatch) -> Tensor:
        """Each cell's cross-entropy, [rows, variables].

        The mean is then taken over the unknown cells of the rows that have a possible label.

        Args:
            logits: [rows, logits] the student's output.
            labels: [rows, variables] the states of the best answers known.
            batch: the queries, with their `evidence`, the `encoding` and the paper's `loss`.
        """
        return batch.encoding.cross_entropy(logits, labels)

    def teach(self, batch: QueryBatch, features: Features) -> Tensor:
        """An answer to each query, as [rows, variables] states.

        The evidence is put back, the model scores the answers, and each replaces its query's label
        if it is better. By default the teacher is a new copy of the student, tuned by ITSELF on
        this batch, which is Algorithm 1's reset; its answers are then polished.

        Args:
            batch: the queries; `batch.evidence` is [rows, variables], with -1 for unknown.
            features: what the student makes of them: `self.student(features)` gives its logits.
        """
        settings = self.settings
        teacher = TunedNetwork(self.student, batch, features, settings.teacher)
        best = teacher.run()
        self.log("train/teacher_loss", batch.loss(teacher.logits, settings.teacher.alpha).mean())
        if settings.polish == "auto" and (self.model.circuit or self.model.factors):
            # The least effort: whatever is cheap to prove, and one step of search for the rest.
            evidence, options = batch.evidence.cpu().numpy(), Options(self.options.seed, 1e-9)
            answers = run_method("auto", self.model, evidence, options)
            rows, scores = torch.tensor(answers.states), torch.tensor(answers.log_score)
            best.keep_better(rows.to(self.device), scores.to(self.device))
        elif settings.polish != "none":
            anneal_logits(self.student.rounds(batch, teacher.logits), best, settings.per_query)
        return best.rows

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
        return Lesson(batch, features, labels.clamp(min=0), batch.unknown & possible[:, None])

    def mean_loss(self, lesson: Lesson) -> Tensor:
        errors = self.loss(self.student(lesson.features), lesson.labels, lesson.batch)
        errors = errors[:, None] if errors.dim() == 1 else errors
        return torch.where(lesson.taught, errors, 0).sum() / lesson.taught.sum().clamp(min=1)

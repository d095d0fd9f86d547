"""GUIDE (Algorithm 1 of the paper): a student learns from the best answers of a tuned teacher."""

import torch

from anympe_lightning.models.base import Model
from anympe_lightning.runs.config import RunConfig
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.itself import TunedNetwork, anneal_logits
from anympe_lightning.students.objective import BestAnswers, QueryBatch
from anympe_lightning.students.student import Features, Student
from anympe_lightning.training.data import QueryData, TrainingBatch
from anympe_lightning.training.labels import LabelDatabase
from anympe_lightning.training.student_module import StudentModule


class Guide(StudentModule):
    def __init__(self, model: Model, student: Student, config: RunConfig, data: QueryData) -> None:
        super().__init__(model, student, config, data.fingerprint)
        self.database = LabelDatabase(data.query_count, model.variables)

    def training_step(self, queries: TrainingBatch) -> None:
        batch = self.student.batch(queries.evidence)
        features = self.student.features(batch)
        best = self._teach(batch, features)
        improved = self.database.offer(queries.ids, best.rows, best.log_score)
        labels = self.database.lookup(queries.ids).clamp(min=0)
        for _ in range(self.config.training.student_steps):
            errors = batch.encoding.cross_entropy(self.student(features), labels)
            loss = (errors * batch.unknown).sum() / batch.unknown.sum().clamp(min=1)
            self.descend(loss)
        label_scores = self.database.log_score[queries.ids]
        self.log("train/student_loss", loss, prog_bar=True)
        self.log("train/labels_improved", improved)
        self.log("train/label_log_score", label_scores.nan_to_num(neginf=torch.nan).nanmean())

    def _teach(self, batch: QueryBatch, features: Features) -> BestAnswers:
        """Each batch's teacher is a new copy of the student, which is Algorithm 1's reset.

        It is not a submodule: DDP would synchronise it, and its steps would count as ours.
        """
        settings = self.config.training
        teacher = TunedNetwork(self.student, batch, features, settings.teacher)
        best = teacher.run()
        self.log("train/teacher_loss", batch.loss(teacher.logits, settings.teacher.alpha).mean())
        compiled = self.model.circuit or self.model.factors
        if settings.polish == "auto" and compiled:
            # The least effort: whatever is cheap to prove, and one step of search for the rest.
            evidence, options = (
                batch.evidence.short().cpu().numpy(),
                Options(self.config.seed, 1e-9),
            )
            answers = run_method("auto", self.model, evidence, options)
            rows, scores = torch.tensor(answers.states), torch.tensor(answers.log_score)
            best.keep_better(rows.to(self.device), scores.to(self.device))
        elif settings.polish != "none":
            anneal_logits(batch, teacher.logits, best, settings.per_query)
        return best

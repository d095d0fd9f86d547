"""SSMP: one network trained directly on the self-supervised loss."""

from anympe_lightning.training.data import TrainingBatch
from anympe_lightning.training.student_module import StudentModule


class Ssmp(StudentModule):
    def training_step(self, queries: TrainingBatch) -> None:
        batch = self.student.batch(queries.evidence)
        features = self.student.features(batch)
        for _ in range(self.config.training.student_steps):
            loss = batch.loss(self.student(features), self.config.training.alpha).mean()
            self.descend(loss)
        self.log("train/student_loss", loss, prog_bar=True)

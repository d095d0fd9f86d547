"""SSMP: one network trained directly on the self-supervised loss."""

from typing import Any

from torch import Tensor

from anympe_lightning.config.fields import changed
from anympe_lightning.config.settings import TrainingSettings
from anympe_lightning.models.base import Model
from anympe_lightning.students.objective import QueryBatch
from anympe_lightning.students.student import Features, Network
from anympe_lightning.training.student_module import StudentModule


class Ssmp(StudentModule):
    """Trains a student to raise the model's relaxed score, with no teacher and no labels.

    Override `loss` to change it. `StudentModule` has the other keywords.

    Args:
        model: the model whose queries the student is to answer.
        network: `network(inputs, outputs)` makes the student's layers; by default a perceptron.
        alpha: the weight of the penalty on the entropy of the student's answers.

    Example:
        >>> import lightning
        >>> from anympe_lightning import QueryDataModule, learn
        >>> model = learn("clt", [[0, 0, 0], [1, 1, 1]] * 20)
        >>> ssmp, data = Ssmp(model, hidden=[16]), QueryDataModule(model, samples=64)
        >>> lightning.Trainer(max_epochs=1, barebones=True).fit(ssmp, data)
        >>> ssmp.predictor().predict([[1, -1, -1]], "single_pass").states.tolist()
        [[1, 1, 1]]
    """

    def __init__(
        self,
        model: Model,
        network: Network | None = None,
        *,
        alpha: float = TrainingSettings.alpha,
        **keywords: Any,
    ) -> None:
        if str(keywords.get("kind", "auto")).lower() == "auto":  # the other kind needs labels
            keywords["kind"] = "perceptron"
        super().__init__(model, network, **keywords)
        self.settings = changed(self.settings, {"algorithm": "ssmp", "alpha": alpha})

    def loss(self, logits: Tensor, batch: QueryBatch) -> Tensor:
        """Minus each query's relaxed log score, plus alpha × its entropy: [rows].

        Args:
            logits: [rows, logits] the student's output.
            batch: the queries, with their `evidence`, the `encoding` and the paper's `loss`.
        """
        return batch.loss(logits, self.settings.alpha)

    def prepare(self, ids: Tensor, batch: QueryBatch, features: Features) -> Any:
        return batch, features

    def mean_loss(self, lesson: tuple[QueryBatch, Features]) -> Tensor:
        batch, features = lesson
        return self.loss(self.student(features), batch).mean()

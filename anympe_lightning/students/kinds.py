"""Which kind of student a model gets, and which ITSELF a student gets."""

from dataclasses import replace

from torch import Tensor

from anympe_lightning.config.settings import ItselfSettings, StudentSettings
from anympe_lightning.models.base import Model
from anympe_lightning.students.autoregressive import AutoregressiveStudent
from anympe_lightning.students.itself import TunedNetwork, Tuning
from anympe_lightning.students.itself_autoregressive import TunedLookahead
from anympe_lightning.students.layers import gradients_allowed
from anympe_lightning.students.objective import BestAnswers, QueryBatch
from anympe_lightning.students.student import Network, Student

PERCEPTRON_ONLY = ("dropout", "batch_norm", "feature_rounds", "output_rounds")


def make_student(
    model: Model, settings: StudentSettings, seed: int = 0, network: Network | None = None
) -> Student:
    """`auto` is autoregressive where the model is, unless the settings describe a perceptron."""
    if settings.kind == "auto":
        usual = all(
            getattr(settings, key) == getattr(StudentSettings, key) for key in PERCEPTRON_ONLY
        )
        suits = model.autoregressive and usual and settings.hidden
        settings = replace(settings, kind="autoregressive" if suits else "perceptron")
    kind = AutoregressiveStudent if settings.kind == "autoregressive" else Student
    return kind(model, settings, seed, network)


def tuning(student: Student, batch: QueryBatch, settings: ItselfSettings, seed: int = 0) -> Tuning:
    if isinstance(student, AutoregressiveStudent) and settings.gradient == "best_reply":
        return TunedLookahead(student, batch, settings, seed)
    return TunedNetwork(student, batch, student.features(batch), settings)


def itself_curve(student: Student, evidence: Tensor, settings: ItselfSettings) -> list[float]:
    """The mean best score of the answered queries, after each step."""
    curve: list[float] = []

    def record(best: BestAnswers) -> None:
        scores = best.log_score
        curve.append(scores[scores.isfinite()].mean().item())

    with gradients_allowed():
        tuning(student, student.batch(evidence.clone()), settings).run(record)
    return curve

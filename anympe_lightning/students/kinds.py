"""Which kind of student a model gets."""

from dataclasses import replace

from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.models.base import Model
from anympe_lightning.students.autoregressive import AutoregressiveStudent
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

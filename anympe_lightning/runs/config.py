"""The schema of a run's config. docs/configuration.md explains each setting."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from anympe_lightning.config.fields import bounded, one_of
from anympe_lightning.config.settings import (
    DataSettings,
    ItselfSettings,
    PerQuerySettings,
    StudentSettings,
    TrainingSettings,
    WandbSettings,
)
from anympe_lightning.solvers import METHODS
from anympe_lightning.solvers.settings import SolverSettings

TRAINER_CLASSES = ("callbacks", "logger", "plugins", "profiler", "strategy", "accelerator")


@dataclass
class ModelClass:
    class_path: str | None = None
    init_args: dict[str, Any] = field(default_factory=dict)
    weights: str | None = None  # a .safetensors file of the module's state


@dataclass
class RunConfig(SolverSettings):
    CLASS_KEYS: ClassVar = (
        *("student.network", "training.algorithm", "optimizer", "lr_scheduler"),
        *(f"trainer.{key}" for key in TRAINER_CLASSES),
    )

    model_file: str | None = None
    model_class: ModelClass = field(default_factory=ModelClass)
    sum_out: Any = None  # marginal MAP: names, or a UAI .query file
    map_variables: Any = None
    run_dir: str | None = None
    data: DataSettings = field(default_factory=DataSettings)
    student: StudentSettings = field(default_factory=StudentSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    optimizer: Any = None
    lr_scheduler: Any = None
    itself: ItselfSettings = field(default_factory=ItselfSettings)
    itself_per_query: PerQuerySettings = field(default_factory=PerQuerySettings)
    method: str | None = one_of(None, METHODS)
    predict_batch_size: int | None = bounded(None, 1)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    trainer: dict[str, Any] = field(default_factory=dict)

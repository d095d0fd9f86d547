"""The schema of a run's config. docs/configuration.md explains each setting."""

from dataclasses import dataclass, field
from typing import Any

from anympe_lightning.config.settings import (
    ItselfSettings,
    PerQuerySettings,
    StudentSettings,
    WandbSettings,
    bounded,
    one_of,
)
from anympe_lightning.solvers import METHODS


@dataclass
class DataSettings:
    train: str | None = None
    validation: str | None = None
    test: str | None = None
    id_columns: list[str] = field(default_factory=list)  # left out of the rows above
    query_ratio: Any = bounded(None, 1e-9, 1)  # one ratio, [low, high], or None for every ratio
    query_variables: list[str] | None = None  # a fixed partition instead
    samples: int = bounded(16384, 1)
    held_out_samples: int = bounded(256, 1)
    one_chain: bool = False
    batch_size: int | None = bounded(512, 1)  # a rank; None sizes it from the free GPU memory


@dataclass
class TrainingSettings:
    algorithm: str = one_of("guide", ["guide", "ssmp"])
    learning_rate: float = bounded(1e-3, 0)
    weight_decay: float = bounded(1.0, 0)
    plateau_factor: float = bounded(0.9, 1e-6, 0.999999)
    plateau_patience: int = bounded(1, 0)
    alpha: float = bounded(0.0, 0)  # SSMP's entropy penalty; GUIDE's is the teacher's
    student_steps: int = bounded(2, 1)
    teacher: ItselfSettings = field(default_factory=lambda: ItselfSettings(steps=5))
    per_query: PerQuerySettings = field(default_factory=lambda: PerQuerySettings(steps=60))
    polish: str = one_of("auto", ["auto", "itself_per_query", "none"])


@dataclass
class ModelClass:
    class_path: str | None = None
    init_args: dict[str, Any] = field(default_factory=dict)
    weights: str | None = None  # a .safetensors file of the module's state


@dataclass
class RunConfig:
    model_file: str | None = None
    model_class: ModelClass = field(default_factory=ModelClass)
    sum_out: Any = None  # marginal MAP: names, or a UAI .query file
    map_variables: Any = None
    run_dir: str | None = None
    seed: int = bounded(0, 0, 2**32 - 1)
    data: DataSettings = field(default_factory=DataSettings)
    student: StudentSettings = field(default_factory=StudentSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    itself: ItselfSettings = field(default_factory=ItselfSettings)
    itself_per_query: PerQuerySettings = field(default_factory=PerQuerySettings)
    method: str | None = one_of(None, METHODS)
    time_limit: float | None = bounded(None, 1e-9)
    start: str | None = one_of(None, METHODS)
    memory_budget_mb: float = bounded(1024.0, 1e-6)
    enumeration_limit: int = bounded(1024, 0)
    predict_batch_size: int | None = bounded(None, 1)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    trainer: dict[str, Any] = field(default_factory=dict)

"""The settings of the student, of ITSELF and of training. docs/configuration.md explains each."""

from dataclasses import dataclass, field
from typing import Any

from anympe_lightning.config.fields import bounded, one_of


@dataclass
class StudentSettings:
    hidden: list[int] = bounded([512], 1)
    dropout: float = bounded(0.2, 0, 0.99)
    # Rounds before and after the network. With none, it is the paper's plain network.
    feature_rounds: int = bounded(16, 0)
    output_rounds: int = bounded(8, 0)
    network: Any = None  # a class of the user's, in place of the perceptron
    rounds: str = one_of("auto", ["auto", "mean_field", "max_product"])
    batch_norm: bool = False  # in the perceptron's hidden layers
    kind: str = one_of("auto", ["auto", "perceptron", "autoregressive"])


@dataclass
class ItselfSettings:
    steps: int = bounded(100, 0)
    learning_rate: float = bounded(3e-3, 0)
    layers: int | None = bounded(None, 1)  # tune only this many top layers
    alpha: float = bounded(0.0, 0)  # the weight of the entropy penalty
    temperature: float = bounded(0.8, 0)  # an entropy bonus that fades, in mean couplings
    tolerance: float = bounded(1e-5, 0)  # stop when the loss changes by less than this share
    cuda_graph: bool = True  # false turns all capture off, for a model that cannot bear it
    group_size: int | None = bounded(None, 1)  # queries that share one tuned network
    gradient: str = one_of("best_reply", ["best_reply", "paper"])


@dataclass
class PerQuerySettings:
    steps: int = bounded(150, 0)
    first_temperature: float = bounded(0.6, 1e-6)
    last_temperature: float = bounded(0.03, 1e-6)
    cuda_graph: bool = True


@dataclass
class DataSettings:
    train: str | None = None
    validation: str | None = None
    test: str | None = None
    id_columns: list[str] = field(default_factory=list)  # left out of the rows above
    query_ratio: Any = bounded(None, 1e-9, 1)  # one ratio, [low, high], or None for every ratio
    query_variables: list[str] | None = None  # a fixed partition instead
    samples: int | None = bounded(None, 1)  # by default, as suits the model
    held_out_samples: int = bounded(256, 1)
    one_chain: bool = False
    batch_size: int | None = bounded(None, 1)  # a rank; None shares 512 between the ranks
    seed: int | None = bounded(None, 0, 2**32 - 1)  # by default the run's


@dataclass
class TrainingSettings:
    algorithm: Any = "guide"  # or ssmp, or a class of the user's
    learning_rate: float = bounded(1e-3, 0)
    weight_decay: float = bounded(1.0, 0)
    plateau_factor: float = bounded(0.9, 1e-6, 0.999999)
    plateau_patience: int = bounded(1, 0)
    alpha: float = bounded(0.0, 0)  # SSMP's entropy penalty; GUIDE's is the teacher's
    student_steps: int | None = bounded(None, 1)  # by default, as suits the student
    teacher: ItselfSettings = field(default_factory=lambda: ItselfSettings(steps=5))
    per_query: PerQuerySettings = field(default_factory=lambda: PerQuerySettings(steps=60))
    polish: str = one_of("auto", ["auto", "itself_per_query", "none"])
    teacher_width: int = bounded(32, 1)  # of the beam that teaches an autoregressive student


@dataclass
class WandbSettings:
    project: str | None = None  # naming one turns logging on
    entity: str | None = None
    name: str | None = None
    tags: list[str] = field(default_factory=list)

"""The settings of the student and of ITSELF, which configs and checkpoints hold as plain values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


def bounded(default: Any, least: float, most: float = float("inf")) -> Any:
    """A field whose numbers the config loader holds to a range."""
    metadata = {"range": (least, most)}
    if isinstance(default, list):
        return field(default_factory=lambda: list(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def one_of(default: Any, choices: Iterable[str]) -> Any:
    """A field that the config loader holds to these lower-case choices, typed in any case."""
    return field(default=default, metadata={"choices": tuple(choices)})


@dataclass
class StudentSettings:
    hidden: list[int] = bounded([512], 1)
    dropout: float = bounded(0.2, 0, 0.99)
    # Mean-field rounds before and after the network. With none, it is the paper's plain network.
    feature_rounds: int = bounded(16, 0)
    output_rounds: int = bounded(8, 0)


@dataclass
class ItselfSettings:
    steps: int = bounded(100, 0)
    learning_rate: float = bounded(1e-3, 0)
    layers: int | None = bounded(None, 1)  # tune only this many top layers
    alpha: float = bounded(0.0, 0)  # the weight of the entropy penalty
    temperature: float = bounded(0.3, 0)  # an entropy bonus that fades, in mean couplings
    tolerance: float = bounded(1e-5, 0)  # stop when the loss changes by less than this share
    cuda_graph: bool = True  # turn off for a model of your own that cannot be captured
    group_size: int | None = bounded(None, 1)  # queries that share one tuned network


@dataclass
class PerQuerySettings:
    steps: int = bounded(150, 0)
    first_temperature: float = bounded(0.6, 1e-6)
    last_temperature: float = bounded(0.03, 1e-6)
    cuda_graph: bool = True


@dataclass
class WandbSettings:
    project: str | None = None  # naming one turns logging on
    entity: str | None = None
    name: str | None = None
    tags: list[str] = field(default_factory=list)

"""A run's config, from its checkpoint, then its config files, then its flags."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import nn

from anympe_lightning.config.classes import find_class
from anympe_lightning.config.merging import Layer, Merged
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.runs.config import RunConfig
from anympe_lightning.students.checkpoint import Checkpoint, read_checkpoint

# What a checkpoint's trainer section hands on: numbers and words, never classes or devices.
LIMITS = ("max_epochs", "min_epochs", "max_steps", "min_steps", "max_time", "limit_train_batches")
SHAPE_TRAINING = (
    "precision",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "accumulate_grad_batches",
)


def configure(
    layers: Sequence[Layer], ckpt_path: str | None, fitting: bool = False
) -> tuple[Merged[RunConfig], Checkpoint | None]:
    layers = list(map(_with_one_seed, layers))
    if ckpt_path is None:
        return _merged(layers), None
    for source, values in layers:  # the user names it, so the checkpoint may use it
        named = values.get("model_class")
        if isinstance(named, dict) and named.get("class_path"):
            with located(source):
                find_class(str(named["class_path"]), nn.Module)
    checkpoint = read_checkpoint(ckpt_path)
    stored: dict[str, Any] = {**checkpoint.config, "model_file": None, "wandb": {}}
    if (folder := Path(ckpt_path).absolute().parent).name == "checkpoints":
        stored["run_dir"] = str(folder.parent)  # the stored path may be relative, or have moved
    stored["trainer"] = {
        key: value
        for key, value in stored.get("trainer", {}).items()
        if key in LIMITS + SHAPE_TRAINING * fitting and "class_path" not in str(value)
    }
    merged = _merged([Layer(ckpt_path, stored), *layers])
    if merged.config.student.kind == "auto":
        merged.config.student.kind = stored["student"]["kind"]
    for key, value in asdict(merged.config.student).items():
        if key != "network" and value != stored["student"].get(key, value):
            message = f"expected {stored['student'][key]} as in {ckpt_path}, found {value}"
            raise merged.error(f"student.{key}", message)
    return merged, checkpoint


def _merged(layers: Sequence[Layer]) -> Merged[RunConfig]:
    merged = Merged(RunConfig, layers)
    training = merged.config.training
    if isinstance(training.algorithm, str) and "." not in training.algorithm:
        if training.algorithm.lower() not in ("guide", "ssmp"):
            expected = "expected one of guide, ssmp, or the class path of a subclass of either"
            raise merged.error("training.algorithm", f"{expected}, found {training.algorithm!r}")
        training.algorithm = training.algorithm.lower()
    return merged


def _with_one_seed(layer: Layer) -> Layer:
    """`seed_everything` is LightningCLI's name for `seed`. Runs are always seeded."""
    values = dict(layer.values)
    seed = values.pop("seed_everything", None)
    if not isinstance(seed, bool | None) and values.setdefault("seed", seed) != seed:
        raise InputError(f"{layer.source}: expected seed or seed_everything, found both")
    return Layer(layer.source, values)

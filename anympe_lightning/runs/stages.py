"""Fit, validate, test and predict, from layers of config."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger

from anympe_lightning.runs.answer_writer import AnswerWriter
from anympe_lightning.callbacks.dashboard import Dashboard
from anympe_lightning.callbacks.dashboard import finish
from anympe_lightning.callbacks.dashboard import log_predictions
from anympe_lightning.callbacks.dashboard import wandb_logger
from anympe_lightning.callbacks.run_files import MetricsFile
from anympe_lightning.callbacks.run_files import RunFiles
from anympe_lightning.callbacks.run_files import last_checkpoint
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.core.errors import InputError
from anympe_lightning.config.merging import Layer
from anympe_lightning.config.merging import Merged
from anympe_lightning.core.files import require_writable
from anympe_lightning.core.frames import answers_frame
from anympe_lightning.runs.job import AnswerJob
from anympe_lightning.runs.job import batch_size
from anympe_lightning.formats.models.made import read_weights
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.tables.query_files import query_batches
from anympe_lightning.formats.tables.summed import find_variables
from anympe_lightning.formats.tables.summed import summed_columns
from anympe_lightning.models.base import Model
from anympe_lightning.models.torch_module import ModuleModel
from anympe_lightning.students.checkpoint import Checkpoint
from anympe_lightning.students.checkpoint import read_checkpoint
from anympe_lightning.students.student import Student
from anympe_lightning.runs.config import ModelClass
from anympe_lightning.runs.config import RunConfig
from anympe_lightning.training.data import QueryData
from anympe_lightning.training.guide import Guide
from anympe_lightning.training.student_module import StudentModule
from anympe_lightning.training.ssmp import Ssmp
from anympe_lightning.runs.trainer import RESUMED_KEYS
from anympe_lightning.runs.trainer import build_trainer
from anympe_lightning.runs.trainer import running


def configure(
    layers: Sequence[Layer], ckpt_path: str | None, fitting: bool = False
) -> tuple[Merged[RunConfig], Checkpoint | None]:
    """The order is checkpoint, then config files, then flags."""
    if ckpt_path is None:
        return Merged(RunConfig, layers), None
    for source, values in layers:
        if isinstance(values.get("model_class"), dict):
            _import_named_class(source, values["model_class"].get("class_path"))
    checkpoint = read_checkpoint(ckpt_path)
    stored: dict[str, Any] = {**checkpoint.config, "model_file": None, "wandb": {}}
    if (folder := Path(ckpt_path).absolute().parent).name == "checkpoints":
        stored["run_dir"] = str(folder.parent)  # the stored path may be relative, or have moved
    resumed = (*RESUMED_KEYS, "precision") if fitting else RESUMED_KEYS
    stored["trainer"] = {
        key: value
        for key, value in stored["trainer"].items()
        if key in resumed and not isinstance(value, dict | list)
    }
    merged = Merged(RunConfig, [Layer(ckpt_path, stored), *layers])
    for key, value in asdict(merged.config.student).items():
        if value != stored["student"].get(key, value):
            message = f"expected {stored['student'][key]} as in {ckpt_path}, found {value}"
            raise merged.error(f"student.{key}", message)
    return merged, checkpoint


def fit(layers: Sequence[Layer], ckpt_path: str | None = None) -> Path | None:
    """Returns the checkpoint's path on rank 0."""
    merged, checkpoint = configure(layers, ckpt_path, fitting=True)
    config = merged.config
    run_dir = _claim_run_dir(config, ckpt_path)
    model = _model_to_fit(config, checkpoint)
    data = _query_data(model, config)
    if data.summed.any() and not model.circuit:
        raise InputError(f"training for marginal MAP needs a circuit, and this is a {model.kind}")
    for key in (
        "sum_out",
        "map_variables",
    ):  # as names, so that the checkpoint needs no .query file
        if (names := getattr(config, key)) is not None:
            places = find_variables(names, model.variables)
            setattr(config, key, [model.variables.names[place] for place in places])
    if checkpoint:
        _require_same_run(config, checkpoint, data)
        _warn_of_dropped_settings(config, checkpoint)
    student = Student(model, config.student, config.seed)
    module = (
        Guide(model, student, config, data)
        if config.training.algorithm == "guide"
        else Ssmp(model, student, config, data.fingerprint)
    )
    metrics = MetricsFile(run_dir, resumed=checkpoint is not None)
    callbacks: list[Callback] = [RunFiles(run_dir, asdict(config))]
    if dashboard := _dashboard(config, run_dir, "fit"):
        callbacks.append(Dashboard(dashboard, run_dir))
    trainer = build_trainer(merged, callbacks, [metrics, *filter(None, [dashboard])])
    with running(trainer, merged):
        trainer.fit(module, data, ckpt_path=ckpt_path, weights_only=True)
    if trainer.global_step == 0:
        trainer.save_checkpoint(last_checkpoint(run_dir), weights_only=False)
    if dashboard and trainer.is_global_zero:
        finish(dashboard)
    return last_checkpoint(run_dir) if trainer.is_global_zero else None


def evaluate(stage: str, layers: Sequence[Layer], ckpt_path: str) -> dict[str, float]:
    merged, module = _restored(layers, ckpt_path)
    data = _query_data(module.model, merged.config)
    trainer = build_trainer(merged, [])
    with running(trainer, merged):
        (metrics,) = (trainer.validate if stage == "validate" else trainer.test)(module, data)
    return dict(metrics)


def predict(
    layers: Sequence[Layer], ckpt_path: str, queries: str, output: str, carry: Sequence[str] = ()
) -> AnswerJob | None:
    """Returns the finished job on rank 0."""
    merged, module = _restored(layers, ckpt_path)
    variables = module.model.variables
    weights = [float(weight.double().sum()) for weight in module.student.state_dict().values()]
    recipe = repr(
        [
            module.model.fingerprint,
            weights,
            {**asdict(merged.config), "trainer": None, "wandb": None, "run_dir": None},
        ]
    )
    size = merged.config.predict_batch_size or batch_size(len(variables), merged.config.time_limit)
    summed = summed_columns(variables, merged.config.sum_out, merged.config.map_variables)
    read = partial(query_batches, queries, variables, size, carry)
    job = AnswerJob(read, variables, summed, output, recipe)
    trainer = build_trainer(merged, [AnswerWriter(job)])
    with running(trainer, merged):
        batches = _UnfinishedBatches(job, trainer, len(variables))
        trainer.predict(module, batches, return_predictions=False)
    if not trainer.is_global_zero:
        return None
    if dashboard := _dashboard(merged.config, Path(output).parent, "predict"):
        first = answers_frame(job.first_batch, variables, {})
        log_predictions(dashboard, job.statuses, first, job.first_batch.log_score)
    return job


class _UnfinishedBatches:
    """This rank's batches. A rank with none gets an empty one, so that it meets the others."""

    def __init__(self, job: AnswerJob, trainer: Trainer, width: int) -> None:
        self.job, self.trainer, self.width = job, trainer, width

    def _indices(self) -> list[int]:
        return self.job.unfinished(self.trainer.global_rank, self.trainer.world_size)

    def __len__(self) -> int:
        return max(1, len(self._indices()))

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        indices = self._indices()
        nothing = -1, np.empty((0, self.width), np.int16)
        return self.job.batches(indices) if indices else iter([nothing])


def _restored(layers: Sequence[Layer], ckpt_path: str) -> tuple[Merged[RunConfig], StudentModule]:
    merged, checkpoint = configure(layers, ckpt_path)
    assert checkpoint is not None
    named = merged.config.model_file
    if named not in (None, checkpoint.config["model_file"]) and (
        load_model(named).fingerprint != checkpoint.model.fingerprint
    ):
        raise merged.error("model_file", f"{named} is not the model in the checkpoint")
    return merged, StudentModule(checkpoint.model, checkpoint.student, merged.config)


def _claim_run_dir(config: RunConfig, ckpt_path: str | None) -> Path:
    if config.run_dir is None:
        raise InputError("expected --run_dir, the folder for this run's files")
    last = last_checkpoint(config.run_dir)
    if last.exists() and not (ckpt_path and last.parent.samefile(Path(ckpt_path).parent)):
        raise InputError(
            f"{config.run_dir} already holds a run; choose another --run_dir, "
            f"or resume it with --ckpt_path {last}"
        )
    return Path(config.run_dir)


def _model_to_fit(config: RunConfig, checkpoint: Checkpoint | None) -> Model:
    if config.model_file:
        model = load_model(config.model_file)
    elif checkpoint:
        model, config.model_file = checkpoint.model, checkpoint.config["model_file"]
    elif config.model_class.class_path:
        model = _custom_model(config.model_class)
    else:
        raise InputError("expected --model_file, the model to train for")
    assert config.run_dir is not None
    require_writable(last_checkpoint(config.run_dir))
    return model


def _require_same_run(config: RunConfig, checkpoint: Checkpoint, data: QueryData) -> None:
    if data.model.fingerprint != checkpoint.model.fingerprint:
        raise InputError(f"cannot resume: {config.model_file} is not the model in the checkpoint")
    if data.fingerprint != checkpoint.data_fingerprint:
        raise InputError(
            "cannot resume: the training rows, their masks or the seed differ from the checkpoint's"
        )
    if config.training.algorithm != checkpoint.config["training"]["algorithm"]:
        raise InputError("cannot resume: training.algorithm differs from the checkpoint's")


def _warn_of_dropped_settings(config: RunConfig, checkpoint: Checkpoint) -> None:
    before = checkpoint.config
    dropped = [
        f"trainer.{key}"
        for key in ("callbacks", "logger", "plugins")
        if before["trainer"].get(key) and key not in config.trainer
    ]
    if before["wandb"]["project"] and not config.wandb.project:
        dropped.append("wandb")
    if dropped:
        warnings.warn(
            f"resuming without {', '.join(dropped)}; to keep every setting, add --config with "
            "the run's config.yaml",
            stacklevel=2,
        )


def _query_data(model: Model, config: RunConfig) -> QueryData:
    summed = summed_columns(model.variables, config.sum_out, config.map_variables)
    return QueryData(model, config.data, config.seed, summed)


def _import_named_class(source: str, class_path: object) -> None:
    """The user named it, so its module may be imported, also from the current folder."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        import_module(str(class_path).rpartition(".")[0]) if class_path else None
    except (ImportError, ValueError) as error:
        raise InputError(f"{source}: cannot import {class_path}: {error}") from None


def _custom_model(settings: ModelClass) -> Model:
    _import_named_class("model_class", settings.class_path)
    weights = read_weights(settings.weights)[0] if settings.weights else None
    return ModuleModel.from_class(str(settings.class_path), settings.init_args, weights)


def _dashboard(config: RunConfig, folder: Path, job: str) -> WandbLogger | None:
    return wandb_logger(config.wandb, folder, job, asdict(config)) if config.wandb.project else None

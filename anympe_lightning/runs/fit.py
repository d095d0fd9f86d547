"""`fit`, `validate` and `test`, from layers of config."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from operator import attrgetter
from pathlib import Path

from lightning.pytorch import Callback, seed_everything
from lightning.pytorch.loggers import Logger

from anympe_lightning.callbacks.dashboard import Dashboard, finish, wandb_logger
from anympe_lightning.callbacks.metrics_file import MetricsFile
from anympe_lightning.callbacks.run_files import ConfigFile, LastCheckpoint, last_checkpoint
from anympe_lightning.config.classes import NOT_STORED, is_same_class
from anympe_lightning.config.merging import Layer, Merged, file_layer
from anympe_lightning.core.claims import claimed
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import require_writable
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.models.made import read_weights
from anympe_lightning.models.base import Model
from anympe_lightning.models.torch_module import ModuleModel
from anympe_lightning.runs.config import RunConfig
from anympe_lightning.runs.configure import configure
from anympe_lightning.runs.modules import build_data, build_module, restored_module
from anympe_lightning.runs.slurm import JobMark, requeued_checkpoint
from anympe_lightning.runs.trainer import build_trainer, is_on, running
from anympe_lightning.students.checkpoint import Checkpoint
from anympe_lightning.training.data import QueryDataModule
from anympe_lightning.training.guide import Guide
from anympe_lightning.training.student_module import StudentModule

_IN_EVERY_RUN = {"model_class", "itself_per_query", "trainer", "wandb"}  # of its config.yaml
_MACHINE_KEYS = ("accelerator", "devices", "num_nodes", "strategy", "enable_progress_bar")


def fit(layers: Sequence[Layer], ckpt_path: str | None = None) -> Path | None:
    """Returns the checkpoint's path on rank 0, if one was written."""
    merged, checkpoint = configure(layers, ckpt_path, fitting=True)
    if requeued := requeued_checkpoint(_run_dir(merged.config)):
        merged, checkpoint = configure(layers, ckpt_path := requeued, fitting=True)
        print(f"this job was requeued, and carries on from {requeued}")
    config = merged.config
    run_dir = Path(_run_dir(config))
    _require_no_other_run(run_dir, ckpt_path)
    seed_everything(config.seed, verbose=False)
    model = _model_to_fit(config, checkpoint)
    require_writable(last_checkpoint(run_dir))
    data = build_data(model, config)
    config.sum_out, config.map_variables = map(data.config().get, ("sum_out", "map_variables"))
    if checkpoint:
        _require_same_run(config, checkpoint, data)
        _warn_of_dropped_settings(config, checkpoint)
    module = build_module(model, merged, checkpoint, fitting=True)
    _warn_of_idle_settings(merged, module, checkpoint)
    callbacks: list[Callback] = [ConfigFile(run_dir, asdict(config)), JobMark(run_dir)]
    if saving := is_on(config, "enable_checkpointing"):
        callbacks.append(LastCheckpoint(run_dir))
    loggers: list[Logger] = [MetricsFile(run_dir, resumed=checkpoint is not None)]
    if dashboard := _dashboard(merged, run_dir):
        callbacks.append(dashboard)
        loggers.append(dashboard.logger)
    trainer = build_trainer(merged, callbacks, loggers)
    with ExitStack() as stack:
        if trainer.is_global_zero:
            stack.enter_context(claimed(last_checkpoint(run_dir)))
            _require_no_other_run(run_dir, ckpt_path)  # one may have ended since the first look
        with running(trainer, merged):
            trainer.fit(module, data, ckpt_path=ckpt_path, weights_only=True)
        if saving and trainer.global_step == 0:
            trainer.save_checkpoint(last_checkpoint(run_dir), weights_only=False)
    if dashboard and trainer.is_global_zero:
        finish(dashboard.logger)
    return last_checkpoint(run_dir) if saving and trainer.is_global_zero else None


def evaluate(stage: str, layers: Sequence[Layer], ckpt_path: str) -> dict[str, float]:
    merged, checkpoint = configure(layers, ckpt_path)
    module = restored_module(merged, checkpoint)
    split = "validation" if stage == "validate" else "test"
    saved = (
        checkpoint.content.get(QueryDataModule.CHECKPOINT_HYPER_PARAMS_KEY) if checkpoint else None
    )
    if saved and saved.get(split) == NOT_STORED and not getattr(merged.config.data, split):
        warnings.warn(
            f"its {split} rows were no file, so samples stand in; see --data.{split}", stacklevel=2
        )
    data = build_data(module.model, merged.config)
    trainer = build_trainer(merged, [])
    with running(trainer, merged):
        (metrics,) = (trainer.validate if stage == "validate" else trainer.test)(module, data)
    return dict(metrics)


def _run_dir(config: RunConfig) -> str:
    config.run_dir = config.run_dir or config.trainer.get("default_root_dir")
    if config.run_dir is None:
        raise InputError("expected --run_dir, the folder for this run's files")
    return config.run_dir


def _require_no_other_run(run_dir: Path, ckpt_path: str | None) -> None:
    last, settings = last_checkpoint(run_dir), run_dir / "config.yaml"
    if last.exists() and not (ckpt_path and last.parent.samefile(Path(ckpt_path).parent)):
        raise InputError(
            f"{run_dir} already holds a run; choose another --run_dir, "
            f"or resume it with --ckpt_path {last}"
        )
    if (metrics := run_dir / "metrics.csv").exists() and not (settings.exists() or last.exists()):
        raise InputError(f"the run would replace your {metrics}; choose another --run_dir")
    if ckpt_path or not settings.exists():
        return
    stored = file_layer(str(settings)).values
    if not stored.keys() >= _IN_EVERY_RUN:
        raise InputError(f"the run would replace your {settings}; choose another --run_dir")
    # With checkpoints on and none here, the run failed in its first epoch.
    if metrics.exists() and stored["trainer"].get("enable_checkpointing") is False:
        raise InputError(f"{run_dir} already holds a run; choose another --run_dir")


def _model_to_fit(config: RunConfig, checkpoint: Checkpoint | None) -> Model:
    own = config.model_class
    if config.model_file:
        if own.class_path:
            warnings.warn("model_class has no effect beside model_file", stacklevel=2)
        return load_model(config.model_file)
    if checkpoint:
        config.model_file = checkpoint.config.get("model_file")
        return checkpoint.model
    if not own.class_path:
        raise InputError("expected --model_file, the model to train for")
    weights = read_weights(own.weights)[0] if own.weights else None
    return ModuleModel.from_class(own.class_path, own.init_args, weights)


def _require_same_run(config: RunConfig, checkpoint: Checkpoint, data: QueryDataModule) -> None:
    if "optimizer_states" not in checkpoint.content:
        raise InputError(f"cannot resume: {checkpoint.path} holds weights only, and no optimiser")
    if data.model.fingerprint != checkpoint.model.fingerprint:
        raise InputError(f"cannot resume: {config.model_file} is not the model in the checkpoint")
    if data.fingerprint != checkpoint.data_fingerprint:
        raise InputError(
            "cannot resume: the training rows, their masks or the seed differ from the checkpoint's"
        )
    if not is_same_class(config.training.algorithm, checkpoint.config["training"]["algorithm"]):
        raise InputError("cannot resume: training.algorithm differs from the checkpoint's")


def _warn_of_dropped_settings(config: RunConfig, checkpoint: Checkpoint) -> None:
    before = checkpoint.config
    dropped = [
        f"trainer.{key}"
        for key in before.get("trainer", ())
        if key not in config.trainer and key not in _MACHINE_KEYS
    ]
    if before.get("wandb", {}).get("project") and not config.wandb.project:
        dropped.append("wandb")
    if dropped:
        warnings.warn(
            f"resuming without {', '.join(dropped)}; to keep every setting, add --config with "
            "the run's config.yaml",
            stacklevel=2,
        )


def _warn_of_idle_settings(
    merged: Merged[RunConfig], module: StudentModule, checkpoint: Checkpoint | None
) -> None:
    """The module warns of its own. Presets and checkpoints hold settings for both algorithms."""
    exempt = ("configs/", *([str(checkpoint.path)] if checkpoint else []))
    config, usual, idle = merged.config, RunConfig(), {}
    if not isinstance(module, Guide):
        idle = dict.fromkeys(
            ("training.teacher", "training.polish", "training.per_query", "training.teacher_width"),
            "GUIDE",
        )
    elif module.student.settings.kind == "autoregressive":
        idle = dict.fromkeys(("training.teacher", "training.alpha"), "student.kind perceptron")
    elif config.training.teacher.alpha != config.training.alpha:
        idle["training.alpha"] = "SSMP; GUIDE's is training.teacher.alpha"
    if not config.wandb.project:
        idle["wandb"] = "wandb.project"
    for key, needed in idle.items():
        value, place = attrgetter(key), merged.place(key)
        if value(config) != value(usual) and not place.startswith(exempt):
            warnings.warn(f"{place} has no effect without {needed}", stacklevel=2)


def _dashboard(merged: Merged[RunConfig], run_dir: Path) -> Dashboard | None:
    config = merged.config
    if not config.wandb.project:
        return None
    if not is_on(config, "logger"):
        warnings.warn("wandb has no effect while the trainer's logging is off", stacklevel=2)
        return None
    return Dashboard(wandb_logger(config.wandb, run_dir, "fit", asdict(config)), run_dir)

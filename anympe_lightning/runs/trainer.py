"""Build a Lightning Trainer from the `trainer` section of a config."""

import inspect
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.plugins.environments import SLURMEnvironment

from anympe_lightning.callbacks.progress_lines import ProgressLines
from anympe_lightning.callbacks.ranks import PatientRanks
from anympe_lightning.callbacks.run_files import WholeCheckpointIO
from anympe_lightning.callbacks.termination import ExitOnSigterm
from anympe_lightning.config.classes import class_spec, construct, find_class
from anympe_lightning.config.fields import no_such_setting
from anympe_lightning.config.merging import Merged
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.runs.config import TRAINER_CLASSES, RunConfig
from anympe_lightning.runs.slurm import RequeuedTrainer
from anympe_lightning.runtime.parallel import core_count, limit_threads, thread_count

DEFAULTS = {
    "devices": 1,
    "max_epochs": 10,
    "log_every_n_steps": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
_HOMES = [
    f"lightning.pytorch.{name}"
    for name in (
        "callbacks",
        "loggers",
        "plugins",
        "plugins.environments",
        "profilers",
        "strategies",
        "accelerators",
    )
]
_NOISE = (
    ".*(val|test|predict|train)_dataloader.*",
    ".*does not have many workers.*",
    ".*LeafSpec.*",
    ".*dataloader is not resumable.*",
    ".*resuming from a checkpoint that ended before the epoch ended.*",
    ".*keys will be ignored.*",
    ".*srun.*command is available.*",
)


def is_on(config: RunConfig, key: str) -> bool:
    """Whether `logger`, `enable_checkpointing` or `enable_progress_bar` is on."""
    off = config.trainer.get("barebones") or (
        config.trainer.get("fast_dev_run") and key != "enable_progress_bar"
    )
    return config.trainer.get(key) is not False and not off


def build_trainer(
    merged: Merged[RunConfig], callbacks: Sequence[Callback], loggers: Sequence[Logger] = ()
) -> Trainer:
    """The config's callbacks and loggers are added to the given ones."""
    _quieten()
    config, given = merged.config, {}
    for key, value in config.trainer.items():
        with located(merged.place(f"trainer.{key}")):
            _check_setting(key, value)
            given[key] = _instantiate(key, value) if key in TRAINER_CLASSES else value
    arguments: dict[str, Any] = {**DEFAULTS, "default_root_dir": config.run_dir}
    if given.get("max_steps", -1) not in (-1, None):
        del arguments["max_epochs"]
    if given.get("barebones"):
        del arguments["log_every_n_steps"]
    arguments.update(given)
    if arguments.get("accelerator", "auto") == "auto":  # Apple's GPUs have no float64
        arguments["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    if arguments["accelerator"] in ("cuda", "gpu"):
        torch.set_float32_matmul_precision("high")  # TF32; reported scores are float64
    all_callbacks = [*_as_list(given.get("callbacks")), *callbacks, ExitOnSigterm(), PatientRanks()]
    has_bar = any(isinstance(callback, ProgressBar) for callback in all_callbacks)
    if is_on(config, "enable_progress_bar") and not has_bar and not sys.stdout.isatty():
        all_callbacks.append(ProgressLines())
    plugins = _as_list(given.get("plugins"))
    if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
        plugins.append(WholeCheckpointIO())
    all_loggers = [*loggers, *_as_list(given.get("logger"))] if is_on(config, "logger") else []
    arguments.update(callbacks=all_callbacks, logger=all_loggers or False, plugins=plugins)
    saves = any(isinstance(callback, Checkpoint) for callback in all_callbacks)
    # Or Lightning would add a checkpoint of its own to `validate`, `test` and `predict`.
    arguments["enable_checkpointing"] = saves and given.get("enable_checkpointing") is not False
    try:
        trainer = RequeuedTrainer(**arguments)
    except (MisconfigurationException, ValueError, TypeError, RuntimeError) as error:
        blamed = [key for key in merged.config.trainer if key in str(error)]
        raise merged.error(f"trainer.{blamed[0]}" if blamed else "trainer", str(error)) from None
    trainer.run_dir = config.run_dir
    asked = trainer.num_devices * trainer.num_nodes
    if SLURMEnvironment.detect() and trainer.world_size < asked:
        warnings.warn(
            f"only {trainer.world_size} of the {asked} devices will work, since that is SLURM_NTASKS; "
            f"start the job with --ntasks-per-node={trainer.num_devices}",
            stacklevel=2,
        )
    return trainer


def _check_setting(key: str, value: Any) -> None:
    """What Lightning would meet only later, with a traceback."""
    if key not in (known := inspect.signature(Trainer.__init__).parameters):
        raise InputError(no_such_setting(key, known))
    if key.endswith(("_epochs", "_steps", "_nodes")) and not isinstance(value, int | None):
        raise InputError(f"expected a number with no fraction, found {value!r}")
    if key.endswith("_batches") and isinstance(value, str):
        raise InputError(f"expected a number, found {value!r}")
    if key == "max_time" and not isinstance(value, str | dict | None):
        raise InputError(f'expected "DD:HH:MM:SS" in quotes, found {value!r}')


@contextmanager
def running(trainer: Trainer, merged: Merged[RunConfig]) -> Iterator[None]:
    """Lightning refuses some settings only once it runs."""
    try:
        with _sharing_cores(trainer):
            yield
    except RuntimeError as error:
        if not str(error).startswith("Early stopping"):  # on a metric that is not logged
            raise
        raise merged.error("trainer.callbacks", str(error)) from None
    except (MisconfigurationException, ValueError) as error:
        blamed = [key for key in merged.config.trainer if key in str(error)]
        if isinstance(error, InputError) or not (
            blamed or isinstance(error, MisconfigurationException)
        ):
            raise
        raise merged.error(f"trainer.{blamed[0]}" if blamed else "trainer", str(error)) from None


@contextmanager
def _sharing_cores(trainer: Trainer) -> Iterator[None]:
    """Give each of a node's processes its share of the cores, unless the launcher already has."""
    bound = "OMP_NUM_THREADS" in os.environ or "SLURM_STEP_ID" in os.environ
    threads = thread_count() if bound else max(1, core_count() // trainer.num_devices)
    threads = min(threads, max(1, (os.cpu_count() or 1) // trainer.num_devices))
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with limit_threads(threads):
            yield
    finally:
        torch.set_num_threads(previous)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, True, False) else [value]


def _instantiate(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_instantiate(key, item) for item in value]
    # Lightning has words of its own for some, such as `ddp` and `simple`.
    takes_words = key in ("profiler", "strategy", "accelerator")
    is_word = isinstance(value, str) and "." not in value and not value.endswith(key.title())
    if isinstance(value, bool | None) or (takes_words and is_word):
        return value
    path, arguments = class_spec(value)
    for name, argument in arguments.items():
        if isinstance(argument, dict) and "class_path" in argument:
            arguments[name] = _instantiate(name, argument)
    return construct(
        find_class(path, Callback if key == "callbacks" else object, _HOMES), **arguments
    )


def _quieten() -> None:
    """Drop Lightning's adverts, and its advice about loaders, which is not about ours."""
    for pattern in _NOISE:
        warnings.filterwarnings("ignore", pattern)
    logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    logger.filters = [
        lambda record: not any(w in record.getMessage() for w in ("Tip:", "available:"))
    ]

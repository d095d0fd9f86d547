"""Build a Lightning Trainer from the `trainer` section of a config."""

import inspect
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.strategies import DDPStrategy

from anympe_lightning.callbacks.run_files import WholeCheckpointIO
from anympe_lightning.callbacks.termination import ExitOnSigterm
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.errors import located
from anympe_lightning.config.merging import Merged
from anympe_lightning.runtime.parallel import core_count
from anympe_lightning.runtime.parallel import limit_threads
from anympe_lightning.runtime.parallel import thread_count
from anympe_lightning.runs.config import RunConfig

DEFAULTS = {
    "devices": 1,
    "max_epochs": 10,
    "log_every_n_steps": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "use_distributed_sampler": False,  # our loaders shard themselves
}
# What a checkpoint's trainer section may hand on to a resumed run: numbers, never classes.
RESUMED_KEYS = ("max_epochs", "min_epochs", "max_steps", "max_time", "limit_train_batches")
_NOISE = (
    ".*(val|test|predict|train)_dataloader.*",
    ".*does not have many workers.*",
    ".*LeafSpec.*",
    ".*automatic_optimization.*|.*keys will be ignored.*",
    ".*srun.*command is available.*",
    ".*broadcast_buffers.*",
)


def build_trainer(
    merged: Merged[RunConfig], callbacks: Sequence[Callback], loggers: Sequence[Logger] = ()
) -> Trainer:
    """The config's callbacks and loggers are added to the given ones."""
    _quieten()
    arguments: dict[str, Any] = {**DEFAULTS, "default_root_dir": merged.config.run_dir}
    for key, value in merged.config.trainer.items():
        with located(merged.place(f"trainer.{key}")):
            arguments[key] = _instantiate(value)
            _check_setting(key, arguments[key])
    if str(arguments.get("precision", 32)) not in ("32", "32-true", "bf16-mixed"):
        raise merged.error("trainer.precision", "expected 32-true or bf16-mixed: scores stay exact")
    if arguments.get("accelerator", "auto") == "auto":  # Apple's GPUs have no float64
        arguments["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    if arguments["accelerator"] in ("cuda", "gpu"):
        torch.set_float32_matmul_precision("high")  # TF32; reported scores are float64
    several = str(arguments["devices"]) != "1" or arguments.get("num_nodes", 1) != 1
    if arguments.get("strategy", "auto") in (("ddp", "auto") if several else ("ddp",)):
        arguments["strategy"] = DDPStrategy(broadcast_buffers=False)
    all_callbacks = [*_as_list(arguments.pop("callbacks", None)), *callbacks, ExitOnSigterm()]
    has_bar = any(isinstance(callback, ProgressBar) for callback in all_callbacks)
    if arguments.get("enable_progress_bar", True) and not has_bar and not sys.stdout.isatty():
        all_callbacks.append(TQDMProgressBar(refresh_rate=50))  # Rich shows nothing in a log file
    arguments.update(
        callbacks=all_callbacks,
        logger=[*loggers, *_as_list(arguments.get("logger"))] or False,
        plugins=[*_as_list(arguments.get("plugins")), WholeCheckpointIO()],
        enable_checkpointing=bool(loggers)
        or any("Checkpoint" in type(c).__name__ for c in all_callbacks),
    )
    try:
        return Trainer(**arguments)
    except (MisconfigurationException, ValueError, TypeError, RuntimeError) as error:
        blamed = [key for key in merged.config.trainer if key in str(error)]
        raise merged.error(f"trainer.{blamed[0]}" if blamed else "trainer", str(error)) from None


def _check_setting(key: str, value: Any) -> None:
    """What Lightning would meet only later, with a traceback."""
    if key not in inspect.signature(Trainer.__init__).parameters:
        raise InputError("Lightning's Trainer has no such setting")
    if key.endswith(("_epochs", "_steps", "_nodes")) and not isinstance(value, int | None):
        raise InputError(f"expected a number with no fraction, found {value!r}")
    if key.endswith("_batches") and isinstance(value, str):
        raise InputError(f"expected a number, found {value!r}")
    if key == "max_time" and not isinstance(value, str | dict | None):
        raise InputError(f'expected "DD:HH:MM:SS" in quotes, found {value!r}')
    if key == "callbacks" and not all(isinstance(item, Callback) for item in _as_list(value)):
        raise InputError("expected a list of callbacks, each with a class_path")


@contextmanager
def running(trainer: Trainer, merged: Merged[RunConfig]) -> Iterator[None]:
    """Lightning refuses some settings only once it runs."""
    try:
        with _sharing_cores(trainer):
            yield
    except (MisconfigurationException, ValueError) as error:
        blamed = [key for key in merged.config.trainer if key in str(error)]
        if isinstance(error, InputError) or not blamed:
            raise
        raise merged.error(f"trainer.{blamed[0]}", str(error)) from None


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


def _instantiate(value: Any) -> Any:
    if isinstance(value, list):
        return [_instantiate(item) for item in value]
    if not isinstance(value, dict) or "class_path" not in value:
        return value
    module, _, name = str(value["class_path"]).rpartition(".")
    try:
        return getattr(import_module(module), name)(**value.get("init_args", {}))
    except (ImportError, AttributeError, TypeError, ValueError, MisconfigurationException) as error:
        raise InputError(f"cannot make {value['class_path']}: {error}") from None


def _quieten() -> None:
    """Drop Lightning's adverts, and its advice about loaders, which is not about ours."""
    for pattern in _NOISE:
        warnings.filterwarnings("ignore", pattern)
    logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    logger.filters = [
        lambda record: not any(w in record.getMessage() for w in ("Tip:", "available:"))
    ]

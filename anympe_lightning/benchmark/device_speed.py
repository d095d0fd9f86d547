"""Time the kernels, GUIDE, ITSELF and the beam on a device, against the same machine's CPU."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback

from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.config import BenchmarkConfig
from anympe_lightning.benchmark.kernel_speed import median_ms, relaxed_ms, step_ms
from anympe_lightning.benchmark.models import model_file
from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.models.base import Model
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.kinds import make_student
from anympe_lightning.training.data import SHARED_BATCH, QueryDataModule
from anympe_lightning.training.guide import Guide

GUIDE_BATCHES = 8  # the first half are not timed, since they capture the graphs

Timer = Callable[[Model, int, str, float], float]  # a model, rows, a device and seconds to spend


def device_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    speed = config.speed

    def against_cpu(name: str, timer: Timer) -> dict[str, Any]:
        model = load_model(model_file(name, config.models[name], folder))
        ours, peer = (timer(model, speed.rows, d, speed.seconds) for d in (speed.device, "cpu"))
        return {"ours_ms": ours, "peer_ms": peer}

    def against_bare(name: str) -> dict[str, Any]:
        model = load_model(model_file(name, config.models[name], folder))
        ours, peer = step_ms(model, StudentSettings(), speed.rows, speed.device, speed.seconds)
        return {"ours_ms": ours, "peer_ms": peer}

    for name, method in speed.against_cpu.items():
        for work, peer, run in (
            ("value and gradient", "CPU", partial(against_cpu, name, relaxed_ms)),
            ("ITSELF step", "bare network", partial(against_bare, name)),
            ("GUIDE batch", "CPU", partial(against_cpu, name, _guide_ms)),
            (method, "CPU", partial(against_cpu, name, partial(_method_ms, method))),
        ):
            key = {"model": name, "work": f"{work}, {speed.device}", "peer": peer}
            yield Cell("speed", key, [asdict(config.models[name]), speed.rows], "speed", run)


def _method_ms(method: str, model: Model, rows: int, device: str, seconds: float) -> float:
    evidence = hide_cells(model.sample(rows), np.arange(rows), (0.7, 0.7), 0)
    options = Options(student=make_student(model, StudentSettings()).to(device).eval())
    return median_ms(lambda: run_method(method, model, evidence, options), device, seconds, 3)


def _guide_ms(model: Model, rows: int, device: str, seconds: float) -> float:
    """With the polish of configs/hardware/a40.yaml."""
    ends, size = [], min(rows, SHARED_BATCH)

    def note(*_: Any) -> None:
        if device != "cpu":
            torch.cuda.synchronize()
        ends.append(time.perf_counter())

    trainer = Trainer(
        accelerator=torch.device(device).type,
        devices=1,
        max_epochs=1,
        limit_val_batches=0,
        barebones=True,
        callbacks=[LambdaCallback(on_train_batch_end=note)],
    )
    data = QueryDataModule(model, samples=GUIDE_BATCHES * size, batch_size=size)
    trainer.fit(Guide(model, polish="itself_per_query"), data)
    return 1000 * statistics.median(np.diff(ends[GUIDE_BATCHES // 2 :]))

"""Time the whole `anympe solve` command on many easy queries, reading and writing included."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.config import BenchmarkConfig
from anympe_lightning.core.errors import InputError
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.runtime.compiled import Array

RATIO, REPEATS = 0.5, 3
START_UP_ROWS = 16  # enough to load the kernels and start the peer's processes


def command_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    for name, spec in config.speed.commands.items():
        file, rows = spec.file, spec.queries
        key = {"model": name, "work": f"anympe solve, {rows:,} queries", "peer": ""}
        yield Cell("speed", key, file, "speed", partial(_compare, file, rows))


def _compare(file: str, rows: int) -> dict[str, Any]:
    peer = "toulbar2" if load_model(file).factors else "max"
    with tempfile.TemporaryDirectory() as folder:
        queries, answers = Path(folder, "queries.csv"), Path(folder, "answers.csv")

        def solve_ms(count: int) -> Array:
            _ms("sample", file, "--rows", count, "--query_ratio", RATIO, "--output", queries)
            command = "solve", file, queries, "--output", answers, "--method"
            times = [[_ms(*command, method) for method in ("auto", peer)] for _ in range(REPEATS)]
            return np.median(times, 0)

        start_up = solve_ms(START_UP_ROWS)
        ours, theirs = solve_ms(START_UP_ROWS + rows) - start_up
    note = f"less our start-up of {start_up[0]:.0f} ms and the peer's of {start_up[1]:.0f}"
    return {"peer": peer, "ours_ms": ours, "peer_ms": theirs, "note": note}


def _ms(*arguments: object) -> float:
    command, began = [sys.executable, "-m", "anympe_lightning"], time.perf_counter()
    ended = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    if ended.returncode:
        raise InputError(ended.stderr.strip())
    return 1000 * (time.perf_counter() - began)

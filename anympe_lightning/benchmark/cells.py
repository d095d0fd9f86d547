"""A cell is the unit of a benchmark that is stored, resumed, or fails alone."""

import hashlib
import json
import platform
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

import torch

from anympe_lightning.core.files import require_version, whole_text, writing
from anympe_lightning.formats.models import documents
from anympe_lightning.runtime.parallel import thread_count

VERSION = 1
_PACKAGES = (
    "anympe-lightning",
    "torch",
    "lightning",
    "numba",
    "numpy",
    "scikit-learn",
    "pytoulbar2",
    "neupi",
)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Cell(NamedTuple):
    kind: str
    key: dict[str, Any]  # what the report shows of it
    recipe: Any  # all else that decides its result; a change makes it a new cell
    group: str  # cells of a group share trained students, and so stay in one shard
    run: Callable[[], dict[str, Any]]

    def path(self, folder: Path) -> Path:
        return folder / "cells" / f"{self.kind}-{digest([self.key, self.recipe])}.json"

    def store(self, folder: Path, **outcome: Any) -> None:
        record = {"version": VERSION, "kind": self.kind, **self.key, **outcome}
        with writing(self.path(folder)) as file:
            json.dump({**record, "environment": environment()}, file)

    def stored(self, folder: Path) -> dict[str, Any] | None:
        return read_cell(self.path(folder)) if self.path(folder).exists() else None


def read_cell(path: Path) -> dict[str, Any]:
    with whole_text(path) as text:
        record = documents.parse_json(text)
        require_version(documents.field(record, "version", int), VERSION)
        return record


def of_kind(records: Iterable[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [record for record in records if record["kind"] == kind and "error" not in record]


@cache
def environment() -> dict[str, Any]:
    found: dict[str, Any] = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "none"
    return {**found, "cpu": next(names, platform.machine()), "threads": thread_count(), "gpu": gpu}

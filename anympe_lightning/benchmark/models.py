"""The file of a benchmark's model, which is learned or made on first use."""

from pathlib import Path

import numpy as np

from anympe_lightning.api.learning import learn
from anympe_lightning.assets import DIGITS_MADE, DIGITS_MODEL
from anympe_lightning.benchmark.cells import digest
from anympe_lightning.benchmark.config import ModelSpec
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import writing
from anympe_lightning.formats.model_files import save_model
from anympe_lightning.learning.families import model_suffix

SHIPPED = {"digits": DIGITS_MODEL, "digits_made": DIGITS_MADE}


def dataset_of(name: str, spec: ModelSpec) -> str | None:
    return spec.dataset or (name if spec.learn else None)


def model_file(name: str, spec: ModelSpec, folder: Path) -> str:
    if spec.file:
        return str(SHIPPED.get(spec.file, spec.file))
    suffix, dataset = model_suffix(spec.learn) if spec.learn else ".uai", dataset_of(name, spec)
    path = folder / "models" / (digest([spec.learn, spec.grid, dataset]) + suffix)
    if not path.exists():
        if spec.learn and dataset:
            save_model(learn(spec.learn, dataset), path)
        elif spec.grid:
            _write_grid(path, spec.grid)
        else:
            raise InputError(f"models.{name}: expected one of file, learn and grid")
    return str(path)


def _write_grid(path: Path, side: int) -> None:
    rng, count = np.random.default_rng(0), side * side
    pairs = [(v, v + 1) for v in range(count) if (v + 1) % side] + [
        (v, v + side) for v in range(count - side)
    ]
    with writing(path) as file:
        print("MARKOV", count, *[2] * count, count + len(pairs), file=file)
        print(
            *(f"1 {v}" for v in range(count)),
            *(f"2 {a} {b}" for a, b in pairs),
            sep="\n",
            file=file,
        )
        for field in rng.uniform(-1, 1, count):
            print(2, *np.exp([field, -field]), file=file)
        for bond in rng.uniform(-5, 5, len(pairs)):
            print(4, *np.exp([bond, -bond, -bond, bond]), file=file)

"""A filler is saved as its model's file, with one more section."""

from dataclasses import replace
from typing import Any

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, require_version, whole_text
from anympe_lightning.core.queries import as_rows
from anympe_lightning.formats.model_files import load_model, require_model_name
from anympe_lightning.formats.models.documents import field, numbers, parse_json
from anympe_lightning.formats.models.hidden_trees import write_hidden_trees
from anympe_lightning.imputation.calibration import KNOTS
from anympe_lightning.imputation.filler import Filler
from anympe_lightning.imputation.linear import Gaussian
from anympe_lightning.imputation.neighbours import Neighbours
from anympe_lightning.imputation.numbers import NumberGuesser
from anympe_lightning.models.hidden_trees.model import HiddenTrees

SECTION, VERSION = "filling", 1


def save_filler(filler: Filler, path: PathLike) -> None:
    assert isinstance(filler.model, HiddenTrees)
    require_model_name(path, [".json"])
    guesser, near = filler.guesser, filler.neighbours
    section = {
        "version": VERSION,
        "temperatures": filler.temperatures.tolist(),
        "curve": filler.curve.tolist(),
        "trust": guesser.trust.tolist(),
        "widening": guesser.widening.tolist(),
    }
    if guesser.gaussian:
        section["gaussian"] = {
            key: part.tolist() for key, part in guesser.gaussian._asdict().items()
        }
    if near:
        rows = near.rows.tolist()
        section["neighbours"] = {"sharpness": near.sharpness, "weight": near.weight, "rows": rows}
    write_hidden_trees(path, filler.model, **{SECTION: section})


def load_filler(path: PathLike) -> Filler:
    """From any model file. One that `save_filler` did not write is not calibrated."""
    model = load_model(path)
    filler = Filler(
        model, np.ones(len(model.variables)), KNOTS, NumberGuesser.untuned(model.variables)
    )
    if not isinstance(model, HiddenTrees):
        return filler
    with whole_text(path) as text:
        section = parse_json(text).get(SECTION)
        return filler if section is None else _restored(filler, section)


def _restored(filler: Filler, section: Any) -> Filler:
    require_version(field(section, "version", int), VERSION)
    variables, count = filler.model.variables, len(filler.guesser.trust)
    temperatures = _within(section, "temperatures", (len(variables),), 0.01, 100)
    trust, widening = (_within(section, key, (count,), 0, 100) for key in ("trust", "widening"))
    gaussian = neighbours = None
    if stored := section.get("gaussian"):
        precision = _within(stored, "precision", (count, count), -1e100, 1e100)
        gaussian = Gaussian(_within(stored, "mean", (count,), -10, 10), precision)
        if np.linalg.eigvalsh(precision + precision.T)[0] <= 0:
            raise InputError("expected a positive definite 'precision'")
    if stored := section.get("neighbours"):
        sharpness, weight = (
            float(_within(stored, key, (), 0, 1)) for key in ("sharpness", "weight")
        )
        rows = as_rows(field(stored, "rows", list), variables)
        neighbours = Neighbours(variables, rows, sharpness, weight)
    guesser = replace(filler.guesser, gaussian=gaussian, trust=trust, widening=widening)
    curve = _within(section, "curve", KNOTS.shape, 0, 1)
    return Filler(filler.model, temperatures, curve, guesser, neighbours)


def _within(holder: Any, key: str, shape: tuple[int, ...], least: float, most: float) -> Any:
    values = numbers(holder, key, shape)
    if (values < least).any() or (values > most).any():
        raise InputError(f"expected numbers from {least:g} to {most:g} in {key!r}")
    return values

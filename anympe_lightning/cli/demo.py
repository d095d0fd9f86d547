"""`demo`: train on the digits circuit that ships with the package, and compare the methods."""

import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from anympe_lightning.api.predictor import Predictor
from anympe_lightning.assets import DIGITS_MODEL, DIGITS_ROWS
from anympe_lightning.callbacks.run_files import last_checkpoint
from anympe_lightning.config.merging import Layer, file_layer
from anympe_lightning.core.answers import Answers, relative_gap
from anympe_lightning.core.files import require_writable, writing
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.runs.fit import fit
from anympe_lightning.runtime.compiled import Array

METHODS = ("ml", "seq", "max", "single_pass", "itself", "itself_per_query", "auto")
RATIO = 0.6
SHOWN = 12


def demo(arguments: Namespace) -> None:
    picture = Path(arguments.output, "digits.png")
    require_writable(picture)
    with tempfile.TemporaryDirectory() as run_dir:
        settings = {
            "model_file": str(DIGITS_MODEL),
            "run_dir": run_dir,
            "data": {"query_ratio": RATIO, "samples": arguments.samples},
            "trainer": {"max_epochs": 4},
        }
        fit([file_layer("configs/guide.yaml"), Layer("demo", settings)])
        predictor = Predictor.load(last_checkpoint(run_dir))
    digits = read_queries(DIGITS_ROWS, predictor.model.variables).evidence
    evidence = hide_cells(digits, np.arange(len(digits)), (RATIO, RATIO), seed=1)
    answers, seconds = {}, {}
    for method in METHODS:
        predictor.predict(evidence[:2], method)  # compiling is not part of the time
        started = time.perf_counter()
        answers[method] = predictor.predict(evidence, method)
        seconds[method] = time.perf_counter() - started
    Console().print(_comparison(answers, seconds))
    _draw(picture, digits, evidence, answers["auto"].states)
    print(f"wrote {picture}")


def _comparison(answers: dict[str, Answers], seconds: dict[str, float]) -> Table:
    best = np.max([found.log_score for found in answers.values()], axis=0)
    title = f"{len(best)} held-out digits, {RATIO:.0%} of the pixels hidden"
    table = Table("method", "mean log score", "gap", "proved", "ms a query", title=title)
    for method, found in answers.items():
        table.add_row(
            method,
            f"{found.log_score.mean():.4f}",
            f"{relative_gap(found.log_score, best).mean():.5f}",
            f"{np.mean(found.status == 'optimal'):.0%}",
            f"{1000 * seconds[method] / len(best):.3f}",
        )
    return table


def _draw(path: Path, digits: Array, evidence: Array, completed: Array) -> None:
    figure = Figure(figsize=(SHOWN * 0.8, 2.7), layout="constrained")
    colours = ListedColormap(["#f2c894", "white", "#1d2733"])  # unknown, blank, ink
    panels = {"original": digits, "query": evidence, "completed": completed}
    for axes, (label, rows) in zip(figure.subplots(3, SHOWN), panels.items(), strict=True):
        axes[0].set_ylabel(label, fontsize=9)
        for axis, row in zip(axes, rows, strict=False):
            axis.imshow(row.reshape(8, 8), cmap=colours, vmin=-1, vmax=1)
            axis.set(xticks=[], yticks=[])
    with writing(path, binary=True) as file:
        figure.savefig(file, format="png", dpi=100)

"""`demo`: train a student for the digits' MADE, and set it beside an untrained one and none."""

import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from anympe_lightning.api.predictor import Predictor
from anympe_lightning.assets import DIGITS_MADE, DIGITS_ROWS
from anympe_lightning.callbacks.run_files import last_checkpoint
from anympe_lightning.config.merging import Layer, file_layer
from anympe_lightning.core.answers import Answers, relative_gap
from anympe_lightning.core.files import require_writable, writing
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.runs.fit import fit
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.training.guide import Guide

RATIO, HIDDEN, SHOWN = 0.7, [256], 12
ALONE, UNTRAINED, TRAINED = "search alone", "untrained student", "trained student"
METHODS: dict[str, dict[str, Any]] = {
    "one pass": {"method": "beam", "beam_width": 1, "beam_polish": 0},
    "beam of 4": {"method": "beam", "beam_width": 4},
    "beam of 16": {"method": "beam", "beam_width": 16},
    "ITSELF": {"method": "itself"},
    "auto": {"method": "auto"},
}
DRAWN = [(ALONE, "beam of 4"), (UNTRAINED, "one pass"), (TRAINED, "one pass"), (TRAINED, "auto")]


class Trial(NamedTuple):
    answers: Answers
    seconds: float


def demo(arguments: Namespace) -> None:
    picture = Path(arguments.output, "digits.png")
    require_writable(picture)
    trained = _train(arguments.samples)
    model = trained.model
    predictors = {
        ALONE: Predictor(model),
        UNTRAINED: Guide(model, hidden=HIDDEN).predictor(),
        TRAINED: trained,
    }
    digits = read_queries(DIGITS_ROWS, model.variables).evidence
    evidence = hide_cells(digits, np.arange(len(digits)), (RATIO, RATIO), seed=1)
    trials = {
        (who, how): _trial(predictor, evidence, keywords)
        for who, predictor in predictors.items()
        for how, keywords in METHODS.items()
        if (who, how) != (ALONE, "ITSELF")
    }
    Console().print(_comparison(trials))
    _draw(picture, digits, evidence, trials)
    print(f"wrote {picture}")


def _train(samples: int) -> Predictor:
    with tempfile.TemporaryDirectory() as run_dir:
        settings = {
            "model_file": str(DIGITS_MADE),
            "run_dir": run_dir,
            "data": {"query_ratio": RATIO, "samples": samples},
            "student": {"hidden": HIDDEN},
            "trainer": {"val_check_interval": 0.25},
        }
        fit([file_layer("configs/guide.yaml"), Layer("demo", settings)])
        gaps = pd.read_csv(Path(run_dir, "metrics.csv"))["val/gap"].dropna()
        print("validation gap as training went on:", *(f"{gap:.3f}" for gap in gaps))
        return Predictor.load(last_checkpoint(run_dir))


def _trial(predictor: Predictor, evidence: Array, keywords: dict[str, Any]) -> Trial:
    predictor.predict(evidence[:1], **keywords)  # start-up is not part of the time
    started = clock.now()
    return Trial(predictor.predict(evidence, **keywords), clock.now() - started)


def _comparison(trials: dict[tuple[str, str], Trial]) -> Table:
    best = np.max([trial.answers.log_score for trial in trials.values()], axis=0)
    cells = {
        key: f"{relative_gap(answers.log_score, best).mean():.4f} ({1000 * seconds / len(best):.2f})"
        for key, (answers, seconds) in trials.items()
    }
    table = Table(
        *("method", ALONE, UNTRAINED, TRAINED),
        title=f"{len(best)} held-out digits, {RATIO:.0%} of the pixels hidden",
        caption="gap to the best answer found (ms a query); lower is better",
    )
    for how in METHODS:
        table.add_row(how, *(cells.get((who, how), "") for who in (ALONE, UNTRAINED, TRAINED)))
    return table


def _draw(path: Path, digits: Array, evidence: Array, trials: dict[tuple[str, str], Trial]) -> None:
    panels = {"original": (digits, None), "query": (evidence, None)} | {
        f"{who},\n{how}": (trials[who, how].answers.states, trials[who, how].answers.log_score)
        for who, how in DRAWN
    }
    figure = Figure(figsize=(SHOWN * 0.7 + 1.3, 0.85 * len(panels)), layout="constrained")
    figure.supxlabel("Under each completion is its log probability; higher is better.", fontsize=9)
    colours = ListedColormap(["#f2c894", "white", "#1d2733"])  # unknown, blank, ink
    for axes, label in zip(figure.subplots(len(panels), SHOWN), panels, strict=True):
        axes[0].set_ylabel(label, fontsize=9, rotation=0, ha="right", va="center")
        rows, scores = panels[label]
        for place, axis in enumerate(axes):
            axis.imshow(rows[place].reshape(8, 8), cmap=colours, vmin=-1, vmax=1)
            axis.set(xticks=[], yticks=[])
            if scores is not None:
                axis.set_xlabel(f"{scores[place]:.1f}", fontsize=8, labelpad=1)
    with writing(path, binary=True) as file:
        figure.savefig(file, format="png", dpi=100)

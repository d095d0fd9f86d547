"""The report's figures, a panel for each model or set."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from anympe_lightning.benchmark.analysis import SET

ACROSS = 4
_MARKERS, _DASHES = "os^Dv", ("-", "--", ":", "-.")


def _panels(
    figure: Figure, table: pd.DataFrame, keys: list[str], height: float = 2.7
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    groups = list(table.groupby(keys, sort=False))
    across, down = min(ACROSS, len(groups)), -(-len(groups) // ACROSS)
    figure.set_size_inches(3.2 * across + 2, height * down)
    figure.set_layout_engine("constrained")
    for place, (key, part) in enumerate(groups, 1):
        axes = figure.add_subplot(down, across, place)
        axes.set_title(" ".join(map(str, key)), fontsize=10)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
        yield axes, part


def _finished(figure: Figure, across: str, up: str) -> Figure:
    entries = {
        label: line
        for axes in figure.axes
        for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(
            entries.values(), entries, loc="outside right upper", fontsize=8, frameon=False
        )
    figure.supxlabel(across, fontsize=10)
    figure.supylabel(up, fontsize=10)
    return figure


def score_bars(table: pd.DataFrame) -> Figure:
    figure, answered = Figure(), table[np.isfinite(table["log_score"])]
    for axes, part in _panels(figure, answered, SET, 1 + 0.17 * table["method"].nunique()):
        scores = part.groupby("method", sort=False)["log_score"].agg(["mean", "std"]).fillna(0)
        left = (scores["mean"] - 1.2 * scores["std"]).min() - 1e-9
        axes.barh(
            scores.index, scores["mean"] - left, left=left, xerr=scores["std"], color="#8db4e0"
        )
        axes.invert_yaxis()
    return _finished(figure, "log score", "")


def gap_against_time(table: pd.DataFrame) -> Figure:
    figure, table = Figure(), table.assign(series=table["series"].fillna(table["method"]))
    order = list(table["series"].unique())
    for axes, part in _panels(figure, table, SET):
        points = part.groupby(["series", "method"], sort=False)[["seconds", "gap"]].mean()
        for name, own in points.groupby(level=0, sort=False):
            place, own = order.index(name), own.sort_values("seconds")
            axes.plot(
                own["seconds"],
                own["gap"],
                marker=_MARKERS[place % 5],
                color=f"C{place % 10}",
                label=name,
                clip_on=False,
            )
        axes.set_xscale("log")
        axes.set_yscale("symlog", linthresh=1e-5, linscale=0.5)
        axes.set_ylim(0, 3 * axes.get_ylim()[1])
        for axis in (axes.xaxis, axes.yaxis):  # the default labels are math text, which is off
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    return _finished(figure, "seconds a query", "gap")


def gain_against_training(gains: pd.DataFrame) -> Figure:
    figure, gains = Figure(), gains.assign(gain=np.log(gains["times_faster"]))
    for axes, part in _panels(figure, gains, ["model"]):
        for ratio, own in part.groupby("ratio"):
            means = own.groupby("training_seconds")["gain"].mean()
            axes.plot(means.index, np.exp(means), "o-", label=f"ratio {ratio}")
        axes.set_xscale("symlog", linthresh=10)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_ylim(bottom=0)
    return _finished(figure, "seconds of training", "times faster")


def itself_curves(records: list[dict[str, Any]]) -> Figure:
    figure, table = Figure(), pd.DataFrame(records)
    students = list(table["student"].unique())
    for axes, part in _panels(figure, table, SET):
        for student, own in part.groupby("student", sort=False):
            for place, layers in enumerate(own["curves"].iloc[0]):
                curve = pd.DataFrame([curves[layers] for curves in own["curves"]]).mean()
                style = {"color": f"C{students.index(student)}", "linestyle": _DASHES[place % 4]}
                axes.plot(curve.to_numpy(), label=f"{student}, {layers}", **style)  # type: ignore[arg-type]
    return _finished(figure, "ITSELF steps", "mean best log score")


def sweep(table: pd.DataFrame, parameter: str) -> Figure:
    figure = Figure()
    for axes, part in _panels(
        figure, table.sort_values("family", kind="stable"), ["dataset", "family"]
    ):
        for place, (level, own) in enumerate(part.groupby("evidence")):
            means = own.groupby(parameter)[["Q", "R"]].mean()
            axes.plot(means["Q"], "--", color=f"C{place}", label=f"Q, {level}% evidence")
            axes.plot(
                means["R"], "o-", color=f"C{place}", markersize=3, label=f"R, {level}% evidence"
            )
    return _finished(figure, parameter, "negative cross-entropy")

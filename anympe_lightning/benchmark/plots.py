"""The report's figures, a panel for each model or set."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from anympe_lightning.benchmark.analysis import SET
from anympe_lightning.benchmark.time_to_gap import SMALLEST_GAP
from anympe_lightning.runtime.compiled import Array

ACROSS = 3
_MARKERS, _DASHES = "os^DvPX", ("-", "--", ":", "-.")
_MEANINGS = {"h": "the share of damaged table rows", "sigma": "the noise of the estimates"}


def _panels(
    figure: Figure, table: pd.DataFrame, keys: list[str], height: float = 3.6
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    groups = list(table.groupby(keys, sort=False))
    across = min(len(groups), 2 if len(groups) <= 6 else ACROSS)
    down = -(-len(groups) // across)
    figure.set_size_inches(4.2 * across + 2, height * down + 0.4)
    figure.set_layout_engine("constrained", h_pad=0.1)
    for place, (key, part) in enumerate(groups, 1):
        axes = figure.add_subplot(down, across, place)
        axes.set_title(
            ", ".join(
                f"ratio {v}" if k == "ratio" else str(v) for k, v in zip(keys, key, strict=True)
            ),
            fontsize=10,
        )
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


def mean_scores(table: pd.DataFrame) -> Figure:
    """Dots, because a log score has no zero for a bar to start from."""
    figure, answered = Figure(), table[np.isfinite(table["log_score"])]
    for axes, part in _panels(figure, answered, SET, 1.4 + 0.2 * table["method"].nunique()):
        scores = part.groupby("method", sort=False)["log_score"].agg(["mean", "sem"]).fillna(0)
        axes.errorbar(scores["mean"], scores.index, xerr=1.96 * scores["sem"], fmt="o")
        axes.invert_yaxis()
    return _finished(figure, "mean log score", "")


def gap_against_time(table: pd.DataFrame) -> Figure:
    """One line a series, or a method. Gaps of 0 lie on the lowest gridline."""
    figure, table = Figure(), table.assign(series=table["series"].fillna(table["method"]))
    order = list(table["series"].unique())
    for axes, part in _panels(figure, table, SET):
        points = part.groupby(["series", "method"], sort=False)[["seconds", "gap"]].mean()
        points = points[np.isfinite(points["gap"])]
        floor = _floor(points["gap"].to_numpy())
        for name, own in points.groupby(level=0, sort=False):
            place, own = order.index(name), own.sort_values("seconds")
            style = {"marker": _MARKERS[place % len(_MARKERS)], "color": f"C{place % 10}"}
            axes.plot(1000 * own["seconds"], own["gap"].clip(floor), label=name, **style)  # type: ignore[arg-type]
        _log_axis(axes, "x")
        _log_axis(axes, "y", floor)
    return _finished(figure, "milliseconds a query", "gap")


def _floor(values: Array) -> float:
    """A power of ten below all positive values, to stand for 0."""
    least = values[values > SMALLEST_GAP].min(initial=0.1)
    return 10.0 ** (np.ceil(np.log10(least)) - 2 if (values <= SMALLEST_GAP).any() else -99)


def _log_axis(axes: Axes, name: str, zero: float = 0.0) -> None:
    """It spans whole decades. The default labels are math text, which is off."""
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    if np.isfinite(ends := np.array(axis.get_data_interval())).all() and ends[0] > 0:
        low, high = np.log10(ends)
        axes.set(**{f"{name}lim": 10 ** np.array([np.floor(low) - 0.2, np.ceil(high) + 0.2])})
    axis.set_major_formatter(lambda tick, _: "0" if abs(tick - zero) < zero / 2 else f"{tick:g}")
    axis.set_major_locator(LogLocator(numticks=12))
    axis.set_minor_formatter("")
    axis.grid(alpha=0.25)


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
    """As the distance to the best curve's end, on a log axis, so that a poor start hides nothing."""
    figure, table = Figure(), pd.DataFrame(records)
    students = list(table["student"].unique())
    for axes, part in _panels(figure, table, SET):
        curves = {
            (student, place, layers): pd.DataFrame([c[layers] for c in own["curves"]]).mean()
            for student, own in part.groupby("student", sort=False)
            for place, layers in enumerate(own["curves"].iloc[0])
        }
        short = pd.DataFrame(curves).max(axis=None) - pd.DataFrame(curves)
        floor = max(_floor(short.to_numpy().ravel()), _floor(np.r_[0, short.max(axis=None)]) / 100)
        for (student, place, layers), curve in short.clip(floor).items():
            style = {"color": f"C{students.index(student)}", "linestyle": _DASHES[place % 4]}
            axes.plot(curve.index + 1, curve, label=f"{student}, {layers}", **style)  # type: ignore[arg-type]
        _log_axis(axes, "y", floor)
    return _finished(figure, "ITSELF steps", "mean log score short of the best curve's")


def sweep(table: pd.DataFrame, parameter: str) -> Figure:
    figure = Figure()
    for axes, part in _panels(figure, table, ["dataset", "family"]):
        for place, (level, own) in enumerate(part.groupby("evidence")):
            means = own.groupby(parameter)[["Q", "R"]].mean()
            axes.plot(means["Q"], "--", color=f"C{place}", label=f"Q, {level}% evidence")
            axes.plot(
                means["R"], "o-", color=f"C{place}", markersize=3, label=f"R, {level}% evidence"
            )
    return _finished(figure, f"{parameter}, {_MEANINGS[parameter]}", "negative cross-entropy")

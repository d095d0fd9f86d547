"""From stored cells to tables. A set is one model at one query ratio."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from anympe_lightning.benchmark.cells import of_kind
from anympe_lightning.core.answers import relative_gap
from anympe_lightning.core.cells import protect
from anympe_lightning.runtime.compiled import Array

SET, QUERY = ["model", "ratio"], ["model", "ratio", "seed", "query"]
TIE = 1e-6  # mean scores this close, relative to their size, are equal
_COLUMNS = [
    *(*QUERY, "method", "log_score", "upper_bound", "status", "seconds", "climbed", "series"),
    *("student", "training_seconds"),
]


def per_query(records: list[dict[str, Any]]) -> pd.DataFrame:
    """`gap` is to the best score that any method found; `seconds` is the batch's, a query."""
    parts = [
        pd.DataFrame(
            {
                "query": range(len(r["status"])),
                **{k: r[k] for k in _COLUMNS if k in r},
                **r["environment"],
            }
        )
        for r in of_kind(records, "method")
    ]
    if not parts:
        return pd.DataFrame(columns=[*_COLUMNS, "gap"])
    table = pd.concat(parts, ignore_index=True)
    table = table.reindex(columns=[*_COLUMNS, *table.columns.difference(_COLUMNS)])
    best = table.groupby(QUERY)["log_score"].transform("max")
    table.insert(
        len(QUERY) + 2, "gap", relative_gap(table["log_score"].to_numpy(), best.to_numpy())
    )
    return table


def spreadsheet_safe(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda cell: protect(cell) if isinstance(cell, str) else cell)


def by_set(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Means, with sets down and methods across."""
    means = table.groupby([*SET, "method"], sort=False)[column].mean().reset_index()
    wide = means.pivot(index=SET, columns="method", values=column)
    return wide.reindex(pd.MultiIndex.from_frame(means[SET].drop_duplicates()))[
        means["method"].unique()
    ]


def contingency(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """On how many sets the row's method has a higher mean than the column's."""
    means = by_set(table, column)
    scores = means.to_numpy()
    with np.errstate(invalid="ignore"):
        wins = scores[:, :, None] - scores[:, None, :] > TIE * np.abs(scores[:, :, None])
    return pd.DataFrame(wins.sum(0), means.columns, means.columns)


def paired_interval(differences: Array) -> tuple[float, float]:
    """The mean and the half-width of its 95% t interval."""
    if len(differences) < 2 or not np.isfinite(differences).all():
        return float(sum(differences.tolist()) / len(differences)) if len(
            differences
        ) else np.nan, np.nan
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    return float(differences.mean()), float(stats.t.ppf(0.975, len(differences) - 1) * error)


def percent_differences(table: pd.DataFrame, baseline: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """100 (method - baseline) / |baseline| of the mean scores, and its paired 95% half-width."""
    reference = table[table["method"] == baseline].set_index(QUERY)["log_score"].rename("reference")
    paired, rows = table[table["method"] != baseline].join(reference, on=QUERY, how="inner"), []
    for key, part in paired.groupby([*SET, "method"], sort=False):
        mean, half = paired_interval((part["log_score"] - part["reference"]).to_numpy())
        scale = 100 / max(abs(part["reference"].mean()), 1e-300)
        rows.append([*key, mean * scale, half * scale])
    long = pd.DataFrame(rows, columns=[*SET, "method", "mean", "half"])
    return by_set(long, "mean"), by_set(long, "half")


def cross_entropies(records: list[dict[str, Any]]) -> pd.DataFrame:
    """A row for each sample of the local-estimates experiment at each level of evidence."""
    parts = [
        pd.DataFrame(
            {
                **{key: record[key] for key in ("dataset", "family", "h", "sigma")},
                **{"evidence": int(level), "Q": record["Q"][level], "R": record["R"][level]},
            }
        )
        for record in of_kind(records, "local_estimates")
        for level in record["Q"]
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

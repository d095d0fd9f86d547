"""Hide cells of real tables, and fill them with `Imputer` and with its peers."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.config import BenchmarkConfig
from anympe_lightning.benchmark.page import Page
from anympe_lightning.formats.tables.column_kinds import FEW
from anympe_lightning.formats.tables.sheets import open_sheet
from anympe_lightning.runtime.compiled import Array

OURS = "anympe"
SETTING = ["holes", "share", "table"]


def imputation_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    spec = config.imputation
    for name, holes, share, seed, method in product(
        spec.tables, spec.holes, spec.shares, config.seeds, spec.methods
    ):
        key = {"table": name, "holes": holes, "share": share, "seed": seed, "method": method}
        run = partial(_measure, spec.tables[name], holes, share, seed, method)
        yield Cell("imputation", key, spec.tables[name], name, run)


def hidden_cells(table: Array, holes: str, share: float, seed: int) -> Array:
    """For `dependent` holes a quarter of the columns stay, and one of those sets each other's odds."""
    rng, width = np.random.default_rng(seed), table.shape[1]
    chances = np.full(table.shape, share)
    if holes == "dependent":
        drivers = rng.permutation(width)[: max(1, width // 4)]
        ranks = np.nan_to_num(pd.DataFrame(table).rank(pct=True).to_numpy() - 0.5)
        odds = 8 * ranks[:, rng.choice(drivers, width)] * rng.choice([-1, 1], width)
        shifts = np.zeros(width)
        for _ in range(50):  # until each column loses its share
            shifts += 3 * (share - expit(odds + shifts).mean(0))
        chances = expit(odds + shifts)
        chances[:, drivers] = 0
    return (rng.random(table.shape) < chances) & ~np.isnan(table)


def calibration_error(confidence: Array, right: Array) -> float:
    """The mean distance between the confidence and the share right, in ten bins of confidence."""
    bins = (confidence * 10).astype(int).clip(max=9)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def _read(path: str) -> tuple[Array, Array]:
    """As `peer_imputers` takes it. A column with over `FEW` distinct numbers is one of numbers."""
    cells = pd.DataFrame(line.cells for line in open_sheet(path).lines()).replace("", None)
    columns, sizes = [], []
    for _, texts in cells.items():
        numbers, (codes, labels) = pd.to_numeric(texts, errors="coerce"), pd.factorize(texts)
        is_numbers = numbers.count() == texts.count() and numbers.nunique() > FEW
        columns.append(numbers if is_numbers else np.where(codes < 0, np.nan, codes))
        sizes.append(0 if is_numbers else len(labels))
    return np.transpose(columns).astype(float), np.array(sizes)


def _measure(path: str, holes: str, share: float, seed: int, method: str) -> dict[str, Any]:
    from anympe_lightning.api.imputer import Imputer  # scikit-learn is slow to import
    from anympe_lightning.benchmark.peer_imputers import PEERS

    truth, sizes = _read(path)
    hidden = hidden_cells(truth, holes, share, seed)
    shown, is_label, result = np.where(hidden, np.nan, truth), sizes > 0, {}
    began = time.process_time()
    if method in PEERS:
        filled = PEERS[method](shown, sizes, seed)
    else:
        kinds = {column: "label" if size else "number" for column, size in enumerate(sizes)}
        imputer = Imputer(
            fill="cell" if method == OURS else "joint", confidence=True, columns=kinds, seed=seed
        )
        frame = imputer.fit_transform(pd.DataFrame(shown))
        filled = frame.iloc[:, : len(sizes)].to_numpy()
    result["seconds"] = time.process_time() - began
    right = (filled == truth)[hidden & is_label]
    if len(right):
        result["right"] = right.mean()
    if (hidden & ~is_label).any():
        errors = pd.DataFrame(np.where(hidden, filled - truth, np.nan)[:, ~is_label])
        result["numeric error"] = (
            np.sqrt((errors**2).mean()) / np.nanstd(truth[:, ~is_label], 0)
        ).mean()
    if method not in PEERS:
        confidence, low, high = (
            frame.filter(regex=f"_{end}$").to_numpy() for end in ("confidence", "low", "high")
        )
        if len(right):
            result["calibration error"] = calibration_error(confidence[hidden[:, is_label]], right)
        if "numeric error" in result:
            inside = (low <= truth[:, ~is_label]) & (truth[:, ~is_label] <= high)
            result["coverage"] = inside[hidden[:, ~is_label]].mean()
    return result


def report(page: Page, records: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(records)
    for measure, style, better, text in (
        ("right", ".3f", 1, "The share of hidden labels that came back right."),
        (
            "numeric error",
            ".3f",
            -1,
            "The root mean square, in standard deviations of each column.",
        ),
        ("seconds", ".1f", -1, "CPU time to learn and fill, without start-up."),
        ("calibration error", ".3f", -1, "How far the confidence is from the share right."),
        ("coverage", ".3f", 0, "The share of hidden numbers inside their 90% intervals."),
    ):
        if measure not in table:
            continue
        means = table.pivot_table(measure, SETTING, "method", sort=False)
        overall = means.groupby(SETTING[:2], sort=False).mean().assign(table="(mean)")
        means = pd.concat([means, overall.set_index("table", append=True)]).sort_index()
        is_best = (better * means).eq((better * means).max(axis=1), axis=0)
        page.section(f"Imputation: {measure}", f"{text} Means over the seeds.")
        texts = means.map(lambda value, style=style: "" if pd.isna(value) else format(value, style))
        page.table(texts, is_best * 0.6 * abs(better))

"""How well each family of `learn`, with its defaults, fits a dataset's test rows."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from anympe_lightning.api.learning import learn
from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.config import BenchmarkConfig
from anympe_lightning.benchmark.page import Page
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.query_files import read_queries


def likelihood_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    for dataset in config.likelihoods.datasets:
        for family in config.likelihoods.families:
            key = {"dataset": dataset, "family": family}
            yield Cell("likelihood", key, None, dataset, partial(_score, dataset, family))


def _score(dataset: str, family: str) -> dict[str, Any]:
    model = learn(family, dataset)
    rows = read_queries(resolve_rows(dataset, "test"), model.variables).evidence
    return {"log_score": model.log_score(rows).mean()}


def report(page: Page, records: list[dict[str, Any]]) -> None:
    means = pd.DataFrame(records).pivot_table("log_score", "family", "dataset", sort=False)
    page.section("Learned models", "The mean log-likelihood of the test rows.")
    page.table(means.map("{:.3f}".format), means.eq(means.max()) * 0.6)

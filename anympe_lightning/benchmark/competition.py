"""The problems of a UAI competition, against its leaderboards and against toulbar2 run here."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.config import BenchmarkConfig
from anympe_lightning.benchmark.page import Page
from anympe_lightning.core.cells import as_number, folded
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.files import reading
from anympe_lightning.core.queries import SUMMED, UNKNOWN, mark_summed
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.tables.delimited import Lines
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.formats.tables.summed import summed_columns
from anympe_lightning.runtime import clock
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options

COLUMNS = ("task", "name", "family", "best_log10")
TOLERANCE = 0.051  # in log10; the leaderboards round to a tenth


def competition_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    spec = config.competition
    for problem in _problems(Path(spec.folder, "index.csv")) if spec.folder else ():
        named = {problem["task"], problem["family"], problem["name"]}
        for method in spec.methods if not spec.only or named & set(spec.only) else ():
            key = {column: problem[column] for column in COLUMNS[:3]} | {"method": method}
            run = partial(_attempt, Path(str(spec.folder)), problem, method, spec.seconds)
            yield Cell("competition", key, [problem, spec.seconds], problem["name"], run)


def _problems(index: Path) -> list[dict[str, str]]:
    with reading(index) as file:
        header, problems = list[str](), []
        for line in filter(lambda line: line.filled, Lines(file, COLUMNS)):
            if header:
                problem = dict(zip(header, map(str.strip, line.cells), strict=False))
                problem["task"] = folded(problem.get("task", ""))
                is_whole = problem.keys() >= set(COLUMNS) and problem["task"] in ("mpe", "mmap")
                if not is_whole or as_number(problem["best_log10"]) is None:
                    raise InputError(
                        f"line {line.number}: expected mpe or mmap, a name, a family and a score"
                    )
                problems.append(problem)
            elif set(COLUMNS) <= set(map(folded, line.cells)):
                header = list(map(folded, line.cells))
        if not header:
            raise InputError(f"expected a header with {listing(COLUMNS)}")
    return problems


def _attempt(folder: Path, problem: dict[str, str], method: str, seconds: float) -> dict[str, Any]:
    name, task = problem["name"], problem["task"]
    files = (folder / f"{name}.uai{ending}" for ending in (".xz", ".gz", ".bz2"))
    model = load_model(next(filter(Path.exists, files), folder / f"{name}.uai"))
    query = read_queries(folder / f"{name}.{task}.evid", model.variables).evidence
    if task == "mmap":
        summed = summed_columns(model.variables, None, str(folder / f"{name}.mmap.query"))
        query = mark_summed(query, summed)
    # toulbar2 cannot sum, so it maximises over everything, and its MAP variables are scored.
    asked = np.maximum(query, UNKNOWN) if method == "toulbar2" else query
    began = clock.now()
    answers = run_method(method, model, asked, Options(time_limit=seconds))
    spent, status, score = clock.now() - began, str(answers.status[0]), answers.log_score[0]
    if (asked != query).any() and score > -np.inf:
        row = np.where(query == SUMMED, SUMMED, answers.states)
        status, score = "feasible", model._log_score(row)[0]
    scores = {column: as_number(text or "-1e300") for column, text in problem.items()}
    return {
        "log10": score / np.log(10),
        "status": status,
        "seconds": spent,
        "best_log10": scores["best_log10"],
        "entries": {k: v for k, v in scores.items() if k not in COLUMNS and v is not None},
    }


def report(page: Page, records: list[dict[str, Any]]) -> None:
    for task, runs in pd.DataFrame(records).groupby("task", sort=False):
        runs = runs.set_index(["family", "name", "method"])
        problems = runs.groupby(["family", "name"]).first()
        entries = pd.DataFrame(problems["entries"].tolist(), problems.index).add_prefix("entry ")
        short = runs["log10"].unstack().join(entries).rsub(problems["best_log10"], axis=0)
        proved = (runs["status"] == "optimal").unstack(fill_value=False).add_prefix("proved by ")
        counts = (short <= TOLERANCE).join(proved).assign(problems=1).groupby("family").sum()
        counts.loc["all"] = counts.sum()
        page.section(
            f"Competition, {str(task).upper()}",
            f"The answers within {TOLERANCE:.2f} of the best known log10 score, and the proofs. "
            "Entries are the index's own figures.",
        )
        page.table(counts[["problems", *short, *proved]])
        page.section(
            f"Competition, {str(task).upper()}, by problem",
            "How far each falls short of the best known log10 score; inf with no answer.",
        )
        texts = short.where(short < 1e299, np.inf).map("{:.2f}".format)
        page.table(texts, -(short > TOLERANCE).astype(float) / 2)

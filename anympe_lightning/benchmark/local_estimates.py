"""The experiment of Jin et al.'s appendix: does refining a weak model Q give a better model R?"""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.config import BenchmarkConfig, LocalEstimates
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.estimates import Estimates
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.formats.tables.training_rows import read_training_rows
from anympe_lightning.learning.cutset import learn_cutset
from anympe_lightning.learning.forests import Forests
from anympe_lightning.learning.refinement import refine
from anympe_lightning.learning.repair_problem import pair_tables
from anympe_lightning.models.cutset import CutsetNetwork
from anympe_lightning.runtime.compiled import Array

FAMILIES, EVIDENCE = ("clt", "cn", "mcn"), (0, 20, 50, 80)


def local_estimate_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    spec = config.local_estimates
    later = [spec.rows, spec.real, spec.objective]  # unset, they leave stored cells to be found
    recipe = [spec.samples, *later] if any(later) else spec.samples
    for dataset in dict.fromkeys(spec.datasets + spec.swept):
        points = [(spec.h, spec.sigma)]
        if dataset in spec.swept:
            points += [(h, spec.sigma) for h in spec.h_values] + [
                (spec.h, s) for s in spec.sigma_values
            ]
        for seed in config.seeds:
            for h, sigma in dict.fromkeys(points):
                for family in FAMILIES:
                    key = {
                        "dataset": dataset,
                        "family": family,
                        "h": h,
                        "sigma": sigma,
                        "seed": seed,
                    }
                    run = partial(_compare, spec, dataset, family, h, sigma, seed)
                    yield Cell("local_estimates", key, recipe, dataset, run)


def noisy_estimates(
    truth: CutsetNetwork | Array, sigma: float, rng: np.random.Generator
) -> Estimates:
    """Every pair's marginal, in a model or in rows, plus Gaussian noise, clipped and renormalised."""
    if isinstance(truth, CutsetNetwork):
        forests = Forests(truth)
        moments = forests.moments(forests.ones, forests.mixing)
    else:
        moments = truth.T.astype(float) @ truth.astype(float) / len(truth)
    first, second = np.triu_indices(len(moments), 1)
    tables = pair_tables(moments, first, second)
    tables = (tables + rng.normal(0, sigma, tables.shape)).clip(0.01, 0.99)
    return Estimates(
        first,
        second,
        tables / tables.sum(1, keepdims=True),
        np.ones(len(first)),
        np.arange(len(first)),
    )


def weak_model(
    family: str, rows: Array, truth: CutsetNetwork, h: float, rng: np.random.Generator
) -> CutsetNetwork:
    """Learned from few rows, with a share h of its table rows then drawn at random."""
    forests = Forests(learn_cutset(family, rows, truth.variables))
    replaced, random = rng.random(len(forests.ones)) < h, rng.uniform(0.01, 0.99, len(forests.ones))
    return forests.model_with(np.where(replaced, random, forests.ones), forests.mixing)


@lru_cache(maxsize=1)
def _truth(dataset: str, seed: int, samples: int) -> tuple[Array, CutsetNetwork, Array]:
    variables, rows = read_training_rows(dataset)
    truth = learn_cutset("mcn", rows, variables, depth=1, seed=seed)
    return rows, truth, truth.sample(samples, seed)


def _compare(
    spec: LocalEstimates, dataset: str, family: str, h: float, sigma: float, seed: int
) -> dict[str, Any]:
    (rows, truth, drawn), rng = _truth(dataset, seed, spec.samples), np.random.default_rng(seed)
    if spec.real:
        drawn = read_queries(resolve_rows(dataset, "test"), truth.variables).evidence[
            : spec.samples
        ]
    weak = weak_model(family, rng.permutation(rows)[: spec.rows or len(rows) // 10], truth, h, rng)
    estimates, samples = noisy_estimates(rows if spec.real else truth, sigma, rng), len(drawn)
    models = {"Q": weak, "R": refine(weak, estimates, objective=spec.objective).model}
    # A sample of P with some cells revealed is a draw of e, and then of x from P(. | e).
    shown = {p: hide_cells(drawn, np.arange(samples), (1 - p / 100,) * 2, seed) for p in EVIDENCE}
    result = {}
    for name, model in models.items():
        joint = model.log_score(drawn)
        result[name] = {
            str(p): (joint - model.log_score(e)).round(6).tolist() for p, e in shown.items()
        }
    return result

"""The experiment of Jin et al.'s appendix: does refining a weak model Q give a better model R?"""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.config import BenchmarkConfig
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.formats.tables.estimates import Estimates
from anympe_lightning.formats.tables.training_rows import read_training_rows
from anympe_lightning.learning.cutset import learn_cutset
from anympe_lightning.learning.forests import Forests
from anympe_lightning.learning.refinement import pair_tables, refine
from anympe_lightning.models.cutset import CutsetNetwork
from anympe_lightning.runtime.compiled import Array

FAMILIES, EVIDENCE = ("clt", "cn", "mcn"), (0, 20, 50, 80)


def local_estimate_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    spec = config.local_estimates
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
                    run = partial(_compare, dataset, family, h, sigma, seed, spec.samples)
                    yield Cell("local_estimates", key, spec.samples, dataset, run)


def noisy_estimates(truth: CutsetNetwork, sigma: float, rng: np.random.Generator) -> Estimates:
    """Every pair's marginal plus Gaussian noise, clipped to [0.01, 0.99] and renormalised."""
    forests, (first, second) = Forests(truth), np.triu_indices(len(truth.variables), 1)
    tables = pair_tables(forests.moments(forests.ones, forests.mixing), first, second)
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
    """Learned from a tenth of the rows, with a share h of its table rows then drawn at random."""
    forests = Forests(
        learn_cutset(family, rng.permutation(rows)[: len(rows) // 10], truth.variables)
    )
    replaced, random = rng.random(len(forests.ones)) < h, rng.uniform(0.01, 0.99, len(forests.ones))
    return forests.model_with(np.where(replaced, random, forests.ones), forests.mixing)


@lru_cache(maxsize=1)
def _truth(dataset: str, seed: int, samples: int) -> tuple[Array, CutsetNetwork, Array]:
    variables, rows = read_training_rows(dataset)
    truth = learn_cutset("mcn", rows, variables, depth=1, seed=seed)
    return rows, truth, truth.sample(samples, seed)


def _compare(
    dataset: str, family: str, h: float, sigma: float, seed: int, samples: int
) -> dict[str, Any]:
    (rows, truth, drawn), rng = _truth(dataset, seed, samples), np.random.default_rng(seed)
    weak = weak_model(family, rows, truth, h, rng)
    models = {"Q": weak, "R": refine(weak, noisy_estimates(truth, sigma, rng)).model}
    # A sample of P with some cells revealed is a draw of e, and then of x from P(. | e).
    shown = {p: hide_cells(drawn, np.arange(samples), (1 - p / 100,) * 2, seed) for p in EVIDENCE}
    result = {}
    for name, model in models.items():
        joint = model.log_score(drawn)
        result[name] = {
            str(p): (joint - model.log_score(e)).round(6).tolist() for p, e in shown.items()
        }
    return result

"""The cells that time our kernels against a peer, both in one run."""

import importlib.util
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from anympe_lightning.benchmark import kernel_speed
from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.config import BenchmarkConfig
from anympe_lightning.benchmark.local_estimates import noisy_estimates
from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.core.errors import InputError
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.tables.training_rows import read_training_rows
from anympe_lightning.learning.cutset import learn_cutset
from anympe_lightning.learning.forests import Forests
from anympe_lightning.learning.refinement import refine
from anympe_lightning.learning.repair_problem import Problem
from anympe_lightning.runtime import clock


def speed_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    spec = config.speed
    for file in spec.kernels:
        for work, peer, measure in (
            ("value and gradient", "NeuPI", _kernel),
            ("ITSELF step", "bare network", _step),
        ):
            key = {
                "model": Path(file).name,
                "work": f"{work}, {spec.rows} rows, {spec.device}",
                "peer": peer,
            }
            yield Cell("speed", key, file, "speed", partial(measure, file, spec.rows, spec.device))
    for dataset, family in spec.refinement.items():
        key = {
            "model": f"{dataset} {family}",
            "work": "refinement objective and gradient",
            "peer": "autograd",
        }
        yield Cell("speed", key, None, "speed", partial(_refinement, dataset, family))


def _kernel(file: str, rows: int, device: str) -> dict[str, Any]:
    if importlib.util.find_spec("neupi") is None:
        raise InputError("this comparison needs `pip install neupi==1.1.0`")
    ours = kernel_speed.relaxed_ms(load_model(file), rows, device)
    return {"ours_ms": ours, "peer_ms": kernel_speed.neupi_ms(file, rows, device)}


def _step(file: str, rows: int, device: str) -> dict[str, Any]:
    ours, bare = kernel_speed.step_ms(load_model(file), StudentSettings(), rows, device)
    return {"ours_ms": ours, "peer_ms": bare}


def _refinement(dataset: str, family: str) -> dict[str, Any]:
    (variables, rows), rng = read_training_rows(dataset), np.random.default_rng(0)
    truth = learn_cutset(family, rows, variables)
    forests = Forests(truth)  # full size, so that the time is that of a default model
    damaged = np.where(
        rng.random(len(forests.ones)) < 0.2,
        rng.uniform(0.01, 0.99, len(forests.ones)),
        forests.ones,
    )
    weak, estimates = forests.model_with(damaged, forests.mixing), noisy_estimates(truth, 0.1, rng)
    began = clock.now()
    refine(weak, estimates)
    seconds, problem = clock.now() - began, Problem(weak, estimates)
    return {
        "ours_ms": kernel_speed.median_ms(lambda: problem.objective(problem.start, (1, 0)), "cpu"),
        "peer_ms": kernel_speed.median_ms(lambda: autograd_fit(problem), "cpu"),
        "note": f"the whole refinement took {seconds:.1f} s",
    }


def autograd_fit(problem: Problem) -> tuple[float, torch.Tensor]:
    """The estimates' term by dense torch algebra: covariance = L D Lᵀ with L = (I - A)⁻¹."""
    point, size = torch.tensor(problem.start, requires_grad=True), problem.forests.size
    ones = torch.cat([point[: problem.rows].sigmoid(), torch.tensor([0.0, 1.0])])
    mixing, moments = point[problem.rows :].softmax(0), torch.zeros(size, size, dtype=torch.float64)
    for forest in problem.forests.forests:
        tables, parents, eye = (
            ones[forest.rows],
            forest.parents.clip(0),
            torch.eye(size, dtype=torch.float64),
        )
        step = (tables[:, 1] - tables[:, 0]) * torch.tensor(forest.parents >= 0)
        lower = torch.linalg.solve_triangular(eye - step[:, None] * eye[parents], eye, upper=False)
        means = lower @ tables[:, 0]
        variance = means * (1 - means)
        own = (lower * (variance - step**2 * variance[parents])) @ lower.T + means.outer(means)
        cuts, places = ones[forest.cut_rows], np.argsort(forest.variables)
        weight = (
            mixing[forest.component]
            * torch.where(torch.tensor(forest.cut_states > 0), cuts, 1 - cuts).prod()
        )
        moments = moments + weight * own[places][:, places]
    first, second = problem.estimates.first, problem.estimates.second
    both, one, other = moments[first, second], moments.diagonal()[first], moments.diagonal()[second]
    cells = torch.stack([1 - one - other + both, other - both, one - both, both], 1)
    value = (torch.from_numpy(problem.counts) * cells.clamp(min=1e-14).log()).sum()
    return value.item(), torch.autograd.grad(value, point)[0]

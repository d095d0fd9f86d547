"""What confidence and runners-up cost on a Bayesian network, beside a plain solve and the peers."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from anympe_lightning.api.predictor import Predictor
from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.config import BenchmarkConfig
from anympe_lightning.benchmark.kernel_speed import median_ms
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.formats.model_files import load_model, save_model
from anympe_lightning.models.base import Model
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array

RATIO, PEER_ROWS = 0.7, 64
WORK: dict[str, dict[str, Any]] = {
    "plain": {},
    "confidence": {"confidence": True},
    "top 10": {"top": 10},
}
# Neither peer has runners-up, so those are set beside pyAgrum's single answer.
PAIRS = [
    *(("confidence", "our plain solve"), ("top 10", "our plain solve")),
    *(("plain", "pyAgrum"), ("confidence", "pyAgrum"), ("top 10", "pyAgrum")),
    ("confidence", "pgmpy"),
]
Findings = dict[str, str]
Peer = Callable[[Findings], dict[str, Array]]  # gives the posteriors, if it was asked for them


def diagnosis_cells(config: BenchmarkConfig, folder: Path) -> Iterator[Cell]:
    for file in config.speed.diagnosis:
        for work, peer in PAIRS:
            key = {"model": Path(file).name, "work": f"{work}, 1,000 queries", "peer": peer}
            run = partial(_compare, file, config.speed.rows, work, peer)
            yield Cell("speed", key, [file, config.speed.rows], "speed", run)


def _compare(file: str, rows: int, work: str, peer: str) -> dict[str, Any]:
    model = load_model(file)
    queries = hide_cells(model.sample(rows), np.arange(rows), (RATIO, RATIO), 0)
    predict = partial(Predictor(model).predict, queries)
    ours = median_ms(partial(predict, **WORK[work]), "cpu") * 1000 / rows
    if peer not in _PEERS:
        return {"ours_ms": ours, "peer_ms": median_ms(predict, "cpu") * 1000 / rows}
    with tempfile.TemporaryDirectory() as scratch:
        save_model(model, path := Path(scratch, "model.bif"))
        answer = _PEERS[peer](str(path), model, work == "confidence")
    variables, asked = model.variables, queries[:PEER_ROWS]
    findings = [
        {
            variables.names[v]: variables.labels[v][state]
            for v, state in enumerate(row)
            if state >= 0
        }
        for row in asked
    ]
    answer(findings[0])
    began = clock.now()
    theirs = list(map(answer, findings))
    result: dict[str, Any] = {"ours_ms": ours, "peer_ms": (clock.now() - began) * 1e6 / len(asked)}
    if work == "confidence":
        shares = np.split(Predictor(model).marginals(asked), variables.offsets[1:-1], 1)
        own = dict(zip(variables.names, shares, strict=True))
        worst = max(
            np.abs(own[k][at] - v).max() for at, row in enumerate(theirs) for k, v in row.items()
        )
        result["note"] = f"posteriors differ by at most {worst:.0e}"
    return result


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"this comparison needs `pip install {name.partition('.')[0]}`") from None


def _pyagrum(path: str, model: Model, with_posteriors: bool) -> Peer:
    gum = _library("pyagrum")
    network = gum.loadBN(path)
    sums, maxima = (gum.LazyPropagation(network) for _ in range(2))  # one would mix their messages
    for engine in (sums, maxima):
        engine.setNumberOfThreads(1)

    def answer(findings: Findings) -> dict[str, Array]:
        maxima.setEvidence(findings)
        with suppress(gum.FatalError):  # 3.3.1 fails on some evidence, which only saves it time
            maxima.mpe()
        if not with_posteriors:
            return {}
        sums.setEvidence(findings)
        wanted = [name for name in model.variables.names if name not in findings]
        return {name: sums.posterior(name).toarray() for name in wanted}

    return answer


def _pgmpy(path: str, model: Model, with_posteriors: bool) -> Peer:
    """The posteriors alone: its `map_query` builds the joint table of all unknown variables."""
    network = _library("pgmpy.readwrite").BIFReader(path).get_model()
    engine = _library("pgmpy.inference").VariableElimination(network)

    def answer(findings: Findings) -> dict[str, Array]:
        wanted = [name for name in model.variables.names if name not in findings]
        return {name: engine.query([name], findings, show_progress=False).values for name in wanted}

    return answer


_PEERS = {"pyAgrum": _pyagrum, "pgmpy": _pgmpy}

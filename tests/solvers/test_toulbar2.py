"""The outside solver's processes, and the limits of its integer costs."""

import multiprocessing
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from anympe_lightning import Predictor
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.solvers.factor import toulbar2
from tests.truth import ROOT, assert_sound, grid, random_network

pytest.importorskip("pytoulbar2")


def check(seed):
    known = random_network(seed, zeros=0.1)
    queries = known.queries(60, seed)
    assert_sound(known, queries, Predictor(known.model).predict(queries, "toulbar2"))


def test_forked_processes_have_workers_of_their_own():
    check(0)
    children = [multiprocessing.get_context("fork").Process(target=check, args=[s]) for s in (1, 2)]
    for child in children:
        child.start()
    check(3)
    for child in children:
        child.join(100)
    assert [child.exitcode for child in children] == [0, 0]


def test_an_untimed_querys_limit_does_not_reach_the_next(monkeypatch):
    monkeypatch.setattr(toulbar2, "BACKTRACKS", 1)
    predictor, queries = Predictor(grid(9)), np.full((2, 81), -1)
    assert "optimal" not in predictor.predict(queries, "toulbar2").status
    assert set(predictor.predict(queries, "toulbar2", time_limit=100).status) == {"optimal"}


@pytest.mark.parametrize("low", [-1e10, -1e30])
def test_huge_costs_give_no_false_proof(low):
    values = np.array([0, low, 2 * low, 1, 3 * low, 2 * low, 0.5, 0])
    model = FactorNetwork(Variables([2, 2, 2]), [[0, 1], [1, 2]], values)
    queries = np.array([[-1, -1, -1], [0, -1, -1], [-1, 0, -1]])
    found, truth = (Predictor(model).predict(queries, method) for method in ("toulbar2", "exact"))
    proved = found.status == "optimal"
    assert proved[0]
    assert (found.log_score == truth.log_score)[proved].all()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_worker_outlives_its_owner():
    def children(process):
        lists = Path(f"/proc/{process}/task").glob("*/children")
        return [child for file in lists for child in file.read_text().split()]

    def runs(process):
        status = Path(f"/proc/{process}/stat")
        return status.exists() and ") Z" not in status.read_text()

    program = (
        "from anympe_lightning import Predictor; from tests.truth import grid;"
        "Predictor(grid(40)).predict([[-1] * 1600], 'toulbar2', time_limit=500)"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT) as owner:
        solvers = []
        while not solvers and owner.poll() is None:
            time.sleep(0.05)
            solvers = [child for guard in children(owner.pid) for child in children(guard)]
        workers = children(owner.pid) + solvers
        owner.terminate()
    for _ in range(1000):
        time.sleep(0.02 * any(map(runs, workers)))
    assert len(workers) == 2
    assert not any(map(runs, workers))

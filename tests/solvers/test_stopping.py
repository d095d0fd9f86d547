"""Ctrl-C, and what is left behind."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

from anympe_lightning import Predictor, save_model
from anympe_lightning.runtime import clock, parallel
from anympe_lightning.solvers import best_so_far
from anympe_lightning.solvers.factor import and_or
from anympe_lightning.solvers.factor.search import NetworkSearch
from tests.truth import ROOT, grid


@pytest.mark.parametrize("findings", [[], ["--evidence", "x0=0:0.2|1:3"]])
def test_one_query_shows_its_progress_and_keeps_its_best_answer(
    run, tmp_path, monkeypatch, capsys, findings
):
    def interrupted(search, steps=NetworkSearch.steps):
        yield from (seconds for seconds, _ in zip(steps(search), range(5), strict=False))
        raise KeyboardInterrupt

    monkeypatch.setattr(NetworkSearch, "steps", interrupted)
    monkeypatch.setattr(best_so_far, "FIRST_LINE", 0)
    monkeypatch.setattr(best_so_far, "SPACING", 0)
    save_model(model := grid(30), tmp_path / "m.LG")
    with pytest.raises(SystemExit, match="130"):
        run("solve", tmp_path / "m.LG", *findings, "--output", tmp_path / "a.csv")
    answer = pd.read_csv(tmp_path / "a.csv").iloc[0]
    row = answer.iloc[:900].to_numpy(np.int16)
    weight = np.log([0.2, 3][row[0]]) if findings else 0
    assert answer.log_score == pytest.approx(model._log_score(row[None])[0] + weight)
    shown = f"best log score {answer.log_score:.4f}, upper bound {answer.upper_bound:.4f}"
    assert shown in capsys.readouterr().err
    assert answer.status == "feasible"


# In a process of its own, which a crash would end.
INTERRUPTED_KERNELS = """
import signal, numpy as np
from anympe_lightning.models.factor.buckets import make_plan
from anympe_lightning.models.factor.elimination import run_plan
from anympe_lightning.models.factor.ordering import find_order
from anympe_lightning.runtime.compiled import new_stream
from tests.truth import grid

t, row = grid(12).tables, np.full(144, -1, np.int16)
def work():
    order = find_order(t, np.arange(144), row < 0, 30.0, new_stream(0, 0))
    run_plan(t, make_plan(t, row, order.variables, 64.0), row)
work()
signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in np.linspace(1e-4, 3e-3, 300):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        while True:
            work()
    except KeyboardInterrupt:
        pass
try:
    signal.raise_signal(signal.SIGINT)
    raise SystemExit("Ctrl-C is no longer heard")
except KeyboardInterrupt:
    pass
"""


def test_a_signal_inside_a_kernel_that_returns_objects_is_an_exception_and_no_crash():
    subprocess.run([sys.executable, "-c", INTERRUPTED_KERNELS], cwd=ROOT, check=True, timeout=200)


def test_ctrl_c_ends_a_search_that_is_inside_its_kernel(monkeypatch):
    def endless(*arguments, search=and_or.search):
        search(*arguments)
        threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGINT]).start()
        return search(*arguments[:-2], 2**60, arguments[-1])

    main = threading.get_ident()
    monkeypatch.setattr(and_or, "search", endless)
    with pytest.raises(KeyboardInterrupt):
        Predictor(grid(40)).predict([[-1] * 1600], "aobb")
    for _ in range(3000):
        time.sleep(0.01 * parallel.has_abandoned_work())
    assert not parallel.has_abandoned_work()


def test_a_set_up_that_outlasts_the_limit_is_reported_apart(monkeypatch):
    def slow(search, steps=NetworkSearch.steps):
        now[0] += 3
        return steps(search)

    now = [0.0]
    monkeypatch.setattr(clock, "now", lambda: now[0])
    monkeypatch.setattr(NetworkSearch, "steps", slow)
    with parallel.limit_threads(1), pytest.warns(UserWarning, match="first answer, took 3.0 s"):
        answers = Predictor(grid(30)).predict([[-1] * 900], time_limit=0.5)
    assert answers.status[0] == "feasible"

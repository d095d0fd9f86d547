"""Ctrl-C, and what is left behind."""

import numpy as np
import pandas as pd
import pytest

from anympe_lightning import save_model
from anympe_lightning.solvers import best_so_far
from anympe_lightning.solvers.factor.search import NetworkSearch
from tests.truth import grid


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

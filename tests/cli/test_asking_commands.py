import io
import sys

import numpy as np
import pandas as pd
import pytest

from anympe_lightning import Predictor, load_model
from tests.truth import ROOT

BIF = """
variable load { type discrete [ 3 ] { low, mid, >=7 }; }
variable trip { type discrete [ 2 ] { no, yes }; }
variable rank { type discrete [ 2 ] { "a|b", "c:1" }; }
probability ( load ) { table 0.5, 0.3, 0.2; }
probability ( trip | load ) { (low) 0.9, 0.1; (mid) 0.6, 0.4; (>=7) 0.1, 0.9; }
probability ( rank ) { table 1, 0; }
"""


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.bif").write_text(BIF)


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_findings_runners_up_and_confidence(run, tmp_path):
    flags = "--evidence", "Trip=yes", "--map_variables", "load", "--top", 5, "--confidence"
    answers = table(run("solve", "m.bif", *flags, "--output", "-"))
    assert answers["load"].tolist() == [">=7", "mid", "low"]
    assert answers[["query", "mpe_rank"]].to_numpy().tolist() == [[1, 1], [1, 2], [1, 3]]
    for name in ("probability", "load_confidence"):
        np.testing.assert_allclose(answers[name], np.array([18, 12, 5]) / 35)
    assert answers[["rank", "trip_confidence"]].isna().all(axis=None)
    assert [path.name for path in tmp_path.iterdir()] == ["m.bif"]
    run("solve", "m.bif", *flags, "--output", "a.csv")
    assert run("score", "m.bif", "a.csv").startswith("3 rows")
    run("solve", "m.bif", *flags[:4], "--output", "a.MMAP")
    assert (tmp_path / "a.MMAP").read_text() == "MMAP\n1 0 2\n"
    assert table(run("solve", "m.bif", "--evidence", "load=>=7"))["trip"].tolist() == ["yes"]


def test_a_terminal_gets_a_table(run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = run("solve", "m.bif", "--evidence", "trip=yes", "--top", 2, "--confidence").splitlines()
    assert len(lines) == 3
    assert ">=7 (0.514)" in lines[1]
    assert "," not in "".join(lines)


def test_cells_with_partial_evidence(run, tmp_path):
    text = 'id,load,trip,rank\nk,mid|>=7,,a|b\nl,,"YES:0.8 | no:0,1",\nm,,,c:1\nn,,,\n'
    (tmp_path / "q.csv").write_text(text)
    answers = table(run("solve", "m.bif", "q.csv"))
    assert list(answers)[-1] == "status"
    np.testing.assert_allclose(np.exp(answers["log_score"]), [0.18, 0.18 * 0.8, 0, 0.45])
    frame = Predictor(load_model("m.bif")).predict(table(text).set_axis(list("wxyz")), top=2)
    assert frame.index.tolist() == list("wwxxyzz")
    assert frame["id"].tolist() == list("kkllmnn")
    shares = Predictor(load_model("m.bif")).marginals(table(text))
    np.testing.assert_allclose(shares.loc[0, "load"], [0, 0.6, 0.4])
    (tmp_path / "q.csv").write_text("load\nlow|mid\n\n>=7|mid\n")
    both = table(run("solve", "m.bif", "q.csv", "--evidence", "trip=yes:2"))
    np.testing.assert_allclose(np.exp(both["log_score"]), [0.24, 0.36, 0.36])


def test_ranked_answers_stream_in_order(run, tmp_path):
    cells = ["low", "", "mid|>=7"] * 700
    pd.DataFrame({"id": range(2100), "load": cells}).to_csv("q.csv", index=False)
    run("solve", "m.bif", "q.csv", "--top", 3, "--confidence", "--output", "a.parquet")
    answers = pd.read_parquet("a.parquet")
    assert (answers["id"].astype(int) + 1 == answers["query"]).all()
    assert answers.groupby("query").size().tolist() == [2, 3, 3] * 700


def test_predict_gives_what_solve_does(run, tmp_path, refused):
    stored = ROOT / "tests/fixtures/version_1"
    flags = "--evidence", "wet=yes:0.9|no:0.1", "--top", 3, "--confidence"
    words = "predict", "--ckpt_path", stored / "last.ckpt", *flags
    assert run(*words) == run("solve", stored / "cutset.json", *flags)
    assert "cannot take partial evidence" in refused(*words, "--method", "itself")
    assert len(table(run(*words[:3], *flags[2:], "--method", "single_pass"))) == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--evidence", "laod=low"], "did you mean 'load'"),
        (["--evidence", "load=lo"], "did you mean 'low'"),
        (["--evidence", "load=low|midd"], "did you mean 'mid'"),
        (["--map_variables", "tripp"], "did you mean 'trip'"),
        (["--evidence", "load"], "expected NAME=STATE"),
        (["--evidence", "load=low:-1"], "a weight from 0 up"),
        (["--evidence", "load=low:0"], "rules out every state"),
        (["--evidence", "load=low|LOW"], "names one state, low, twice"),
        (["--evidence", "load="], "expected a state after"),
        (["--evidence", "load=low", "--evidence", "load=mid"], "occurs twice"),
        (["q.csv", "--evidence", "load=low"], "different states"),
        (["--confidence", "--output", "a.npy"], "no --confidence"),
    ],
)
def test_bad_requests(refused, tmp_path, flags, message):
    (tmp_path / "q.csv").write_text("load\nmid\n")
    assert message in refused("solve", "m.bif", *flags)


def test_info(run):
    assert (
        run("info", "m.bif").splitlines()[0]
        == "Bayesian network: 3 variables, 7 states, 3 tables of 11 entries"
    )
    assert "low, mid, >=7" in run("info", "m.bif")
    for name, words in [
        ("cutset.json", "nodes"),
        ("made.safetensors", "weights"),
        ("hidden_trees.json", "ranges"),
    ]:
        assert words in run("info", ROOT / "tests/fixtures/version_1" / name)

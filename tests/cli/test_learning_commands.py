import re
import sys

import numpy as np
import pandas as pd
import pytest

from anympe_lightning import Predictor, load_model
from tests.training.runs import KNOWN, fit_words, read_answers, write_queries
from tests.truth import assert_sound


@pytest.fixture
def shop(tmp_path):
    """Rows in which `sold` follows `size` nine times in ten."""
    rng = np.random.default_rng(0)
    big, noise = rng.random(600) < 0.5, rng.random((3, 600))
    columns = {
        "size": np.where(big, "high", "low"),
        "sold": np.where(big ^ (noise[0] < 0.1), "yes", "no"),
        "=sum": np.where(noise[1] < 0.8, "+a", "@b"),
        "colour": np.array(["red", "green", "blue"])[(noise[2] ** 2 * 3).astype(int)],
    }
    pd.DataFrame(columns).to_csv(tmp_path / "shop.csv", index=False)
    return tmp_path / "shop.csv"


@pytest.mark.parametrize(
    ("family", "name", "flags"),
    [("spn", "m.json", []), ("made", "m.safetensors", ["--hidden", 64, "--max_epochs", 40])],
)
def test_from_a_csv_to_labelled_answers(run, shop, tmp_path, family, name, flags):
    run("learn", family, shop, "--output", tmp_path / name, *flags)
    entropy = 0.693 + 0.325 + 0.5 + 0.97
    assert float(run("score", tmp_path / name, shop).split()[-1]) == pytest.approx(
        -entropy, abs=0.15
    )
    (tmp_path / "q.csv").write_text("id;SIZE\nfirst;High\nsecond;low\n")
    run("solve", tmp_path / name, tmp_path / "q.csv", "--output", tmp_path / "a.csv")
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert lines[0] == "id,size,sold,'=sum,colour,log_score,upper_bound,status"
    assert lines[1].startswith("first,high,yes,'+a,red,")
    assert lines[2].startswith("second,low,no,'+a,red,")


def test_deeprob_kit_reads_our_circuit_and_agrees(run, shop, tmp_path):
    from deeprob.spn.algorithms.inference import log_likelihood
    from deeprob.spn.structure.io import load_spn_json

    run("learn", "spn", shop, "--output", tmp_path / "m.json")
    model = load_model(tmp_path / "m.json")
    rows = model.sample(50)
    theirs = log_likelihood(load_spn_json(str(tmp_path / "m.json")), rows.astype(np.float32))
    np.testing.assert_allclose(model.log_score(rows), theirs.ravel(), atol=1e-4)


def test_a_missing_extra_or_a_wrong_name_is_explained(refused, shop, tmp_path, monkeypatch):
    assert "ends in .safetensors" in refused("learn", "made", shop, "--output", tmp_path / "m.json")
    monkeypatch.setitem(sys.modules, "deeprob.spn.algorithms.structure", None)
    assert "pip install --no-deps deeprob-kit==1.1.0" in refused(
        "learn", "spn", shop, "--output", tmp_path / "m.json"
    )


def test_sample_makes_rows_and_query_sets(run, tmp_path):
    fit_words(tmp_path)
    model = tmp_path / "model.json"
    run("sample", model, "--rows", 50, "--output", tmp_path / "rows.csv")
    rows = pd.read_csv(tmp_path / "rows.csv").to_numpy()
    truth = np.mean([KNOWN.log_value(row) for row in rows])
    assert float(run("score", model, tmp_path / "rows.csv").split()[-1]) == pytest.approx(
        truth, abs=1e-5
    )
    run("sample", model, "--rows", 20, "--query_ratio", 3 / 7, "--output", tmp_path / "q.csv")
    assert pd.read_csv(tmp_path / "q.csv").isna().sum(axis=1).tolist() == [3] * 20


def test_training_and_predicting_marginal_map(run, tmp_path):
    run(*fit_words(tmp_path), "--sum_out", "x0,x1")
    queries = write_queries(tmp_path, 30)
    files = "--queries", tmp_path / "queries.csv", "--output", tmp_path / "a.csv"
    run(
        "predict",
        "--ckpt_path",
        tmp_path / "run/checkpoints/last.ckpt",
        *files,
        "--method",
        "itself",
    )
    answers = read_answers(tmp_path / "a.csv")
    for rows in (queries, answers.states):
        rows[:, :2][rows[:, :2] < 0] = -2
    assert_sound(KNOWN, queries, answers)
    predictor = Predictor.load(tmp_path / "run/checkpoints/last.ckpt")
    assert_sound(KNOWN, queries, predictor.predict(np.maximum(queries, -1)))


def test_fit_and_sample_leave_id_columns_out(run, refused, tmp_path):
    words, named = fit_words(tmp_path), tmp_path / "named.csv"
    frame = pd.DataFrame(KNOWN.model.sample(32), columns=KNOWN.model.variables.names)
    frame.assign(name="someone").to_csv(named, index=False)
    sample = "sample", tmp_path / "model.json", "--rows", 3, "--output", tmp_path / "s.csv"
    for command in ((*words, "--data.train", named), (*sample, "--source", named)):
        assert "--id_column" in refused(*command)
        assert "wrote" in run(*command, "--id_column", "name")


def test_the_demo_shows_that_training_helps(run, tmp_path):
    printed = run("demo", "--output", tmp_path, "--samples", 1024)
    (line,) = [line for line in printed.splitlines() if "beam of 4" in line]
    alone, untrained, trained = map(float, re.findall(r"\d\.\d{4}", line))
    assert trained < min(alone, untrained)
    assert "validation gap" in printed
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")

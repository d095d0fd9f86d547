import numpy as np
import pandas as pd
import pytest
import torch

from anympe_lightning import Predictor
from anympe_lightning.training.data import QueryDataModule
from anympe_lightning.training.packing import unpack
from tests.training.runs import (
    KNOWN,
    finish,
    fit_words,
    launch,
    read_answers,
    stored,
    write_queries,
)
from tests.truth import assert_sound


def predict_words(run_dir, folder, output="answers.csv"):
    return [
        *("predict", "--ckpt_path", run_dir / "checkpoints/last.ckpt", "--trainer.accelerator=cpu"),
        *("--queries", folder / "queries.csv", "--output", folder / output),
    ]


@pytest.mark.parametrize("method", ["single_pass", "itself", "itself_per_query", "auto"])
def test_the_command_and_the_api_give_the_same_sound_answers(run, trained, tmp_path, method):
    queries = write_queries(tmp_path, 60)
    assert "wrote 60 answers" in run(*predict_words(trained, tmp_path), "--method", method)
    answers = read_answers(tmp_path / "answers.csv")
    assert_sound(KNOWN, queries, answers)
    predictor = Predictor.load(trained / "checkpoints/last.ckpt")
    frame = predictor.predict(pd.read_csv(tmp_path / "queries.csv"), method)
    assert (frame.iloc[:, :-3].to_numpy() == answers.states).all()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["answers.csv", "queries.csv"]


def test_two_processes_train_one_database_and_answer_as_one_does(run, tmp_path):
    finish(launch(*fit_words(tmp_path), "--trainer.devices", 2, "--data.samples", 101))
    state = stored(tmp_path / "run")["state_dict"]
    labels = unpack(state["database.labels"], 7).numpy()
    np.testing.assert_allclose(KNOWN.model.log_score(labels), state["database.log_score"])
    evidence = QueryDataModule(KNOWN.model, samples=101).training_batch(np.arange(101))[1]
    assert ((evidence < 0) | (evidence == torch.tensor(labels))).all()

    write_queries(tmp_path, 2100)
    run(*predict_words(tmp_path / "run", tmp_path, "one.csv"), "--method", "itself")
    words = predict_words(tmp_path / "run", tmp_path, "two.csv")
    finish(launch(*words, "--method", "itself", "--trainer.devices", 2))
    assert (tmp_path / "one.csv").read_text() == (tmp_path / "two.csv").read_text()

    run("fit", "--ckpt_path", tmp_path / "run/checkpoints/last.ckpt", "--trainer.max_epochs", 3)
    resumed = stored(tmp_path / "run")
    assert resumed["epoch"] == 2
    assert (resumed["state_dict"]["database.log_score"] >= state["database.log_score"]).all()


def test_a_fault_in_the_last_query_leaves_no_output(refused, trained, tmp_path):
    write_queries(tmp_path, 1500)
    with open(tmp_path / "queries.csv", "a") as file:
        file.write("0,0,9,0,0,0,0\n")
    assert "queries.csv: line 1502, column x2:" in refused(*predict_words(trained, tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["queries.csv"]


@pytest.mark.parametrize("kept", [0, 10, 3000, -100])
def test_a_truncated_checkpoint_is_named(refused, trained, tmp_path, kept):
    (tmp_path / "checkpoints").mkdir()
    whole = (trained / "checkpoints/last.ckpt").read_bytes()
    (tmp_path / "checkpoints/last.ckpt").write_bytes(whole[:kept])
    assert "last.ckpt: it is truncated" in refused(*predict_words(tmp_path, tmp_path))

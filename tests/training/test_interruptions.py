import errno
import json
import os
import signal
import socket
import time

import pandas as pd
import pytest
import torch

from anympe_lightning.runs import answer_writer
from anympe_lightning.runs.job import AnswerJob
from anympe_lightning.training.student_module import StudentModule
from tests.training.runs import (
    KNOWN,
    finish,
    fit_words,
    launch,
    read_answers,
    stored,
    write_queries,
)
from tests.training.test_predict import predict_words
from tests.truth import assert_sound


def test_a_killed_fit_resumes_to_the_weights_of_an_unbroken_one(run, tmp_path, trained):
    process, last = (
        launch(*fit_words(tmp_path), "--trainer.max_epochs", 4),
        tmp_path / "run/checkpoints/last.ckpt",
    )
    while not last.exists() and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    process.communicate()
    run("fit", "--ckpt_path", last, "--trainer.accelerator", "cpu")
    torch.testing.assert_close(
        stored(tmp_path / "run")["state_dict"], stored(trained)["state_dict"], rtol=0, atol=0
    )


def test_sigterm_stops_fit_with_a_failure_code_and_a_whole_checkpoint(run, tmp_path, monkeypatch):
    def terminate(module, *_):
        if module.current_epoch == 1:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(StudentModule, "on_train_batch_start", terminate)
    with pytest.raises(SystemExit, match="143"):
        run(*fit_words(tmp_path))
    assert stored(tmp_path / "run")["epoch"] == 0


def test_sigterm_stops_validation_at_once(run, trained, monkeypatch):
    monkeypatch.setattr(
        StudentModule, "validation_step", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    with pytest.raises(SystemExit, match="143"):
        run("validate", "--ckpt_path", trained / "checkpoints/last.ckpt")


def test_a_resume_takes_new_settings_and_stays_in_its_folder(run, tmp_path, monkeypatch):
    monitor = "[{class_path: lightning.pytorch.callbacks.LearningRateMonitor}]"
    monkeypatch.chdir(tmp_path)
    run(*fit_words(tmp_path), "--run_dir", "run", "--trainer.callbacks", monitor)
    monkeypatch.chdir(tmp_path / "run")
    resume = "fit", "--ckpt_path", "checkpoints/last.ckpt", "--trainer.accelerator", "cpu"
    with pytest.warns(UserWarning, match="resuming without trainer.callbacks"):
        run(*resume, "--trainer.max_epochs", 3, "--training.learning_rate", 1e-5)
    metrics = pd.read_csv("metrics.csv").dropna(subset="train/learning_rate")
    assert metrics["train/learning_rate"].tolist() == pytest.approx([0.01, 0.01, 1e-5])


def test_damaged_weights_and_another_model_are_refused(refused, trained, tmp_path):
    write_queries(tmp_path, 3)
    words = predict_words(trained, tmp_path)
    (tmp_path / "other.uai").write_text("MARKOV 1 2 1 1 0 2 1 2")
    assert "not the model in" in refused(*words, "--model_file", tmp_path / "other.uai")
    content = (trained / "checkpoints/last.ckpt").read_bytes()
    weights = max(stored(trained)["state_dict"].values(), key=torch.numel).numpy().tobytes()
    (tmp_path / "bad.ckpt").write_bytes(content.replace(weights, weights[::-1]))
    assert "damaged" in refused(*words, "--ckpt_path", tmp_path / "bad.ckpt")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("gradient_clip_val", "much"),
        ("precision", "bf16-true"),
        ("val_check_interval", 100),
        ("max_epochs", 1.5),
        ("max_time", 240),
        ("callbacks", "[foo]"),
    ],
)
def test_trainer_settings_that_cannot_work_are_named(refused, tmp_path, key, value):
    assert f"trainer.{key}" in refused(*fit_words(tmp_path), f"--trainer.{key}", value)


def test_a_stopped_predict_carries_on_from_its_finished_batches(
    run, trained, tmp_path, monkeypatch
):
    queries, kept, keep = write_queries(tmp_path, 50), [], AnswerJob.keep
    words = *predict_words(trained, tmp_path), "--predict_batch_size", 10

    def keep_then_stop(job, index, answers):
        keep(job, index, answers)
        kept.append(index)
        if index == 2:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(AnswerJob, "keep", keep_then_stop)
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        run(*words)
    signal.signal(signal.SIGTERM, handler)
    assert not (tmp_path / "answers.csv").exists()
    run(*words)
    assert kept == [0, 1, 2, 3, 4]
    assert_sound(KNOWN, queries, read_answers(tmp_path / "answers.csv"))


def test_a_full_disk_leaves_earlier_files_intact(run, refused, tmp_path, monkeypatch):
    run(*fit_words(tmp_path))
    files = {path: path.read_bytes() for path in tmp_path.glob("run/**/*") if path.is_file()}

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", no_space)
    message = refused(
        "fit", "--ckpt_path", tmp_path / "run/checkpoints/last.ckpt", "--trainer.max_epochs", 3
    )
    assert "cannot write it: No space left" in message
    assert files == {
        path: path.read_bytes() for path in tmp_path.glob("run/**/*") if path.is_file()
    }


def test_the_output_is_checked_first_and_lack_of_memory_is_explained(
    refused, trained, tmp_path, monkeypatch
):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(StudentModule, "predict_step", exhaust)
    write_queries(tmp_path, 3)
    assert "cannot write it" in refused(*predict_words(trained, tmp_path, "queries.csv/a.csv"))
    assert "Lower --data.batch_size" in refused(*predict_words(trained, tmp_path))


def test_overlapping_the_search_with_the_next_batch_changes_no_answer(
    run, trained, tmp_path, monkeypatch
):
    write_queries(tmp_path, 35)
    flags = "--method", "hill_climb", "--start", "single_pass", "--predict_batch_size", 10
    run(*predict_words(trained, tmp_path, "plain.csv"), *flags)
    monkeypatch.setattr(answer_writer, "overlaps", lambda module: True)
    run(*predict_words(trained, tmp_path, "overlapped.csv"), *flags)
    assert (tmp_path / "plain.csv").read_text() == (tmp_path / "overlapped.csv").read_text()


def test_two_nodes_train_unevenly_and_predict_however_long_a_rank_takes(run, tmp_path):
    def on_two_nodes(*words):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
        shared = {**os.environ, **meeting, "OMP_NUM_THREADS": "1"}
        nodes = [
            launch(*words, "--trainer.num_nodes", 2, env={**shared, "NODE_RANK": rank})
            for rank in "01"
        ]
        for node in nodes:
            finish(node)

    on_two_nodes(*fit_words(tmp_path), "--data.samples", 65, "--data.held_out_samples", 5)
    assert stored(tmp_path / "run")["state_dict"]["database.log_score"].isfinite().all()
    queries = write_queries(tmp_path, 7)
    slow = {"class_path": "tests.training.runs.SlowRank", "init_args": {"folder": str(tmp_path)}}
    on_two_nodes(
        *predict_words(tmp_path / "run", tmp_path), "--trainer.callbacks", json.dumps([slow])
    )
    assert [(tmp_path / f"rank{rank}").read_text() for rank in "01"] == ["4", "3"]
    answers = read_answers(tmp_path / "answers.csv")
    assert answers.status.tolist() == ["optimal"] * 7
    assert_sound(KNOWN, queries, answers)

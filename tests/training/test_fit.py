import numpy as np
import pandas as pd
import pytest
import torch

from anympe_lightning import Predictor
from anympe_lightning.config.merging import file_layer, flag_layers
from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.runs.configure import configure
from anympe_lightning.runs.fit import evaluate
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.student import Student
from tests.training.runs import KNOWN, fit_words, stored
from tests.truth import ROOT


@pytest.mark.parametrize("algorithm", ["guide", "ssmp"])
def test_training_beats_the_untrained_student(run, tmp_path, algorithm):
    run(*fit_words(tmp_path), "--training.algorithm", algorithm, "--trainer.max_epochs", 4)
    queries = KNOWN.queries(200)
    untrained = Options(
        student=Student(KNOWN.model, StudentSettings([32], feature_rounds=0, output_rounds=0))
    )
    before = run_method("single_pass", KNOWN.model, queries, untrained).log_score.mean()
    predictor = Predictor.load(tmp_path / "run/checkpoints/last.ckpt")
    after = predictor.predict(queries, "single_pass").log_score.mean()
    best = np.mean([KNOWN.best(query) for query in queries])
    assert best - after < (best - before) / 3


def test_a_run_leaves_its_config_and_metrics(trained):
    metrics = pd.read_csv(trained / "metrics.csv")
    assert metrics["val/gap"].count() == metrics["train/epoch_loss"].count() == 4
    assert metrics["train/labels_improved"].dropna().iloc[0] == 1
    merged, _ = configure([file_layer(str(trained / "config.yaml"))], None)
    assert merged.config.student.hidden == [32]


def test_resuming_equals_an_unbroken_run(run, tmp_path, trained):
    run(*fit_words(tmp_path))
    run("fit", "--ckpt_path", tmp_path / "run/checkpoints/last.ckpt", "--trainer.max_epochs", 4,
        "--trainer.accelerator", "cpu")  # fmt: skip
    resumed, unbroken = stored(tmp_path / "run")["state_dict"], stored(trained)["state_dict"]
    assert "database.labels" in resumed
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert pd.read_csv(tmp_path / "run/metrics.csv")["val/gap"].count() == 4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--data.query_ratio", 0.3], "masks"),
        (["--data.samples", 64], "training rows"),
        (["--student.hidden", "[8]"], "--student.hidden: expected [32]"),
        (["--training.algorithm", "ssmp"], "algorithm"),
    ],
)
def test_resuming_something_else_is_refused(refused, trained, flags, cause):
    assert cause in refused("fit", "--ckpt_path", trained / "checkpoints/last.ckpt", *flags)


def test_resuming_on_another_model_is_refused(refused, trained, tmp_path):
    (tmp_path / "other.uai").write_text("MARKOV 1 2 1 1 0 2 1 2")
    words = "--ckpt_path", trained / "checkpoints/last.ckpt", "--model_file", tmp_path / "other.uai"
    assert "is not the model" in refused("fit", *words)


def test_fit_never_overwrites_a_run(refused, trained):
    assert "already holds a run" in refused(*fit_words(trained.parent))


def test_validate_and_test_report_the_true_mean_and_gap(trained, tmp_path):
    from tests.training.runs import write_queries

    queries, ckpt = write_queries(tmp_path, 70), trained / "checkpoints/last.ckpt"
    found = Predictor.load(ckpt).predict(queries, "single_pass").log_score
    best = np.array([KNOWN.best(query) for query in queries])
    for stage, split, prefix in (("validate", "validation", "val"), ("test", "test", "test")):
        words = [f"--data.{split}", str(tmp_path / "queries.csv"), "--method", "single_pass"]
        metrics = evaluate(stage, flag_layers([*words, "--trainer.accelerator=cpu"]), str(ckpt))
        assert metrics[f"{prefix}/log_score"] == pytest.approx(found.mean())
        assert metrics[f"{prefix}/gap"] == pytest.approx(np.mean((best - found) / -best), abs=2e-3)


def test_flags_beat_files_which_beat_the_checkpoint(trained, tmp_path):
    (tmp_path / "later.yaml").write_text("itself: {steps: 7, alpha: 2}")
    layers = [file_layer(str(tmp_path / "later.yaml")), *flag_layers(["--itself.alpha=3"])]
    config = configure(layers, str(trained / "checkpoints/last.ckpt"))[0].config
    assert (config.data.samples, config.itself.steps, config.itself.alpha) == (128, 7, 3)


@pytest.mark.parametrize("preset", sorted(ROOT.glob("configs/paper/*.yaml")), ids=lambda p: p.name)
def test_the_paper_presets_train(run, tmp_path, preset):
    words = fit_words(tmp_path)[5:]
    run("fit", "--config", preset, *words, "--data.samples", 8, "--data.held_out_samples", 4,
        "--trainer.max_epochs", 1, "--training.teacher.steps", 2)  # fmt: skip
    config = stored(tmp_path / "run")["anympe"]["config"]
    assert (config["student"]["feature_rounds"], config["data"]["batch_size"]) == (0, 512)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data:\n  batch_sise: 3", "no setting data.batch_sise; did you mean data.batch_size?"),
        ("data:\n  batch_size: many", "bad.yaml: data.batch_size:"),
        ("data:\n  query_ratio: 1.5", "bad.yaml: data.query_ratio: expected a number"),
        ("data:\n  query_ratio: [0.9, 0.1]", "expected one ratio or [low, high]"),
        ("seed: 1\ndata: [", "bad.yaml: line "),
        ("- 1", "bad.yaml: expected a mapping"),
        ("data: 3", "bad.yaml: data"),
        ("version: 9", "bad.yaml: it has format version 9"),
        ("version: '1'", "bad.yaml: expected a format version such as 1, found '1'"),
        ("training: {algorithm: magic}", "expected one of guide, ssmp"),
        ("trainer: {epochs: 3}", "bad.yaml: trainer.epochs:"),
        ("trainer: {max_epochs: many}", "bad.yaml: trainer.max_epochs:"),
        ("trainer: {callbacks: [{class_path: no.Such}]}", "cannot make no.Such"),
        ("seed: ${nowhere}", "bad.yaml: seed:"),
    ],
)
def test_a_bad_config_names_the_file_and_the_place(refused, tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    assert message in refused(*fit_words(tmp_path), "--config", tmp_path / "bad.yaml")
    assert not [path for path in tmp_path.glob("run/**/*") if path.is_file()]


def test_a_choice_may_be_typed_in_any_case(run, tmp_path):
    run(*fit_words(tmp_path), "--training.algorithm", "SSMP")
    assert "algorithm: ssmp" in (tmp_path / "run/config.yaml").read_text()


def test_a_diverging_run_says_so(refused, tmp_path):
    assert "NaN" in refused(*fit_words(tmp_path), "--training.learning_rate", 1e30)

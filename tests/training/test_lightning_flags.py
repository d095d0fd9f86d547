"""What users of LightningCLI type."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch
import yaml

from anympe_lightning import __version__
from anympe_lightning.config.merging import flag_layers
from anympe_lightning.runs.configure import configure
from anympe_lightning.runs.trainer import build_trainer
from tests.training.runs import KNOWN, fit_words, read_answers, stored, write_queries
from tests.truth import assert_sound

OWN = """
import pathlib, lightning, torch
from anympe_lightning import Guide

class Net(torch.nn.Sequential):
    def __init__(self, inputs, outputs, width=4):
        super().__init__(torch.nn.Linear(inputs, width), torch.nn.Linear(width, outputs))

class Scaled(Guide):
    def __init__(self, model, scale=1.0, **keywords):
        super().__init__(model, **keywords)
        self.scale = scale

    def loss(self, logits, labels, batch):
        return self.scale * super().loss(logits, labels, batch)

class Marks(lightning.Callback):
    def on_fit_end(self, trainer, module):
        pathlib.Path("mark").write_text(type(module).__name__)
"""


@pytest.fixture
def words(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return fit_words(tmp_path)


def trainer_of(line):
    return build_trainer(configure(flag_layers(line.split()), None)[0], [])


@pytest.mark.parametrize(
    "line",
    [
        "--trainer.callbacks+=EarlyStopping --trainer.callbacks.monitor=a "
        "--trainer.callbacks.patience 7",
        "--trainer.callbacks EarlyStopping --trainer.callbacks.init_args.monitor a "
        "--trainer.callbacks.init_args.patience 7",
        "--trainer.callbacks+=Timer --trainer.callbacks.verbose false "
        "--trainer.callbacks+=lightning.pytorch.callbacks.EarlyStopping "
        "--trainer.callbacks.monitor a --trainer.callbacks.dict_kwargs.patience 7",
    ],
)
def test_callbacks_by_short_name_with_dotted_arguments(line):
    stopper = trainer_of(line).early_stopping_callback
    assert (stopper.monitor, stopper.patience) == ("a", 7)


def test_another_class_does_not_inherit_arguments_and_words_stay_words():
    line = "--optimizer SGD --optimizer.momentum 0.9 --optimizer Adam --optimizer.lr 0.1"
    optimizer = configure(flag_layers(line.split()), None)[0].config.optimizer
    assert optimizer == {"class_path": "Adam", "init_args": {"lr": 0.1}}
    trainer = trainer_of(
        "--trainer.profiler simple --trainer.logger CSVLogger --trainer.logger.save_dir logs "
        "--trainer.strategy DDPStrategy --trainer.strategy.find_unused_parameters true "
        "--trainer.max_steps 9000"
    )
    kinds = [type(part).__name__ for part in (trainer.profiler, trainer.logger, trainer.strategy)]
    assert (kinds, trainer.max_epochs) == (["SimpleProfiler", "CSVLogger", "DDPStrategy"], None)


def test_an_optimizer_and_a_scheduler_are_used_and_resumed(run, refused, words, tmp_path):
    flags = (
        "--optimizer SGD --optimizer.momentum 0.5 --lr_scheduler StepLR --lr_scheduler.step_size 1"
    )
    with pytest.warns(UserWarning, match="training.weight_decay has no effect"):
        run(*words, *flags.split(), "--trainer.gradient_clip_val", 1e-9)
    resume = "fit", "--ckpt_path", "run/checkpoints/last.ckpt", "--trainer.max_epochs", 3
    assert "its optimizer was" in refused(*resume, "--optimizer", "Adam")
    before = stored(tmp_path / "run")["state_dict"]["student.layers.1.weight"]
    run(*resume)
    after = stored(tmp_path / "run")
    (group,) = after["optimizer_states"][0]["param_groups"]
    assert (group["momentum"], group["lr"]) == (0.5, pytest.approx(0.01 * 0.1**3))
    assert (after["state_dict"]["student.layers.1.weight"] - before).abs().max() < 1e-9  # clipped


def test_a_plateau_scheduler_watches_the_metric_it_is_given(run, refused, words):
    flags = "--lr_scheduler ReduceLROnPlateau --lr_scheduler.patience 0 --lr_scheduler.monitor"
    run(*words, *flags.split(), "val/answered")
    rates = pd.read_csv("run/metrics.csv")["train/learning_rate"].dropna()
    assert rates.tolist() == pytest.approx([0.01, 0.001])
    assert "val/none" in refused(*words, "--run_dir", "other", *flags.split(), "val/none")


def test_seed_everything_is_the_seed(run, words, tmp_path):
    for folder, flag in (
        ("a", "--seed=5"),
        ("b", "--seed_everything=5"),
        ("c", "--seed_everything=6"),
    ):
        run(*words, "--run_dir", folder, flag)
    a, b, c = (stored(tmp_path / name)["state_dict"]["student.layers.1.bias"] for name in "abc")
    assert torch.equal(a, b)
    assert not torch.equal(a, c)


@pytest.mark.parametrize(
    ("flag", "files"),
    [
        ("--trainer.logger=false", {"config.yaml", "last.ckpt"}),
        ("--trainer.enable_checkpointing=false", {"config.yaml", "metrics.csv"}),
        ("--trainer.fast_dev_run=true", {"config.yaml"}),
        (
            "--trainer.callbacks=[{class_path: ModelCheckpoint, init_args: "
            "{save_weights_only: true, filename: best}}]",
            {"config.yaml", "metrics.csv", "last.ckpt", "best.ckpt"},
        ),
    ],
)
def test_only_the_files_asked_for_are_written(run, words, tmp_path, flag, files):
    printed = ThreadPoolExecutor(1).submit(run, *words, flag).result()
    assert {path.name for path in tmp_path.glob("*/**/*") if path.is_file()} == files
    assert ("wrote" in printed) == ("last.ckpt" in files)


def test_classes_in_the_current_folder_are_imported_only_when_named(run, refused, words, tmp_path):
    (tmp_path / "own_parts.py").write_text(OWN)
    own = {
        "student": {"network": {"class_path": "own_parts.Net", "init_args": {"width": 9}}},
        "training": {"algorithm": {"class_path": "own_parts.Scaled", "init_args": {"scale": 0}}},
    }
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(own))
    run(*words, "--config", "own.yaml", "--trainer.callbacks", "own_parts.Marks")
    assert (tmp_path / "mark").read_text() == "Scaled"
    del sys.modules["own_parts"]
    queries, checkpoint = write_queries(tmp_path, 9), ("--ckpt_path", "run/checkpoints/last.ckpt")
    predict = "predict", *checkpoint, "--queries", "queries.csv", "--output", "a.csv"
    assert "--student.network own_parts.Net" in refused(*predict)
    assert "--training.algorithm own_parts.Scaled" in refused("fit", *checkpoint)
    assert "own_parts" not in sys.modules
    network = "--student.network", "own_parts.Net"
    run(*predict, *network, "--method", "itself", "--itself.layers", 1)
    assert_sound(KNOWN, queries, read_answers("a.csv"))
    run(
        "fit",
        *checkpoint,
        *network,
        "--training.algorithm=own_parts.Scaled",
        "--trainer.max_epochs=3",
    )
    assert pd.read_csv("run/metrics.csv")["train/epoch_loss"].dropna().tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--optimizer Adamm", "--optimizer: cannot make Adamm"),
        ("--optimizer.lr 1", "expected its class before its arguments lr"),
        ("--optimizer SGD --optimizer.betas 1", "cannot make SGD"),
        ("--training.algorithm pathlib.Path", "expected a subclass of StudentModule"),
        ("--trainer.callbacks EarlyStopping", "cannot make EarlyStopping"),
        ("--trainer.callbacks EarlyStopping --trainer.callbacks.monitor none", "val/gap"),
        ("--trainer.max_epoch 1", "did you mean max_epochs"),
    ],
)
def test_mistakes_are_named(refused, words, line, message):
    assert message in refused(*words, *line.split())


@pytest.mark.parametrize(
    "line",
    ["--training.alpha 5", "--training.polish none --training.algorithm ssmp", "--wandb.name a"],
)
def test_a_setting_with_no_effect_is_named(run, words, line):
    with pytest.warns(UserWarning, match=f"{line.split()[0]} has no effect"):
        run(*words, *line.split(), "--trainer.max_epochs", 0)


def test_a_run_without_checkpoints_is_not_overwritten(run, refused, words):
    run(*words, "--trainer.enable_checkpointing", "false")
    assert "already holds a run" in refused(*words)


def test_version(run, capsys):
    with pytest.raises(SystemExit, match="0"):
        run("--version")
    assert capsys.readouterr().out == f"anympe-lightning {__version__}\n"


def test_a_log_file_gets_a_few_lines_and_metrics_get_the_time(words, capsys):
    from anympe_lightning.cli import main

    main([*map(str, words), "--trainer.enable_progress_bar=true", "--trainer.max_epochs=12"])
    printed = "".join(capsys.readouterr())
    assert "epoch 11 done: train/student_loss" in printed
    assert len(printed.splitlines()) < 12
    with open("run/metrics.csv", "a") as file:
        file.write("4")  # as a full disk leaves it
    main(["fit", "--ckpt_path", "run/checkpoints/last.ckpt", "--trainer.max_epochs=13"])
    metrics = pd.read_csv("run/metrics.csv")
    assert metrics["train/student_loss"].count() == 13 * 4
    assert metrics["elapsed_seconds"].is_monotonic_increasing
    assert metrics["elapsed_seconds"].iloc[0] > 0

"""What later releases must keep: the public names, the flags, and every stored format."""

import argparse
import inspect
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import anympe_lightning
from anympe_lightning import Answers, InputError, Predictor, load_model
from anympe_lightning.benchmark import analysis
from anympe_lightning.benchmark.cells import read_cell
from anympe_lightning.cli.parser import build_parser
from anympe_lightning.models.base import Model
from tests.truth import ROOT

STORED = ROOT / "tests/fixtures/version_1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def test_the_public_names_and_signatures():
    assert anympe_lightning.__all__ == ["Answers", "InputError", "Predictor", "load_model"]
    assert issubclass(InputError, ValueError)
    for function, expected in {
        load_model: "(path)",
        Answers: "(states, log_score, upper_bound, status)",
        Model.log_score: "(self, rows)",
        Model.sample: "(self, count, seed=0)",
        Predictor: "(model)",
        Predictor.load: "(ckpt_path, device='cpu')",
        Predictor.predict: "(self, queries, method='auto', *, seed=0, time_limit=None, start=None, "
        "memory_budget_mb=1024, enumeration_limit=1024, sum_out=None, map_variables=None, "
        "id_columns=())",
    }.items():
        assert signature(function) == expected


def flags(parser, command=()):
    for action in parser._actions:
        yield from (" ".join([*command, flag]) for flag in action.option_strings)
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from flags(inner, (*command, name))


def test_no_flag_is_lost():
    released = (ROOT / "tests/fixtures/flags.txt").read_text().splitlines()
    kept = set(flags(build_parser()))
    for command, names in (line.split(": ") for line in released):
        assert {f"{command} {name}" for name in names.split()} <= kept


@pytest.mark.parametrize("name", ["circuit.json", "cutset.json", "made.safetensors"])
def test_stored_models_keep_their_names_and_scores(name):
    model = load_model(STORED / name)
    assert list(model.variables.names) == ["rain", "sprinkler", "wet"]
    assert [list(labels) for labels in model.variables.labels] == [["no", "yes"]] * 3
    np.testing.assert_allclose(model.log_score(list(np.ndindex(2, 2, 2))), EXPECTED[name])


def test_a_stored_checkpoint_answers_as_before_and_resumes(run, tmp_path, monkeypatch):
    queries = np.array(list(np.ndindex(3, 3, 3))) - 1
    answers = Predictor.load(STORED / "last.ckpt").predict(queries, "single_pass")
    np.testing.assert_allclose(answers.log_score, EXPECTED["last.ckpt"])
    monkeypatch.chdir(tmp_path)
    run("fit", "--ckpt_path", STORED / "last.ckpt", "--trainer.max_epochs", 2)
    assert torch.load("run/checkpoints/last.ckpt", weights_only=True)["epoch"] == 1


def test_a_stored_config_trains_again(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / "cutset.json", tmp_path)
    run("fit", "--config", STORED / "config.yaml")
    assert pd.read_csv("run/metrics.csv")["val/answered"].max() == 1


def test_a_stored_benchmark_cell_is_read_whole():
    table = analysis.per_query([read_cell(STORED / "cell.json")])
    assert table["log_score"].tolist() == EXPECTED["cell.json"]
    assert set(table["status"]) == {"optimal"}

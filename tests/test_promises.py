"""What later releases must keep: the public names, the flags, and every stored format."""

import argparse
import inspect
import json
import shutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import anympe_lightning
from anympe_lightning import Answers, InputError, Predictor, load_model
from anympe_lightning.benchmark import analysis
from anympe_lightning.benchmark.cells import read_cell
from anympe_lightning.callbacks import workspace
from anympe_lightning.cli.parser import build_parser
from anympe_lightning.models.base import Model
from tests.truth import ROOT

STORED = ROOT / "tests/fixtures/version_1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
CHECKPOINTS = sorted(ROOT.glob("tests/fixtures/version_*/*.ckpt"))


def parameters(function):
    return [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize(
    ("function", "released"),
    [
        (load_model, lambda path: None),
        (Answers, lambda states, log_score, upper_bound, status: None),
        (Model.log_score, lambda self, rows: None),
        (Model.sample, lambda self, count, seed=0: None),
        (Predictor, lambda model: None),
        (Predictor.load, lambda ckpt_path, device="cpu": None),
        (
            Predictor.predict,
            lambda self, queries, method="auto", *, seed=0, time_limit=None, start=None,
            memory_budget_mb=1024, enumeration_limit=1024, sum_out=None, map_variables=None,
            id_columns=(): None,
        ),
        (workspace.build_workspace, lambda entity, project: None),
    ],
)  # fmt: skip
def test_signatures_only_gain_optional_keywords(function, released):
    before, now = parameters(released), parameters(function)
    added = [parameter for parameter in now if parameter not in before]
    assert [parameter for parameter in now if parameter in before] == before
    assert all(p.kind is p.KEYWORD_ONLY and p.default is not p.empty for p in added)


def test_the_public_names_import_from_where_they_did():
    assert issubclass(InputError, ValueError)
    homes = {
        "Answers": "answers",
        "InputError": "errors",
        "Predictor": "api",
        "load_model": "formats.model_files",
    }
    for name, home in homes.items():
        assert name in anympe_lightning.__all__
        found = getattr(import_module(f"anympe_lightning.{home}"), name)
        assert found is getattr(anympe_lightning, name)


def test_the_workspace_module_runs_as_a_program():
    command = [sys.executable, "-m", "anympe_lightning.callbacks.workspace", "--help"]
    assert "entity project" in subprocess.run(command, capture_output=True, text=True).stdout


def test_a_model_family_and_a_solver_written_for_the_first_release():
    from anympe_lightning import solvers  # noqa: I001  (the first release's paths have no files)
    from anympe_lightning.models.relaxation import Relaxation
    from anympe_lightning.queries import UNKNOWN
    from anympe_lightning.solvers.anytime import Search, run_searches
    from anympe_lightning.solvers.options import Options, scored
    from anympe_lightning.variables import Variables

    class Relaxed(Relaxation):
        def value_and_gradient(self, probabilities):
            slope = torch.tensor([0.0, 1.0]).repeat(len(probabilities), 3)
            return (slope * probabilities).sum(1).double(), slope

        def log_score(self, rows):
            return rows.sum(1).double()

    class CountsOnes(Model):
        kind, variables = "counter", Variables([2] * 3)

        def _log_score(self, rows):
            return rows.sum(1).astype(float)

        def sample(self, count, seed=0):
            return np.ones((count, 3), np.int16)

        def relaxation(self):
            return Relaxed()

        def _parameters(self):
            return {}

        @classmethod
        def _restore(cls, variables, parameters):
            return cls()

    class AllOnes(Search):
        default_steps = 1

        def steps(self):
            self.offer(np.where(self.query == UNKNOWN, 1, self.query), 0.0)
            yield 0.0

    model, queries = CountsOnes(), np.array([[0, -1, -1]], np.int16)
    for method in ("auto", "exact", "hill_climb", "single_pass", "itself", "itself_per_query"):
        assert method in solvers.METHODS
        answers = Predictor(model).predict(queries, method, enumeration_limit=0)
        assert answers.states.tolist() == [[0, 1, 1]]
    rows, _ = run_searches(AllOnes, queries, queries, Options(3, None))
    assert scored(model, queries, rows).log_score.tolist() == [2]


def test_solver_options_keep_their_places():
    from anympe_lightning.solvers.options import Options

    placed = [p.name for p in parameters(Options) if p.kind is not p.KEYWORD_ONLY]
    released = "seed time_limit start memory_budget_mb enumeration_limit student itself per_query"
    assert placed == released.split()


def test_the_documented_calls():
    model = load_model(STORED / "circuit.json")
    assert model.variables.sizes.tolist() == [2, 2, 2]
    assert model.sample(4, seed=1).shape == (4, 3)
    summed = np.logaddexp(*EXPECTED["circuit.json"][:2])
    np.testing.assert_allclose(model.log_score([[0, 0, -1], [0, 0, np.nan]]), summed)
    np.testing.assert_allclose(model.log_score(pd.DataFrame([[0, 0, -1]])), summed)
    queries = pd.DataFrame({"key": ["a"], "wet": ["yes"]}, index=[7])
    frame = Predictor(model).predict(queries, id_columns=["key"], sum_out="sprinkler")
    assert list(frame) == ["key", "rain", "sprinkler", "wet", "log_score", "upper_bound", "status"]
    assert frame.loc[7, ["key", "rain", "status"]].tolist() == ["a", "yes", "optimal"]
    numbered = Predictor.load(STORED / "guide_on_a_network.ckpt").model
    shuffled = pd.DataFrame({"note": ["a"], "x3": [1], "x2": [-1], "x1": [0], "x0": [np.nan]})
    assert numbered.log_score(shuffled) == numbered.log_score([[-1, 0, -1, 1]])


def test_answering_imports_no_lightning():
    program = (
        "import sys; from anympe_lightning import Predictor;"
        f"Predictor.load({str(STORED / 'last.ckpt')!r}).predict([[-1] * 3], 'single_pass');"
        "print('lightning' in sys.modules, 'wandb' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False False\n"


def leaves(values, prefix=""):
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        elif key != "version":
            yield f"{prefix}{key}", value


def test_no_setting_is_lost_or_read_differently(run, tmp_path, capsys):
    path = STORED / "every_run_setting.yaml"
    with pytest.raises(SystemExit, match="0"):
        run("fit", "--config", path, "--print_config")
    printed = dict(leaves(yaml.safe_load(capsys.readouterr().out)))
    assert dict(leaves(yaml.safe_load(path.read_text()))).items() <= printed.items()
    words = "--config", STORED / "every_benchmark_setting.yaml", "--output", tmp_path
    run("benchmark", *words, "--models.m.grid", 2, "--queries", 2)
    assert set(pd.read_csv(tmp_path / "results.csv")["status"]) == {"optimal"}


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


@pytest.mark.filterwarnings("error:.*has no effect")
@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_checkpoint_answers_as_before_and_resumes(run, tmp_path, monkeypatch, path):
    import_module("tests.models.toy_module")  # the model of users_module.ckpt
    predictor, before = Predictor.load(path), torch.load(path, weights_only=True)
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    queries = np.array(list(np.ndindex(*[3] * len(predictor.model.variables))))[:27] - 1
    np.testing.assert_allclose(predictor.predict(queries, "single_pass").log_score, expected)
    monkeypatch.chdir(tmp_path)
    epochs = before["epoch"] + 1
    run("fit", "--ckpt_path", path, "--trainer.max_epochs", epochs + 1)
    after = torch.load("run/checkpoints/last.ckpt", weights_only=True)
    assert after["epoch"] == epochs
    assert after["global_step"] == before["global_step"] // epochs * (epochs + 1)


def test_a_stored_config_trains_again(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / "cutset.json", tmp_path)
    run("fit", "--config", STORED / "config.yaml")
    assert pd.read_csv("run/metrics.csv")["val/answered"].max() == 1


def test_a_stored_benchmark_cell_is_read_whole():
    table = analysis.per_query([read_cell(STORED / "cell.json")])
    assert table["log_score"].tolist() == EXPECTED["cell.json"]
    assert set(table["status"]) == {"optimal"}


def test_a_stored_imputing_model_fills_and_scores_as_before(run, tmp_path):
    model, filled = STORED / "hidden_trees.json", tmp_path / "filled.csv"
    run("impute", STORED / "holes.csv", "--model", model, "--confidence", "--output", filled)
    expected = pd.read_csv(STORED / "filled.csv")
    pd.testing.assert_frame_equal(pd.read_csv(filled), expected, atol=0.011)
    scores = load_model(model).log_score(expected)
    np.testing.assert_allclose(scores, EXPECTED["hidden_trees.json"])

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from anympe_lightning import InputError, Predictor, load_model
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.models.made import write_made
from anympe_lightning.models.autoregressive.made import Made, MadeNetwork
from anympe_lightning.models.torch_module import ModuleModel
from tests.training.runs import TINY
from tests.truth import Known, assert_sound, random_probabilities


def random_made(sizes):
    """Its table of values comes from the chain rule, in NumPy."""
    torch.manual_seed(0)
    network = MadeNetwork(Variables(sizes), [16, 24])
    for weight in network.parameters():
        weight.data.normal_(0, 0.5)
    network.apply_masks()
    weights = {name: value.double().numpy() for name, value in network.state_dict().items()}
    joint = np.ones(sizes)
    for row in np.ndindex(*sizes):
        inputs = np.concatenate(
            [np.eye(size)[state, 1:] for size, state in zip(sizes, row, strict=True)]
        )
        values = inputs
        for index in range(3):
            values = np.maximum(values, 0) if index else values
            values = weights[f"layers.{index}.weight"] @ values + weights[f"layers.{index}.bias"]
        logits = np.split(values + weights["direct"] @ inputs, np.cumsum(np.array(sizes) - 1)[:-1])
        for state, own in zip(row, logits, strict=True):
            joint[row] *= np.exp([0, *own])[state] / np.exp([0, *own]).sum()
    return Known(Made(network), joint, None)


SHAPES = pytest.mark.parametrize("sizes", [[2] * 6, [3, 2, 1, 4, 2]])


@SHAPES
def test_a_made_is_a_distribution_with_exact_scores_and_true_samples(sizes, tmp_path):
    known = random_made(sizes)
    assert known.joint.sum() == pytest.approx(1)
    write_made(tmp_path / "m.safetensors", known.model)
    scores = load_model(tmp_path / "m.safetensors").log_score(known.all_rows())
    np.testing.assert_allclose(scores, np.log(known.joint.ravel()), atol=1e-12)
    counts = np.zeros(sizes)
    np.add.at(counts, tuple(known.model.sample(20000).T), 1 / 20000)
    assert np.abs(counts - known.joint).sum() / 2 < 0.03
    point = torch.tensor(random_probabilities(known.model.variables, 2), requires_grad=True)
    assert torch.autograd.gradcheck(known.model.relaxation().double(), point)


@SHAPES
@pytest.mark.parametrize("method", ["itself", "itself_per_query", "hill_climb", "exact", "auto"])
def test_methods_on_a_made(sizes, method):
    known = random_made(sizes)
    queries = known.queries(6)
    answers = Predictor(known.model).predict(queries, method, enumeration_limit=0)
    assert_sound(known, queries, answers)
    if method in ("exact", "auto"):
        np.testing.assert_allclose(answers.log_score, [known.best(query) for query in queries])


def test_a_made_refuses_marginal_map():
    with pytest.raises(InputError, match="cannot sum variables out"):
        Predictor(random_made([2] * 3).model).predict([[-1] * 3], sum_out="x0")


def test_foreign_or_cut_safetensors_are_refused(tmp_path):
    path = tmp_path / "m.safetensors"
    save_file({"w": torch.ones(2)}, path)
    with pytest.raises(InputError, match="not written by"):
        load_model(path)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match="whole, uncompressed"):
        load_model(path)


def test_a_module_without_a_sampler_gets_gibbs():
    model = ModuleModel.from_class("tests.models.toy_module.Agreement", {"count": 2})
    rows = model.sample(4000)
    assert (rows[:, 0] == rows[:, 1]).mean() == pytest.approx(np.e / (np.e + 2), abs=0.03)


def test_a_users_module_trains_and_answers_from_a_config(run, refused, tmp_path):
    path = "tests.models.toy_module.Agreement"
    save_file({"strength": torch.tensor(2.0)}, tmp_path / "w.safetensors")
    (tmp_path / "own.yaml").write_text(
        f"{TINY}\nmodel_class:\n  class_path: {path}\n  init_args: {{count: 5}}\n"
        f"  weights: {tmp_path / 'w.safetensors'}"
    )
    run("fit", "--config", tmp_path / "own.yaml", "--run_dir", tmp_path)
    (tmp_path / "q.csv").write_text("x2\n2\n")
    words = ["predict", "--ckpt_path", tmp_path / "checkpoints/last.ckpt"]
    words += ["--queries", tmp_path / "q.csv", "--output", tmp_path / "a.csv"]
    del sys.modules["tests.models.toy_module"]
    assert "If you trust that code" in refused(*words)
    assert "tests.models.toy_module" not in sys.modules
    run(*words, "--model_class.class_path", path)
    assert pd.read_csv(tmp_path / "a.csv").iloc[0, :6].tolist() == [2, 2, 2, 2, 2, 8]

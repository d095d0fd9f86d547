import warnings

import numpy as np
import pytest
from hypothesis import given, strategies

from anympe_lightning import InputError, load_model, save_model
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.circuit.builder import CircuitBuilder, Leaf
from anympe_lightning.models.circuit.model import Circuit
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.models.torch_module import ModuleModel
from tests.learning.test_cutset_networks import random_cutset
from tests.models.test_neural_models import random_made
from tests.properties import seeds
from tests.truth import log, network_from, random_bayesian, random_circuit, random_network

compressions = strategies.sampled_from(["", ".gz", ".bz2", ".xz"])
AWKWARD = ["a b", "{", "x|y", "//c", "/*", "é,ü", "", "property", "1.0", "1", "=A1", ");", " t"]


def awkward_variables(sizes, seed):
    rng = np.random.default_rng(seed)
    names, *labels = (rng.permutation(AWKWARD)[:size].tolist() for size in (len(sizes), *sizes))
    return Variables(sizes, names, labels)


def renamed(network, variables):
    return FactorNetwork(variables, network.scopes, network.tables.values)


def assert_survives(model, known, path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        save_model(model, path)
    loaded = load_model(path)
    assert (loaded.kind, loaded.variables) == (model.kind, model.variables)
    scores = loaded.log_score(known.all_rows())
    np.testing.assert_allclose(scores, log(known.joint.ravel()), rtol=1e-13, atol=1e-13)
    return loaded


def assert_deeprob_kit_agrees(known, path):
    from deeprob.spn.algorithms.inference import likelihood
    from deeprob.spn.structure.io import load_spn_json

    theirs = likelihood(load_spn_json(path), known.all_rows().astype(np.float32))
    np.testing.assert_allclose(theirs.ravel(), known.joint.ravel(), rtol=1e-4, atol=1e-7)


@given(seeds, compressions)
def test_circuits(tmp_path, seed, compression):
    known = random_circuit(seed, count=1 + seed % 5, states=(1, 2, 2, 3))
    variables = awkward_variables(known.joint.shape, seed)
    model = Circuit(variables, **known.model._parameters())
    assert_survives(model, known, tmp_path / f"m.json{compression}")
    save_model(model, tmp_path / "plain.json")
    assert_deeprob_kit_agrees(known, tmp_path / "plain.json")


@pytest.mark.parametrize("family", ["clt", "cn", "mcn"])
def test_cutset_networks_and_their_circuits(tmp_path, family):
    known = random_cutset(family, 0)
    loaded = assert_survives(known.model, known, tmp_path / "m.json.xz")
    assert loaded.fingerprint == known.model.fingerprint
    assert_survives(known.model.circuit, known, tmp_path / "c.json")
    assert_deeprob_kit_agrees(known, tmp_path / "c.json")


def mixture(leaves, weights):
    builder = CircuitBuilder(Variables([2]))
    return builder.build(builder.sum([Leaf(0, values) for values in leaves], weights))


def test_a_repeated_child_and_a_tiny_probability(tmp_path):
    known = network_from([2], [[0]], [np.array([1e-30, 1.0])])
    assert_survives(mixture([(1e-30, 1.0)] * 2, [0.25, 0.75]), known, tmp_path / "m.json")
    assert_deeprob_kit_agrees(known, tmp_path / "m.json")


def test_a_circuit_that_is_not_normalised(tmp_path):
    leaves = [(0.5, 0.5), (0.25, 0.75)]
    with pytest.warns(UserWarning, match="sum to 0.999"):
        save_model(mixture(leaves, [0.333, 0.666]), tmp_path / "m.json")
    assert load_model(tmp_path / "m.json").log_score([[-1]]) == pytest.approx(np.log([0.999]))
    with pytest.raises(InputError, match="sum to 1"):
        save_model(mixture(leaves, [1, 2]), tmp_path / "m.json")


def test_a_made(tmp_path):
    known = random_made([3, 2, 1, 4])
    loaded = assert_survives(known.model, known, tmp_path / "m.safetensors")
    assert loaded.fingerprint == known.model.fingerprint


@pytest.mark.parametrize("suffix", [".uai", ".LG"])
@given(seed=seeds, compression=compressions)
def test_networks(tmp_path, suffix, seed, compression):
    known = random_network(seed)
    loaded = assert_survives(known.model, known, tmp_path / f"m{suffix}{compression}")
    assert loaded.scopes == known.model.scopes


@given(seeds, compressions)
def test_bayesian_networks(tmp_path, seed, compression):
    known = random_bayesian(seed)
    model = renamed(known.model, awkward_variables(known.joint.shape, seed))
    assert_survives(model, known, tmp_path / f"m.bif{compression}")
    with pytest.warns(UserWarning, match="no names or labels.*bif keeps them"):
        save_model(model, tmp_path / "m.uai")
    assert (tmp_path / "m.uai").read_text().startswith("BAYES")


def test_entries_are_written_as_they_were_given(tmp_path):
    known = network_from([2, 1], [[0], [0, 1]], [np.array([0.1, 0.9]), np.ones((2, 1))])
    assert_survives(known.model, known, tmp_path / "m.bif")
    assert "table 0.1, 0.9;" in (tmp_path / "m.bif").read_text()


@pytest.mark.parametrize("extreme", [-800.0, -740.0, 800.0])
def test_only_lg_holds_entries_beyond_float64(tmp_path, extreme):
    model = FactorNetwork(Variables([2]), [[0]], np.array([extreme, -np.inf]))
    with pytest.raises(InputError, match="m.uai: .* save the network as .LG"):
        save_model(model, tmp_path / "m.uai")
    save_model(model, tmp_path / "m.LG")
    assert load_model(tmp_path / "m.LG").fingerprint == model.fingerprint


def test_what_cannot_be_saved_is_explained_and_leaves_no_file(tmp_path):
    half = np.full((2, 2), 0.5)
    cycle = network_from([2, 2], [[0, 1], [1, 0]], [half, half]).model
    unscaled = network_from([2], [[0]], [np.ones(2)]).model
    quoted = renamed(network_from([2], [[0]], [half[0]]).model, Variables([2], ['5" disk']))
    made = random_made([2, 2]).model
    for model, name, message in [
        (random_circuit(0).model, "m.uai", "ends in .json"),
        (cycle, "m.json", "ends in .uai or .lg or .bif"),
        (cycle, "m.bif", "BIF holds a Bayesian network"),
        (unscaled, "m.bif", "BIF holds a Bayesian network"),
        (quoted, "m.bif", "cannot hold the name or label"),
        (made, "m.safetensors.gz", "never compressed"),
        (
            ModuleModel(made.module, made.variables, {}),
            "m.safetensors",
            "module has no file format",
        ),
        ("m.json", "m.json", "expected a model and then a path"),
    ]:
        with pytest.raises(InputError, match=message):
            save_model(model, tmp_path / name)
    assert not list(tmp_path.iterdir())

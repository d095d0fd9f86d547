import bz2
import copy
import gzip
import json
import lzma
import re

import numpy as np
import pandas as pd
import pytest

from anympe_lightning import InputError, load_model
from anympe_lightning.core import limits
from tests.truth import SHARED, log, needs_shared, random_circuit, random_network

NETWORK, CIRCUIT = random_network(8, zeros=0.15), random_circuit(3, states=(2,), zeros=0)


def assert_reads_as(path, known):
    np.testing.assert_allclose(
        load_model(path).log_score(known.all_rows()), log(known.joint.ravel())
    )


@pytest.mark.parametrize(
    "restyle",
    [
        str,
        str.lower,
        lambda text: text.replace("\n", "\r\n").replace(" ", "\t"),
        lambda text: "\ufeffc a comment\n# another\n\n" + text.replace("\n", " # note\n"),
        lambda text: text.replace("\n", " "),
    ],
)
def test_uai_as_people_write_it(tmp_path, restyle):
    (tmp_path / "m.UAI").write_bytes(restyle(NETWORK.source).encode())
    assert_reads_as(tmp_path / "m.UAI", NETWORK)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(tmp_path, suffix, module, monkeypatch):
    path, content = tmp_path / f"m.uai.{suffix}", module.compress(NETWORK.source.encode())
    path.write_bytes(content)
    assert_reads_as(path, NETWORK)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MODEL_FILE_BYTES", len(NETWORK.source) - 1)
        with pytest.raises(InputError, match="past the limit"):
            load_model(path)
    path.write_bytes(content[:-20])
    with pytest.raises(InputError, match="cannot read it"):
        load_model(path)


def test_the_last_variable_changes_fastest_and_lg_holds_logarithms(tmp_path):
    (tmp_path / "m.LG").write_text("MARKOV 2 2 3 1 2 1 0 6 0 1 2 -3 -inf 5 trailing")
    with pytest.warns(UserWarning, match="ignored 1 tokens"):
        model = load_model(tmp_path / "m.LG")
    assert model.log_score([[1, 0], [1, 1], [0, 2]]).tolist() == [1, -3, -np.inf]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected MARKOV or BAYES"),
        ("MARKOV\n2\n2 x", "line 3: expected the state count of x1"),
        ("MARKOV\n1\n2\n1\n1 4", "line 5: expected a variable of scope 0, from 0 to 0, found 4"),
        ("MARKOV\n2\n2 2\n1\n2 0 0", "line 5: scope 0 names a variable twice"),
        ("MARKOV\n1\n2\n1\n1 0\n3\n1 1 1", "line 6: expected 2 entries in table 0, found 3"),
        ("MARKOV\n1\n2\n1\n1 0\n2\n-1\n1", "line 7: expected finite, non-negative"),
        ("MARKOV\n1\n2\n1\n1 0\n2\n1 nan", "line 7: expected finite, non-negative"),
        ("MARKOV\n1\n2\n1\n1 0\n2\n1", "line 7: expected 2 entries of table 0, found the end"),
        ("MARKOV\n99999999999", "line 2: expected the number of variables, from 1 to 1,000,000"),
        ("MARKOV\n3\n999 999 999\n1\n3 0 1 2", "line 5: table 0 takes the model past the limit"),
    ],
)
def test_malformed_uai_names_the_line(tmp_path, text, message):
    (tmp_path / "m.uai").write_text(text)
    with pytest.raises(InputError, match=re.escape(f"m.uai: {message}")):
        load_model(tmp_path / "m.uai")


@pytest.mark.parametrize("key", ["edges", "links"])
def test_circuit_edges_in_any_order_under_either_key(tmp_path, key):
    document = {"nodes": CIRCUIT.source["nodes"][::-1], key: CIRCUIT.source["edges"][::-1]}
    (tmp_path / "m.json").write_text(json.dumps(document))
    assert_reads_as(tmp_path / "m.json", CIRCUIT)


def leaf(name, variable):
    return {"id": name, "class": "Bernoulli", "scope": [variable], "params": {"p": 0.5}}


@pytest.mark.parametrize(
    ("root", "others", "edges", "message"),
    [
        ("Sum", [leaf(1, 0), leaf(2, 1)], [(1, 0, 0), (2, 0, 1)], "node 0: the sum is not smooth"),
        (
            "Product",
            [leaf(1, 0), leaf(2, 0)],
            [(1, 0, 0), (2, 0, 1)],
            "node 0: .* not decomposable",
        ),
        ("Product", [], [(0, 0, 0)], "node 0: it lies on a cycle"),
        ("Product", [leaf(1, 0)], [(7, 0, 0)], "there is no node 7"),
        ("Gaussian", [], [], "node 0: expected Sum, Product"),
    ],
)
def test_an_invalid_circuit_names_the_node(tmp_path, root, others, edges, message):
    nodes = [{"id": 0, "class": root, "scope": [0, 1], "weights": [0.5, 0.5]}, *others]
    links = [dict(zip(("source", "target", "idx"), edge, strict=True)) for edge in edges]
    (tmp_path / "m.json").write_text(json.dumps({"nodes": nodes, "edges": links}))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m.json")


def mutated(value, rng):
    """A copy of a JSON value with one part replaced or dropped."""
    if isinstance(value, dict | list) and value and rng.random() < 0.93:
        value = copy.copy(value)
        key = rng.choice(list(value)) if isinstance(value, dict) else rng.integers(len(value))
        if rng.random() < 0.1:
            del value[key]
        else:
            value[key] = mutated(value[key], rng)
        return value
    junk = [None, -1, 0, 1, 2, 10**30, 0.5, float("nan"), "x", [], {}, [[1]], True]
    return junk[rng.integers(len(junk))]


def garbled(text, rng):
    words = re.split(r"(\s+|[,;(){}])", text)
    junk = ["", "-1", "0", "1", "7", "1e999", "9" * 30, "x", "\x00", '"', "\n", ",", ";", "}", "é"]
    for _ in range(rng.integers(1, 3)):
        words[rng.integers(len(words))] = junk[rng.integers(len(junk))]
    return "".join(words)


def assert_loads_or_is_refused(path, texts):
    refusals = 0
    for text in texts:
        path.write_text(text)
        try:
            model = load_model(path)
        except InputError as error:
            refusals += str(error).startswith(str(path))
        else:
            assert not np.isnan(model.log_score(np.zeros(len(model.variables), int))).any()
    assert refusals > len(texts) / 10


@pytest.mark.filterwarnings("ignore:.*after the last table")
def test_fuzzed_files_load_or_are_refused(tmp_path):
    rng, source = np.random.default_rng(0), random_circuit(2, count=3).source
    assert_loads_or_is_refused(
        tmp_path / "m.uai", [garbled(NETWORK.source, rng) for _ in range(300)]
    )
    texts = [json.dumps(mutated(source, rng)) for _ in range(500)]
    assert_loads_or_is_refused(tmp_path / "m.json", [*texts, "[" * 100000])


@needs_shared
@pytest.mark.parametrize("name", ["bernoulli", "categorical", "clt", "clt_to_pc"])
def test_every_leaf_type_agrees_with_deeprob_kit(name):
    table = pd.read_csv(SHARED / f"circuits/leaves/small_{name}.csv")
    model = load_model(SHARED / f"circuits/leaves/small_{name}.spn.json")
    np.testing.assert_allclose(model.log_score(table.iloc[:, :-1]), table["ll"], atol=1e-4)

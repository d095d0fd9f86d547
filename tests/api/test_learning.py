import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from anympe_lightning import InputError, learn, load_model, refine
from tests.truth import random_circuit

SMALL = {"made": {"hidden": [8], "max_epochs": 2}}


def coins(count=120, width=4, seed=0):
    return np.cumsum(np.random.default_rng(seed).random((count, width)) < 0.3, axis=1) % 2


@pytest.fixture
def mixed():
    """Two labels a column, in each type that a frame has, and holes of each kind."""
    bits = coins(width=9).T
    columns = {
        "flag": bits[0] > 0,
        " grade ": pd.Categorical.from_codes(bits[1], ["low", "high", "unused"]),
        "count": pd.array(bits[2] + 1, "Int64"),
        "whole": bits[3] * 5.0 - 1,
        7: np.where(bits[4], "yes", "no").astype(object),
        "share": np.where(bits[5], 0.1, 0.7).astype(np.float32),
        "maybe": pd.array(bits[6] > 0, "boolean"),
        "day": pd.to_datetime(np.where(bits[7], "2024-05-01", "2024-05-02")),
        "rank": pd.Categorical(bits[8] + 3),
    }
    frame = pd.DataFrame(columns).set_axis(range(500, 380, -1))
    for place in range(1, 9):
        frame.iloc[place, place] = None
    return frame.assign(name=[f"n{row}" for row in range(len(frame))])


@pytest.mark.parametrize("family", ["circuit", "spn", "made", "clt", "cn", "mcn"])
def test_a_frame_gives_the_model_of_its_csv(family, mixed, run, tmp_path, capsys):
    options, flags = SMALL.get(family, {}), []
    model = learn(family.upper(), mixed, seed=3, id_columns="name", **options)
    out, err = capsys.readouterr()
    assert all(line.startswith("compiling") for line in (out + err).splitlines())
    mixed.to_csv(tmp_path / "t.csv", index=False)
    from_file = learn(family, tmp_path / "t.csv", seed=3, id_columns=["name"], **options)
    assert model.fingerprint == from_file.fingerprint
    assert model.variables.labels[2:6] == (("1", "2"), ("-1", "4"), ("no", "yes"), ("0.1", "0.7"))
    output = tmp_path / ("m.safetensors" if options else "m.json")
    if options:
        flags = ["--hidden", 8, "--max_epochs", 2]
    run(
        "learn",
        family,
        tmp_path / "t.csv",
        "--output",
        output,
        "--seed",
        3,
        "--id_column",
        "name",
        *flags,
    )
    whole = mixed.dropna()
    np.testing.assert_allclose(load_model(output).log_score(whole), model.log_score(whole), 1e-12)


def test_an_array_of_numbers_holds_state_indices(tmp_path):
    rows = coins() * [1, 2, 1, 0]
    np.save(tmp_path / "t.npy", rows)
    model = learn("spn", rows)
    assert model.variables.sizes.tolist() == [2, 3, 2, 2]
    for same in (tmp_path / "t.npy", rows.tolist(), rows.astype(float), rows.astype(object)):
        assert learn("spn", same).fingerprint == model.fingerprint
    with pytest.warns(UserWarning, match="column x0: an array holds state indices"):
        assert learn("spn", coins(width=1) + 1).variables.sizes.tolist() == [3]
    holey = learn("clt", [[0, 1], [np.nan, 0], [1, -1]])
    masked = np.ma.masked_equal([[0, 1], [9, 0], [1, 9]], 9)
    assert learn("clt", masked).fingerprint == holey.fingerprint
    assert holey.log_score(masked)[1] == holey.log_score([[-1, 0]])


def test_an_array_of_words_holds_labels():
    words = np.where(coins(), "yes", "no")
    model = learn("clt", words)
    assert (model.variables.names[0], model.variables.labels[0]) == ("x0", ("no", "yes"))
    expected = learn("clt", coins()).log_score(coins())
    np.testing.assert_array_equal(model.log_score(pd.DataFrame(words)), expected)


def test_a_made_validates_on_a_frame_an_array_or_a_file(tmp_path):
    rows, held_out = (pd.DataFrame(coins(seed=seed) + 1, columns=list("abcd")) for seed in (0, 1))
    held_out.to_csv(tmp_path / "v.csv", index=False)
    forms = held_out[list("dcba")], held_out.to_numpy() - 1, tmp_path / "v.csv"
    models = [learn("made", rows, validation=form, **SMALL["made"]) for form in forms]
    assert len({model.fingerprint for model in models}) == 1
    with pytest.raises(InputError, match="validation: row 1, column a: expected one of 1, 2"):
        learn("made", rows, validation=held_out + 5)


def test_a_made_keeps_its_best_epoch_and_stops():
    """The validation rows are the opposite of the training rows, so the first epoch is the best."""
    rows = {"rows": np.tile([0, 1, 0], (64, 1)), "validation": [[1, 0, 1]], "hidden": 8}
    first, stopped = (learn("made", **rows, max_epochs=epochs) for epochs in (1, 10**9))
    assert stopped.fingerprint == first.fingerprint


def test_a_made_depends_on_its_seed_and_not_on_the_callers_torch_state():
    state = torch.get_rng_state()
    model = learn("made", coins(), **SMALL["made"])
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    with torch.inference_mode():
        assert learn("made", coins(), **SMALL["made"]).fingerprint == model.fingerprint
    assert learn("made", coins(), seed=1, **SMALL["made"]).fingerprint != model.fingerprint


def test_learning_needs_neither_lightning_nor_torchvision():
    program = (
        "import sys; sys.modules.update(lightning=None, wandb=None, torchvision=None, pydot=None);"
        "from anympe_lightning import learn; rows = [[0, 1], [1, 0]] * 99;"
        "learn('clt', rows).log_score(rows); print('torch' in sys.modules);"
        "print(learn('spn', rows).kind, learn('made', rows, hidden=4, max_epochs=1).kind)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output == "False\ncircuit MADE\n"


@pytest.mark.parametrize(
    ("family", "rows", "options", "message"),
    [
        (
            "tree",
            coins(),
            {},
            "expected a family among circuit, spn, made, clt, cn, mcn, found 'tree'",
        ),
        (coins(), "clt", {}, "expected a family"),
        ("clt", coins(), {"depth": 2}, "clt has no option 'depth'; it takes none"),
        ("cn", coins(), {"components": 2}, "cn has no option 'components'; it takes depth"),
        ("cn", coins(), {"depth": -1}, "depth: expected a whole number from 0 to 16"),
        ("mcn", coins(), {"components": 1.5}, "components: expected a whole number"),
        ("made", coins(), {"hidden": [8, 0]}, "hidden: expected a whole number from 1"),
        ("clt", coins(), {"seed": -1}, "seed: expected a whole number"),
        ("clt", coins(), {"header": 1}, "`header` is the line of a file"),
        ("clt", coins(), {"id_columns": ["x0"]}, "an array has no id columns"),
        ("clt", [0, 1], {}, r"a 2-D array or a file, found a list of the shape \(2,\)"),
        ("clt", [[0, 1], [0]], {}, "rows of equal length"),
        ("clt", [[0.5, 1]], {}, "column x0: expected state indices .* found 0.5"),
        ("clt", [[0, np.inf]], {}, "column x1: expected state indices .* found inf"),
        ("clt", pd.DataFrame(columns=["a"]), {}, "expected rows and columns"),
        ("clt", pd.DataFrame({"a": [1, 2, 3]}), {}, "rows: column a: expected two states"),
        ("clt", pd.DataFrame({"b": [None]}), {}, r"labels or numbers, found b \(empty\)"),
        ("clt", pd.DataFrame({"a": [0]}), {"columns": {"b": "label"}}, "column among a, found 'b'"),
        ("clt", pd.DataFrame({"a": [0]}), {"columns": {"a": "date"}}, "one of label, number, keep"),
        ("clt", pd.DataFrame({"a": ["x"]}), {"columns": {"a": "number"}}, "a: expected numbers"),
        (
            "clt",
            np.zeros((2, 20_000)),
            {},
            "20,000 columns to learn from is past the limit of 10,000",
        ),
        ("clt", pd.DataFrame([[0, 1]], columns=["a", "a"]), {}, "'a' occurs more than once"),
        ("clt", pd.DataFrame({"a": [0]}), {"id_columns": ["b"]}, "no id column 'b'"),
    ],
)
def test_bad_arguments_to_learn(family, rows, options, message):
    with pytest.raises(InputError, match=message):
        learn(family, rows, **options)


@pytest.fixture
def estimates():
    rows = [[3, 1, 0.1, 0.6, 0.1, 0.2, 3], [2, None, 0.3, None, None, 0.7, None]]
    return pd.DataFrame(rows, columns=["first", "second", "p00", "p01", "p10", "p11", "weight"])


def test_refine_gives_the_commands_model(estimates, run, tmp_path):
    rows, estimated, output = tmp_path / "t.csv", tmp_path / "e.csv", tmp_path / "m.json"
    frame = pd.DataFrame(coins())
    frame.to_csv(rows, index=False)
    estimates.to_csv(estimated)
    model = learn("mcn", frame)
    repaired = refine(model, estimates, lambda2=0.001)
    chances = np.exp(repaired.log_score([[-1, 1, -1, 0], [-1, -1, 1, -1]]))
    np.testing.assert_allclose(chances, [0.6, 0.7], atol=0.01)
    for same in (estimated, pd.read_csv(estimated)):
        assert refine(model, same, lambda2=0.001).fingerprint == repaired.fingerprint
    run("learn", "mcn", rows, "--output", output)
    run("refine", output, estimated, "--validation", rows, "--output", output)
    validated = refine(model, estimates, validation=frame.assign(key="k"), id_columns=["key"])
    assert validated.fingerprint == load_model(output).fingerprint
    assert validated.log_score(frame).mean() > repaired.log_score(frame).mean()


def test_bad_arguments_to_refine(estimates):
    model = learn("clt", pd.DataFrame(coins()))
    for given, message in [
        (estimates.assign(p00=[0.1, -1]), "estimates: row 2: p00: expected a number from 0 up"),
        (estimates.assign(first=[9, 2]), "estimates: row 1: expected a variable among"),
        (estimates.drop(columns="p11"), "estimates: expected the columns first, second"),
        (estimates[:0], "found none"),
        (estimates.to_numpy(), "expected a frame or a file"),
    ]:
        with pytest.raises(InputError, match=message):
            refine(model, given)
    with pytest.raises(InputError, match="lambda2: expected a number from 0"):
        refine(model, estimates, lambda2=np.nan)
    with pytest.raises(InputError, match="found a circuit"):
        refine(random_circuit(0).model, estimates)
    with pytest.warns(UserWarning, match="row 2 sums to 7.3"):
        refine(model, estimates.assign(p11=[0.2, 7]))

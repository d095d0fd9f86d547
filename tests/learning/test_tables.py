"""What `learn` makes of tables as people hold them, and what `solve` then gives back."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from anympe_lightning import InputError, Predictor, learn, load_model, save_model
from anympe_lightning.core.numbers import Bins, NumberStyle
from anympe_lightning.learning.statistics import g_statistics
from tests.imputation.tables import people
from tests.properties import seeds
from tests.truth import random_hidden_trees

FAMILIES = {"circuit": {}, "spn": {}, "made": {"hidden": [16]}, "clt": {}, "cn": {}, "mcn": {}}


@pytest.fixture
def answer(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def answered(rows, queries, learning=(), solving=()):
        (tmp_path / "rows.csv").write_text(rows)
        (tmp_path / "q.csv").write_text(rows.partition("\n")[0] + "\n" + queries)
        run("learn", "circuit", "rows.csv", "--output", "m.json", *learning)
        run("solve", "m.json", "q.csv", "--output", "a.csv", *solving)
        return [
            line.rsplit(",", 3)[0] for line in (tmp_path / "a.csv").read_text().splitlines()[1:]
        ]

    return answered


@pytest.mark.parametrize("family", FAMILIES)
def test_holes_do_not_weaken_a_dependence(family):
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.random((1500, 1)) < 0.2, 2, 1)
    model = learn(family, np.where(rng.random(rows.shape) < 0.5, np.nan, rows), **FAMILIES[family])
    chances = np.exp(model.log_score([[0, 0], [0, 1], [1, 0], [1, 1]]))
    np.testing.assert_allclose(chances, [0.8, 0, 0, 0.2], atol=0.06)
    assert chances[1:3].sum() < 0.02  # holes drawn from their columns alone would leave 0.2


@pytest.mark.parametrize("family", ["circuit", "spn", "made"])
@pytest.mark.parametrize("copies", [4, 10])
def test_a_small_table_keeps_its_pattern(family, copies):
    days = ["sun dry no"] * 3 + ["rain wet yes"] * 2 + ["snow icy yes"]
    table = pd.DataFrame([day.split() for day in days * copies], columns=["sky", "road", "coat"])
    answers = Predictor(learn(family, table)).predict(table[["sky"]])
    assert answers["road"].tolist() == table["road"].tolist()


def test_labels_stay_as_they_were_typed(answer):
    codes = "code,ward\n" + "0421,A\n0421,A\n421,B\n" * 9
    assert answer(codes, "0421,\n421,\n,B\n", ["--exact_labels"]) == ["0421,A", "421,B", "421,B"]
    with pytest.warns(UserWarning, match="0421, 421 were read as one label"):
        assert answer(codes, "421,A\n,A\n") == ["421,A", "0421,A"]
    frame = Predictor(load_model("m.json")).predict(pd.DataFrame({"code": ["421", None]}))
    assert frame["code"].tolist() == ["421", "0421"]
    wells = "well,test\n" + "1E2,+\n100,-\nB7,+/-\n" * 9
    assert answer(wells, ",+\n,-\nB7,\n") == ["1E2,+", "100,-", "B7,+/-"]
    regions = "region,money\n" + "NA,USD\nEU,EUR\nEU,EUR\n" * 9
    assert answer(regions, "NA,\n,USD\n", ["--unknown", ""]) == ["NA,USD"] * 2
    with pytest.warns(UserWarning, match="column region: NA means unknown"):
        learn("circuit", "rows.csv")


def test_exact_labels_match_nothing_loosely(answer, refused):
    assert answer("gene,hue\n" + "Aa,pink\nbb,blue\n" * 9, "Aa,\n", ["--exact_labels"]) == [
        "Aa,pink"
    ]
    with pytest.raises(InputError, match="found 'AA'"):
        Predictor(load_model("m.json")).predict(pd.DataFrame({"gene": ["AA"]}))


def test_ids_are_left_out_and_unseen_labels_may_be_unknown(answer):
    rows = "patient,x,y\n" + "".join(f"P{row},{'a,u' if row % 3 else 'b,v'}\n" for row in range(40))
    with pytest.warns(UserWarning, match="column patient: it is left out|'c', and any other"):
        assert answer(rows, "P900,b,\nP1,c,v\n", (), ["--unseen", "unknown"]) == [
            "P900,b,v",
            "P1,b,v",
        ]


def test_the_released_families_read_numbers_as_labels_while_they_can(tmp_path):
    table = people(400)[["age", "pay"]]
    with pytest.warns(UserWarning, match="column age: its 46 numbers are labels"):
        model = learn("made", table, hidden=[4], max_epochs=1)
    save_model(model, tmp_path / "m.safetensors")
    again = load_model(tmp_path / "m.safetensors")
    assert list(again.variables.reading.bins) == ["pay"]
    assert (again.log_score(table) == model.log_score(table)).all()
    assert list(learn("spn", table, columns={"age": "number"}).variables.binned) == [0, 1]


def test_integer_column_names_go_by_name():
    model = learn("circuit", pd.DataFrame([[2, 0], [0, 1]] * 9, columns=[1, 0]))
    answers = Predictor(model).predict(pd.DataFrame([[1, None]]))
    assert answers.loc[0, ["0", "1"]].astype(int).tolist() == [1, 0]


def test_a_circuit_recovers_its_source_from_rows_with_holes():
    known = random_hidden_trees(3, states=(2, 3))
    rows = known.model.sample(6000)
    rows[np.random.default_rng(0).random(rows.shape) < 0.3] = -1
    model = learn("circuit", rows, trees=2, steps=30)
    truth = known.joint.ravel()
    assert truth @ (np.log(truth) - model.log_score(known.all_rows())) < 0.01
    assert learn("circuit", rows, trees=2, steps=30).fingerprint == model.fingerprint
    assert learn("circuit", rows, trees=2, steps=30, seed=1).fingerprint != model.fingerprint


def test_a_long_column_of_numbers_is_binned_from_all_of_its_rows():
    table = pd.DataFrame({"rising": np.arange(50_000) + 0.5})
    bins = learn("circuit", table, states=1, steps=1).variables.binned[0]
    np.testing.assert_allclose(bins.means, (np.arange(16) + 0.5) * 50_000 / 16, atol=700)


@given(seed=seeds)
def test_bins_hold_their_numbers_and_labels_read_back(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.standard_cauchy(300) * 10.0 ** rng.integers(-9, 9) * (rng.random(300) < 0.6)
    style = NumberStyle.of(map(repr, numbers.tolist()))
    bins = Bins.of(numbers, np.ones(300), style)
    states = bins.states(numbers)
    assert ((bins.lows[states] <= numbers) & (numbers <= bins.highs[states])).all()
    assert list(map(style.read, bins.labels)) == bins.medians.tolist()
    assert bins.lows[bins.states(0)] == bins.highs[bins.states(0)] == 0


@given(seed=seeds)
def test_dependence_is_counted_over_the_rows_that_know_both_cells(seed):
    from scipy.stats import chi2_contingency

    rng, sizes = np.random.default_rng(seed), np.array([2, 4, 3])
    rows = rng.integers(-1, sizes, (200, 3))
    both = rows[(rows[:, 1:] >= 0).all(1)]
    test = chi2_contingency(pd.crosstab(both[:, 1], both[:, 2]), False, "log-likelihood")
    assert g_statistics(rows, sizes)[2, 1] == pytest.approx(test.statistic, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_an_spn_keeps_each_columns_frequency(seed):
    """It would not if a sum's children had each other's weights."""
    rows = np.cumsum(np.random.default_rng(seed).random((1500, 8)) < 0.2, axis=1) % 2
    shares = Predictor(learn("spn", rows)).marginals([[-1] * 8])
    np.testing.assert_allclose(shares[0, 1::2], rows.mean(0), atol=0.01)

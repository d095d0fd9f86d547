import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from anympe_lightning import Imputer, InputError, Predictor, load_model
from anympe_lightning.benchmark.imputation import calibration_error
from anympe_lightning.imputation.linear import Gaussian
from tests.imputation.tables import people, with_holes


def test_a_frame_keeps_its_index_types_and_given_cells():
    holey = with_holes(people(150)).set_axis([7] * 150)
    holey = holey.assign(
        grade=pd.Categorical(holey["job"], ["judge", "unused", "pilot", "nurse", "clerk"], True),
        plain=holey["age"].astype(float),
        small=holey["pay"].astype(np.float32),
        flag=holey["union"].astype(object).where(holey["union"].notna(), None),
        text=holey["rank"].astype("string"),
        day=pd.to_datetime(["2024-05-01", None, "2024-05-03"] * 50),
    )
    before, imputer = holey.copy(), Imputer()
    filled = imputer.fit_transform(holey)
    pd.testing.assert_frame_equal(holey, before)
    pd.testing.assert_series_equal(filled.dtypes, holey.dtypes)
    assert list(filled.columns[filled.isna().any()]) == ["day"]
    for name in holey:
        known = holey[name].notna().to_numpy()
        pd.testing.assert_series_equal(filled[name][known], holey[name][known])
    assert (filled["plain"] % 1 == 0).all()
    assert set(map(type, filled["flag"])) <= {bool, np.bool_}
    pd.testing.assert_frame_equal(imputer.transform(holey), filled)
    row = imputer.transform(pd.DataFrame(np.nan, [0], holey.columns).assign(job="nurse"))
    assert row.loc[0, ["rank", "text", "flag", "grade"]].tolist() == [2, "2", True, "nurse"]


def test_confidence_is_calibrated():
    truth = people(3000)
    holey = with_holes(truth, 0.4)
    filled = (imputer := Imputer(confidence=True)).fit_transform(holey)
    assert list(filled) == list(imputer.get_feature_names_out())
    for name in ("job", "union"):
        asked = holey[name].isna()
        assert filled[f"{name}_confidence"].notna().equals(asked)
        right = (filled[name] == truth[name])[asked].to_numpy(bool)
        assert calibration_error(filled[f"{name}_confidence"][asked].to_numpy(), right) < 0.05
    for name in ("age", "pay"):
        inside = truth[name].between(filled[f"{name}_low"], filled[f"{name}_high"])
        assert 0.85 < inside[holey[name].isna()].mean() < 0.96


def test_it_works_in_a_pipeline_and_on_unseen_labels(tmp_path):
    truth = people(200)
    holey = with_holes(truth.drop(columns="union"))
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["job"]))
    pipeline = make_pipeline(Imputer(seed=3), encode, LogisticRegression())
    assert cross_val_score(pipeline, holey, truth["union"], cv=2).mean() > 0.7
    with pytest.raises(NotFittedError):
        clone(pipeline[0].fit(holey)).transform(holey)
    again = pickle.loads(pickle.dumps(pipeline[0]))
    assert again.transform(holey).equals(clone(again).fit_transform(holey))
    with pytest.warns(UserWarning, match="has not seen 'cook'"):
        later = again.transform(holey.assign(job="cook").iloc[:, ::-1])
    assert set(later["job"]) == {"cook"}
    assert later.notna().all(axis=None)
    again.save(tmp_path / "m.json")
    assert load_model(tmp_path / "m.json").fingerprint == again.model_.fingerprint
    answers = Predictor(again.model_).predict(holey)
    assert answers["pay"][holey["pay"].notna()].tolist() == holey["pay"].dropna().tolist()


def test_arrays_hold_values_and_a_mask_means_unknown():
    x = np.random.default_rng(0).normal(size=200)
    truth = np.c_[x, 3 * x + 1]
    hidden = np.c_[np.zeros(200, bool), np.arange(200) < 20]
    imputer = Imputer()
    filled = imputer.fit_transform(np.ma.array(truth, mask=hidden))
    assert filled.dtype == float
    assert (filled == truth)[~hidden].all()
    assert 0 < np.abs(filled - truth)[hidden].mean() < 0.1
    assert (imputer.transform(np.where(hidden, np.nan, truth)) == filled).all()
    with pytest.raises(InputError, match="expecting 2 features"):
        imputer.transform(truth[:, :1])
    mixed = Imputer().fit_transform([["a", 1], ["b", 2]] * 10 + [["a", None], [None, 2]])
    assert mixed[-2:].tolist() == [["a", 1], ["b", 2]]


def test_rows_in_close_families_are_filled_from_each_other(tmp_path, run):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.integers(4, size=(250, 24)).repeat(3, 0)).add_prefix("c")
    holey, imputer = with_holes(truth), Imputer()
    filled = imputer.fit_transform(holey)
    assert (filled == truth).to_numpy(bool)[holey.isna()].mean() > 0.85
    imputer.save(tmp_path / "m.json")
    holey.to_csv(table := tmp_path / "t.csv", index=False)
    run("impute", table, "--model", tmp_path / "m.json", "--output", table)
    assert (pd.read_csv(table) == filled).all(axis=None)


@pytest.mark.parametrize(
    "rows", [[["a", 1]], [["a", None], [None, 2.5]], [[1e300], [-1e300], [None]]]
)
def test_the_smallest_tables(rows):
    assert pd.notna(Imputer(confidence=True).fit_transform(rows)[:, : len(rows[0])]).all()


def test_the_gaussian_matches_its_formula_and_recovers_a_covariance():
    rng, covariance = np.random.default_rng(0), np.array([[2, 1, 0.5], [1, 1, 0], [0.5, 0, 3]])
    rows = rng.multivariate_normal([1, 2, 3], covariance, 4000)
    gaussian = Gaussian.fit(np.where(rng.random(rows.shape) < 0.3, np.nan, rows))
    np.testing.assert_allclose(np.linalg.inv(gaussian.precision), covariance, atol=0.15)
    exact = Gaussian(np.zeros(3), np.linalg.inv(covariance))
    means, deviations, _ = exact.given(np.array([[np.nan, 2, np.nan]]))
    np.testing.assert_allclose(means, [[2, 2, 0]], atol=1e-12)
    np.testing.assert_allclose(deviations, [[1, 0, 3**0.5]])


def test_later_frames_of_other_orders_and_types():
    table = pd.DataFrame({"x": np.arange(60) * 5.5, "side": ["a"] * 30 + ["b"] * 30})
    imputer = Imputer().set_output(transform="pandas").fit(table)
    pd.testing.assert_frame_equal(imputer.transform(table[["side", "x"]]), table)
    with pytest.raises(InputError, match="expected the columns x, side"):
        imputer.transform(table.rename(columns={"x": "y"}))
    for kind in ("Int64", "Int8", "float32", "int64[pyarrow]", object):
        later = pd.DataFrame({"x": pd.array([10, None], kind), "side": [None, "b"]})
        filled = imputer.transform(later)
        assert (filled["x"][0], filled["side"][0]) == (10, "a")
        assert 200 < filled["x"][1] < 300
    for kind in ("Int64", "null[pyarrow]", "boolean", float):
        later = pd.DataFrame({"x": [300.0], "side": pd.array([None], kind)})
        assert imputer.transform(later)["side"].tolist() == ["b"]
    with pytest.warns(UserWarning, match="'<5'"):
        filled = Imputer().fit_transform(table.assign(x=["<5", None, *table["x"][2:]]))
    assert isinstance(filled["x"][1], float)

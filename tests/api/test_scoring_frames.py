import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from anympe_lightning import InputError, Predictor, learn
from anympe_lightning.core.frames import frame_queries
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.factor.model import FactorNetwork
from tests.properties import seeds
from tests.truth import random_network

BITS = np.cumsum(np.random.default_rng(0).random((60, 3)) < 0.3, axis=1) % 2


def labelled(network, names=None):
    """The labels are numbers, but not the states' own."""
    sizes = network.variables.sizes
    variables = Variables(sizes, names, [range(size, 0, -1) for size in sizes])
    return FactorNetwork(variables, network.scopes, network.tables.values)


@given(seeds)
def test_a_frame_scores_as_the_truth(seed):
    known = random_network(seed)
    model, rows = labelled(known.model), known.queries(6, seed, unknown=0.3)
    truth = [known.log_value(row) for row in rows]
    labels = np.where(rows < 0, np.nan, model.variables.sizes - rows)
    frame = pd.DataFrame(labels, columns=model.variables.names).iloc[:, ::-1]
    for same in (frame, frame.convert_dtypes().assign(note="a", X0=9), pd.DataFrame(rows)):
        np.testing.assert_allclose(model.log_score(same), truth, atol=1e-9)
    rows[:, 2] = -1
    truth = [known.log_value(row) for row in rows]
    np.testing.assert_allclose(model.log_score(frame.drop(columns="x2")), truth, atol=1e-9)
    numbered = pd.DataFrame(rows, columns=model.variables.names).drop(columns="x2")
    np.testing.assert_allclose(known.model.log_score(numbered), truth, atol=1e-9)


@pytest.mark.parametrize("columns", [[0, 1, 2], [2, 0, 1]])
def test_a_model_learned_from_a_bare_frame_scores_it_as_labels(columns):
    frame = pd.DataFrame(BITS + 1, columns=columns)
    model, expected = learn("clt", frame), learn("clt", BITS).log_score(BITS)
    np.testing.assert_array_equal(model.log_score(frame[[0, 1, 2]]), expected)
    assert model.log_score(pd.DataFrame([[1, 1, 1]])) == model.log_score([[0, 0, 0]])
    answers = Predictor(model).predict(frame[[0, 1, 2]])
    np.testing.assert_allclose(answers["log_score"], expected)


def test_numbers_under_word_labels_are_state_indices():
    model = learn("clt", pd.DataFrame({0: BITS[:, 0] + 1, 1: np.where(BITS[:, 1], "b", "a")}))
    assert model.log_score(pd.DataFrame([[1, 1]])) == model.log_score([[1, 1]])
    assert model.log_score(pd.DataFrame([[1, np.nan]])) == model.log_score([[0, -1]])


@pytest.fixture
def weather():
    return learn("clt", pd.DataFrame(np.where(BITS, "yes", "no"), columns=["rain", "wet", "cold"]))


def test_answers_score_as_they_say(weather):
    answers = Predictor(weather).predict(pd.DataFrame({"id": [7, 8], "WET": ["Yes", None]}))
    np.testing.assert_allclose(weather.log_score(answers), answers["log_score"])
    assert weather.log_score(answers[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (
            pd.DataFrame({"rain": ["no"], "wett": ["no"]}),
            "'wett' is no variable.*none for wet, cold",
        ),
        (pd.DataFrame({"rain": ["no"] * 5000 + ["some"]}), "row 5001, column rain: .* no, yes"),
        (pd.DataFrame({"rain": [1]}), "expected one of no, yes"),
        (pd.DataFrame([["no", "no"]], columns=["rain", "rain"]), "'rain' occurs twice"),
    ],
)
def test_a_bad_frame_is_explained(weather, frame, message):
    with pytest.raises(InputError, match=message):
        weather.log_score(frame)


def test_dates_and_float32_match_the_labels_of_the_first_release():
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-02", None]), "x": np.float32([0.1, 0.3])})
    labels = [["2020-01-01 00:00:00", "2020-01-02 00:00:00"], ["0.10000000149011612", "0.3"]]
    evidence = frame_queries(frame, Variables([2, 2], ["day", "x"], labels)).evidence
    assert evidence.tolist() == [[1, 0], [-1, 1]]

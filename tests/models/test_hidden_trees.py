import numpy as np
import pytest
from hypothesis import given, settings

from anympe_lightning import Predictor, load_model, save_model
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.hidden_trees.model import HiddenTrees
from anympe_lightning.models.hidden_trees.passes import Tree
from anympe_lightning.solvers import hidden_trees as search
from tests.properties import seeds
from tests.truth import assert_sound, random_hidden_trees


@settings(max_examples=10)
@given(seed=seeds)
def test_the_circuit_form_and_the_file_are_the_same_model(tmp_path, seed):
    known = random_hidden_trees(seed)
    save_model(known.model, tmp_path / "m.json.gz")
    assert load_model(tmp_path / "m.json.gz").fingerprint == known.model.fingerprint
    scores = known.model.circuit.log_score(known.all_rows())
    np.testing.assert_allclose(scores, np.log(known.joint.ravel()), atol=1e-12)


def test_draws_follow_the_distribution_given_the_evidence():
    known = random_hidden_trees(5, states=(2, 3))
    rows = known.model.draw(np.tile(np.int16([1, -1, -1, 0, -1]), (40_000, 1)), 0)
    counts = np.zeros(known.joint.shape)
    np.add.at(counts, tuple(rows.T), 1 / len(rows))
    exact = known.joint[1, :, :, 0]
    np.testing.assert_allclose(counts[1, :, :, 0], exact / exact.sum(), atol=0.008)


def test_a_state_that_many_children_deny_can_still_win():
    """A star of near copies: the first 100 leaves say 0, and the other 200 say 1."""
    copy = np.float32([[1 - 1e-6, 1e-6], [1e-6, 1 - 1e-6]])
    transitions, variables = np.tile(copy, (301, 1, 1)), Variables([2] * 301)
    transitions[0] = 0.5
    tree = Tree([-1] + [0] * 300, variables.offsets.tolist(), transitions, np.tile(copy, (301, 1)))
    model, row = HiddenTrees(variables, [tree]), np.int16([[-1] + [0] * 100 + [1] * 200])
    assert model.log_score(row) == pytest.approx(np.log(0.5) + 100 * np.log(2e-6), abs=0.01)
    assert model.votes(row)[0, 1] == pytest.approx(0, abs=1e-4)


@given(seed=seeds)
def test_a_search_too_narrow_to_prove_is_sound(seed):
    known = random_hidden_trees(seed, count=7, states=(3, 4))
    queries, predictor = known.queries(8, seed, 0.9), Predictor(known.model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "WIDEST", 4)
        narrow = predictor.predict(queries)
    assert_sound(known, queries, narrow)
    assert_sound(known, queries, predictor.predict(queries, time_limit=1e-9))
    timed = predictor.predict(queries, time_limit=60)
    assert_sound(known, queries, timed)
    assert set(timed.status) == {"optimal"}

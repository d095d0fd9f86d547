"""Every method goes through one harness, on small models whose every value is known."""

import numpy as np
import pytest
from hypothesis import given, settings

from anympe_lightning import InputError, load_model, save_model
from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings
from anympe_lightning.models.factor.kernels import row_score
from anympe_lightning.solvers import auto
from anympe_lightning.solvers.circuit import search as circuit_search
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.factor import aobb, components
from anympe_lightning.solvers.options import Options
from tests.properties import seeds
from tests.truth import assert_sound, families, random_circuit, random_network

QUICK = {"itself": ItselfSettings(steps=3), "per_query": PerQuerySettings(steps=5)}


def checked(method, known, queries, **options):
    answers = run_method(method, known.model, queries, Options(**QUICK, **options))
    assert_sound(known, queries, answers)
    return answers


def assert_proved(answers):
    assert set(answers.status) <= {"optimal", "impossible"}


@families
@pytest.mark.parametrize("method", ["single_pass", "itself", "itself_per_query", "hill_climb"])
@settings(max_examples=12)
@given(seed=seeds)
def test_heuristics_are_sound(make, method, seed):
    known = make(seed)
    checked(method, known, known.queries(8, seed))


@families
@pytest.mark.parametrize("method", ["exact", "auto"])
@given(seed=seeds)
def test_small_queries_are_proved(make, method, seed):
    known = make(seed)
    assert_proved(checked(method, known, known.queries(12, seed)))


@families
@pytest.mark.parametrize("method", ["exact", "auto"])
@given(seed=seeds)
def test_marginal_map_is_proved(make, method, seed):
    known = make(seed)
    queries = known.queries(12, seed)
    queries[np.random.default_rng(seed).random(queries.shape) < 0.3] = -2
    assert_proved(checked(method, known, queries))


@pytest.mark.parametrize(
    "method", ["max", "max_deeprob", "ml", "seq", "hill_climb", "itself", "itself_per_query"]
)
@settings(max_examples=10)
@given(seed=seeds)
def test_circuit_heuristics_sum_variables_out(method, seed):
    known = random_circuit(seed)
    queries = known.queries(8, seed)
    queries[:, :2] = -2
    checked(method, known, queries)


@given(seed=seeds)
def test_aobb_proves_its_answer_from_the_weakest_heuristic(seed):
    known = random_network(seed, count=11, states=(2, 2, 3), factors=18, zeros=seed % 3 / 12)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(aobb, "FIRST_BITS", 0)
        assert_proved(checked("aobb", known, known.queries(6, seed, unknown=0.9)))


@settings(max_examples=8)
@given(seed=seeds)
def test_toulbar2_agrees(seed):
    pytest.importorskip("pytoulbar2")
    known = random_network(seed)
    assert_proved(checked("toulbar2", known, known.queries(6, seed)))


@given(seed=seeds)
def test_network_search_is_sound_when_nothing_is_cheap(seed):
    known = random_network(seed, count=10, states=(2, 3), factors=20, zeros=seed % 3 / 10)
    queries = known.queries(3, seed, unknown=0.9)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auto.NetworkSearch, "default_steps", 1 + seed % 12)
        answers = checked("auto", known, queries, memory_budget_mb=1e-4 * (1 + seed % 5))
    assert not np.isnan(answers.upper_bound).any()


@given(seed=seeds)
def test_mini_buckets_bound_the_optimum_and_meet_it_when_wide(seed):
    known = random_network(seed, count=9, factors=16, zeros=seed % 2 / 10)
    tables, query = known.model.tables, known.queries(1, seed, unknown=0.9)[0]
    order = np.random.default_rng(seed).permutation(np.flatnonzero(query < 0))
    for bits in (0, 2, 4):
        assert components.mini_bucket(tables, query, order, bits)[0] >= known.best(query) - 1e-9
    bound, guess = components.mini_bucket(tables, query, order, 20)
    assert bound == pytest.approx(known.best(query))
    assert row_score(tables, guess) == pytest.approx(known.best(query))


@given(seed=seeds)
def test_a_circuit_search_cut_short_has_a_true_bound_and_never_loses_to_max(seed):
    known = random_circuit(seed, count=8, states=(2, 3))
    queries = known.queries(8, seed, unknown=0.9)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(circuit_search, "FIRST_BUDGET", 1 + seed % 6)
        patch.setattr(circuit_search.CircuitSearch, "default_steps", 1)
        answers = checked("auto", known, queries)
    assert not np.isnan(answers.upper_bound).any()
    assert (answers.log_score >= checked("max", known, queries).log_score - 1e-9).all()


@given(seed=seeds)
def test_max_is_true_max_product(seed):
    known = random_circuit(seed, zeros=0)
    nodes, edges = known.source["nodes"], known.source["edges"]

    def best_tree(name, query):
        node = nodes[name]
        below = [best_tree(edge["source"], query) for edge in edges if edge["target"] == name]
        if node["class"] == "Sum":
            weighted = [
                (w * value, states)
                for w, (value, states) in zip(node["weights"], below, strict=True)
            ]
            return max(weighted, key=lambda pair: pair[0])
        if node["class"] == "Product":
            return np.prod([value for value, _ in below]), {
                k: v for _, s in below for k, v in s.items()
            }
        (variable,), params = node["scope"], node["params"]
        chances = params.get("probabilities") or [1 - params["p"], params["p"]]
        state = query[variable] if query[variable] >= 0 else np.argmax(chances)
        return chances[state], {variable: state}

    queries = known.queries(5, seed)
    for query, found in zip(queries, checked("max", known, queries).states, strict=True):
        assert dict(enumerate(found)) == best_tree(0, query)[1]


@given(seed=seeds)
def test_ml_and_seq_follow_the_true_marginals(seed):
    known = random_circuit(seed, zeros=0)
    (query,) = queries = known.queries(1, seed)

    def likeliest(row, variable):
        options = [
            [*row[:variable], s, *row[variable + 1 :]] for s in range(known.joint.shape[variable])
        ]
        return np.argmax([known.log_value(option) for option in options])

    at_once, in_turn = query.copy(), query.copy()
    for variable in np.flatnonzero(query < 0):
        at_once[variable], in_turn[variable] = (
            likeliest(query, variable),
            likeliest(in_turn, variable),
        )
    assert (checked("ml", known, queries).states[0] == at_once).all()
    assert (checked("seq", known, queries).states[0] == in_turn).all()


@pytest.mark.parametrize(
    ("make", "method", "message"),
    [(random_network, "max", "needs a circuit"), (random_circuit, "aobb", "needs a Bayesian")],
)
def test_a_method_that_does_not_apply_says_why(make, method, message):
    known = make(0)
    with pytest.raises(InputError, match=message):
        checked(method, known, known.queries(1))


@pytest.mark.parametrize("seed", range(5))
def test_max_deeprob_gives_the_answers_of_deeprob_kit(seed, tmp_path):
    inference = pytest.importorskip("deeprob.spn.algorithms.inference")
    from deeprob.spn.structure.io import load_spn_json

    known = random_circuit(seed, count=8, zeros=0, states=[2])
    save_model(known.model, tmp_path / "c.json")  # which joins a sum's edges to one child
    known = known._replace(model=load_model(tmp_path / "c.json"))
    queries = known.queries(50, seed)
    theirs = inference.mpe(
        load_spn_json(str(tmp_path / "c.json")), np.where(queries < 0, np.nan, queries)
    )
    assert (checked("max_deeprob", known, queries).states == theirs).all()

"""Runners-up, confidence and partial evidence, against the full table of small models."""

import numpy as np
import pytest
from hypothesis import given, settings

from anympe_lightning import InputError, Predictor
from anympe_lightning.solvers import ranking
from tests.models.test_neural_models import random_made
from tests.properties import seeds
from tests.truth import (
    families,
    grid,
    log,
    network_from,
    random_circuit,
    random_network,
    spread,
)


def random_weights(known, count, seed):
    """With zeros, ties and huge values. Each variable keeps a state, and some rows stay plain."""
    rng, variables = np.random.default_rng(seed), known.model.variables
    weights = rng.choice([0, 0.25, 1, 1, 3e20], (count, variables.total_states))
    weights[np.arange(count)[:, None], variables.offsets[:-1] + rng.integers(variables.sizes)] = 1
    untouched = (rng.random((count, len(variables))) < 0.6) | (rng.random((count, 1)) < 0.3)
    return np.where(untouched[:, variables.owners], 1, weights)


def given_table(known, query, weights):
    """The weighted values, with 0 where they disagree with the evidence."""
    table, sizes = known.joint, known.joint.shape
    for variable, own in enumerate(np.split(weights, np.cumsum(sizes)[:-1])):
        agrees = (np.arange(len(own)) == query[variable]) | (query[variable] < 0)
        table = table * spread(own * agrees, [variable], sizes)
    return table


def assert_true(known, queries, weights, answers, top, proved):
    assert answers.query.tolist() == sorted(answers.query)
    for place, query in enumerate(queries):
        own, table = answers[answers.query == place], given_table(known, query, weights[place])
        summed = table.sum(tuple(np.flatnonzero(query == -2)), keepdims=True)
        best = log(np.sort(summed[summed > 0])[::-1][:top])
        assert own.rank.tolist() == list(range(1, len(own) + 1))
        if own.log_score[0] == -np.inf:
            assert own.status.tolist() in (
                ["impossible"] * (not len(best)),
                ["not_found"] * (not proved),
            )
            assert np.isnan(own.probability).all()
            continue
        values = summed[tuple(own.states.clip(0).T)]
        assert (own.states == query)[:, query != -1].all()
        assert len(np.unique(own.states, axis=0)) == len(own) <= len(best)
        np.testing.assert_allclose(own.log_score, log(values), atol=1e-9)
        assert (np.diff(own.log_score) <= 0).all()
        assert not (own.upper_bound < best[: len(own)] - 1e-9).any()
        optimal = own.status == "optimal"
        np.testing.assert_allclose(own.log_score[optimal], best[: len(own)][optimal], atol=1e-9)
        assert not proved or (optimal.all() and len(own) == len(best))
        np.testing.assert_allclose(own.probability, values / table.sum(), 1e-9)
        for variable, states in enumerate(own.states.T):
            shares = np.moveaxis(table, variable, 0).reshape(table.shape[variable], -1).sum(1)
            expected = shares[states] / table.sum() if query[variable] == -1 else np.nan
            np.testing.assert_allclose(own.confidence[:, variable], expected, 1e-7, 1e-12)


def check(known, seed, method="auto", proved=True, sums=0.0, top=5, **options):
    queries, weights = known.queries(5, seed), random_weights(known, 5, seed)
    queries[np.random.default_rng(seed + 1).random(queries.shape) < sums] = -2
    asked = {"top": top, "confidence": True, "weights": weights, **options}
    answers = Predictor(known.model).predict(queries, method, **asked)
    assert_true(known, queries, weights, answers, top, proved)


@families
@pytest.mark.parametrize(("method", "sums"), [("auto", 0), ("auto", 0.3), ("exact", 0.15)])
@settings(max_examples=25)
@given(seed=seeds)
def test_every_rank_is_proved(make, method, sums, seed):
    check(make(seed), seed, method, sums=sums, top=[1, 5, 12][seed % 3])


@settings(max_examples=20)
@given(seed=seeds)
def test_networks_too_wide_to_eliminate_are_ranked_by_parts(seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "CHEAP_TOTAL", 0.2)
        check(random_network(seed), seed)


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (random_circuit, "max"),
        (random_circuit, "ml"),
        (random_network, "hill_climb"),
        (random_network, "aobb"),
    ],
)
@settings(max_examples=12)
@given(seed=seeds)
def test_other_methods_claim_only_what_is_so(make, method, seed):
    check(make(seed), seed, method, proved=False)


@pytest.mark.parametrize("limit", [0, 2**12])
@pytest.mark.parametrize("seed", range(3))
def test_a_made_is_enumerated_or_searched(seed, limit):
    check(random_made([2, 3, 4, 2, 3]), seed, proved=limit > 0, enumeration_limit=limit)


def test_ties_give_distinct_rows_and_no_more_than_there_are():
    known = network_from([2, 3, 2], [[0, 1]], [np.array([[1.0, 1, 0], [1, 0, 1]])])
    answers = Predictor(known.model).predict([[-1] * 3], top=20, confidence=True)
    assert len(np.unique(answers.states, axis=0)) == len(answers) == 8
    np.testing.assert_allclose(answers.probability, 1 / 8)


@families
def test_marginals(make):
    known = make(4)
    queries, weights = known.queries(6, 1, 0.9), random_weights(known, 6, 1)
    found = Predictor(known.model).marginals(queries, weights=weights)
    for query, own, shares in zip(queries, weights, found, strict=True):
        table = given_table(known, query, own)
        sums = [np.moveaxis(table, v, 0).reshape(k, -1).sum(1) for v, k in enumerate(table.shape)]
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(shares, np.concatenate(sums) / table.sum(), atol=1e-12)


def test_what_is_out_of_reach_stays_empty_and_unproved():
    predictor, queries = Predictor(grid(12)), np.full((2, 144), -1)
    queries[1, :140] = 0
    with pytest.warns(UserWarning, match="raise --memory_budget_mb") as caught:
        answers = predictor.predict(
            queries, "hill_climb", top=3, confidence=True, memory_budget_mb=0.01
        )
    assert len(caught) == 1
    assert np.isnan(answers.probability).tolist() == [True] * 3 + [False] * 3
    assert np.isnan(answers.confidence[:3]).all()
    assert set(answers.status) == {"feasible"}


def test_bad_requests():
    predictor = Predictor(random_made([2, 3]).model)
    queries, total = (
        np.full((1, len(predictor.model.variables)), -1),
        predictor.model.variables.total_states,
    )
    for keywords, message in [
        ({"weights": np.full(total, 2), "method": "itself"}, "itself cannot take partial evidence"),
        ({"weights": np.full(total, 2), "start": "beam"}, "beam cannot take partial evidence"),
        ({"weights": np.zeros(total)}, "a state of positive weight"),
        ({"weights": -np.ones(total)}, "from 0 up"),
        ({"weights": [1, 2]}, "of the shape"),
        ({"top": 0}, "top"),
    ]:
        with pytest.raises(InputError, match=message):
            predictor.predict(queries, **keywords)

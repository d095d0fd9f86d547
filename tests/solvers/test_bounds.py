"""The parts that prove answers, each against enumeration."""

import numpy as np
import pytest
from hypothesis import given

from anympe_lightning.runtime.compiled import new_stream
from anympe_lightning.solvers.circuit.abreast import prove_abreast
from anympe_lightning.solvers.factor.dual import Dual
from anympe_lightning.solvers.factor.integer import Residue
from anympe_lightning.solvers.factor.presummed import presummed
from anympe_lightning.solvers.factor.search import NetworkSearch
from tests.properties import seeds
from tests.truth import network_from, random_circuit, random_network


def completions(known, query):
    rows = known.all_rows()
    return rows[((rows == query) | (query < 0)).all(1)]


def balanced(known, query, sweeps):
    dual = Dual(known.model.tables, query)
    dual.balance(np.geomspace(1, 1e-6, sweeps))
    return dual


@given(seed=seeds)
def test_the_relaxation_solves_a_chain_with_zeros(seed):
    rng = np.random.default_rng(seed)
    tables = [
        rng.random((3, 3)) * ((rng.random((3, 3)) < 0.6) | np.eye(3, dtype=bool)) for _ in range(5)
    ]
    known = network_from([3] * 6, [[v, v + 1] for v in range(5)], tables)
    query = np.int16([-1, -1, 1, -1, -1, -1])
    dual = balanced(known, query, 2000)
    assert dual.bound == pytest.approx(known.best(query), abs=1e-3)
    assert known.log_value(dual.agreed().row) == pytest.approx(known.best(query), abs=1e-3)


@given(seed=seeds)
def test_the_integer_program_gets_from_any_answer_to_the_optimum(seed):
    known = random_network(seed, count=8, zeros=0.1, factors=18)
    for query in known.queries(3, seed, 0.9):
        dual, best = balanced(known, query, 1 + seed % 30), known.best(query)
        assert dual.bound >= best
        rows = completions(known, query)
        possible = rows[known.joint[tuple(rows.T)] > 0]
        for start in possible[np.argsort(-known.joint[tuple(possible.T)])][:40:13]:
            residue = Residue(dual.tables, start, dual.drift)
            assert known.best(residue.query) == pytest.approx(best, abs=1e-9)
            row, lead = residue.solve(10**6, 0, lambda: False)
            assert (known.log_value(row), lead) == (pytest.approx(best, abs=1e-9), 0)
            row, lead = residue.solve(1, 0, lambda: True)
            assert known.log_value(row) + lead >= best - 1e-9


@given(seed=seeds)
def test_a_search_with_no_room_to_eliminate_never_claims_too_much(seed):
    known = random_network(seed, count=9, factors=22)
    query = np.full(9, -1, np.int16)
    search, best = NetworkSearch(known.model, 64, query, query, seed), known.best(query)
    for _ in zip(range(80), search.steps(), strict=False):
        assert search.bound >= best - 1e-9
        assert search.true_score == pytest.approx(known.log_value(search.best), abs=1e-9)


@given(seed=seeds)
def test_taking_sums_out_keeps_every_score(seed):
    known = random_network(seed)
    for query in known.queries(3, seed):
        query[np.random.default_rng(seed).random(len(query)) < 0.4] = -2
        reduced, plain = presummed(known.model, query, 1e6, new_stream(seed, 0))
        rows = completions(known, plain)
        expected = [known.log_value(np.where(query == -2, -2, row)) for row in rows]
        np.testing.assert_allclose(reduced._log_score(rows), expected, atol=1e-9)


@given(seed=seeds)
def test_queries_searched_side_by_side_are_optimal_or_left_alone(seed):
    known = random_circuit(seed, count=7)
    queries = known.queries(70, seed, 0.8)
    queries[:, : seed % 3] = -2
    prove_abreast(known.model, rows := queries.copy())
    done = (rows != -1).all(1)
    assert (rows == queries)[~done].all()
    assert done.any()
    for row, query in zip(rows[done], queries[done], strict=True):
        assert (row == query)[query != -1].all()
        assert known.log_value(row) == pytest.approx(known.best(query), abs=1e-9)

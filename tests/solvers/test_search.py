"""Models too large to enumerate, where `exact` is the truth for the searches."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given

from anympe_lightning import InputError, Predictor
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.circuit.builder import CircuitBuilder
from anympe_lightning.runtime.parallel import limit_threads
from anympe_lightning.solvers.factor import marginal
from anympe_lightning.solvers.factor.marginal import MarginalSearch
from anympe_lightning.solvers.factor.search import NetworkSearch
from tests.properties import seeds
from tests.truth import grid, random_network

MODEL = grid(14)
QUERIES = hide_cells(MODEL.sample(4), np.arange(4), (0.95, 0.95), 0)
TIGHT = {"memory_budget_mb": 0.1}  # too little to eliminate, so `auto` must search


def solve(method, queries=QUERIES, **options):
    return Predictor(MODEL).predict(queries, method, **options)


def test_search_aobb_and_the_peer_reach_the_eliminated_optimum():
    best = solve("exact").log_score
    searched = solve("auto", **TIGHT)
    assert "feasible" in searched.status
    np.testing.assert_allclose(searched.log_score, best)
    assert (searched.upper_bound >= best - 1e-9).all()
    np.testing.assert_allclose(solve("aobb").log_score, best)
    pytest.importorskip("pytoulbar2")
    easier = hide_cells(MODEL.sample(4), np.arange(4), (0.7, 0.7), 0)
    np.testing.assert_allclose(
        solve("toulbar2", easier).log_score, solve("exact", easier).log_score
    )


def test_exact_refuses_past_its_budget():
    with pytest.raises(InputError, match="memory budget of 0.1 MB"):
        solve("exact", **TIGHT)
    with pytest.raises(InputError, match="memory budget of 1024 MB"):
        Predictor(grid(45)).predict([[-1] * 45**2], "exact")


def test_more_steps_never_hurt(monkeypatch):
    curve = []
    for steps in (1, 2, 5, 12, 40):
        monkeypatch.setattr(NetworkSearch, "default_steps", steps)
        answers = solve("auto", memory_budget_mb=0.004)
        curve.append([answers.log_score, -answers.upper_bound])
    assert (np.diff(curve, axis=0) >= -1e-9).all()
    assert (curve[-1][0] > curve[0][0]).any()


@pytest.mark.parametrize("method", ["auto", "hill_climb", "aobb"])
def test_answers_depend_on_neither_threads_nor_neighbours(method):
    with limit_threads(1):
        alone = solve(method, QUERIES[2:3], **TIGHT)
    assert (solve(method, **TIGHT).states[2] == alone.states[0]).all()


@pytest.mark.parametrize("method", ["auto", "hill_climb", "aobb"])
def test_a_search_is_never_worse_than_its_start_even_with_no_time(method):
    start = solve("itself_per_query").log_score
    found = solve(method, start="itself_per_query", time_limit=1e-6, **TIGHT).log_score
    assert (found >= start - 1e-9).all()


def test_a_deterministic_circuit_is_exact_at_any_size():
    rng, count = np.random.default_rng(0), 3000
    ones = rng.uniform(0.05, 0.95, (count, 2))
    tables = np.stack([1 - ones, ones], 2)
    builder = CircuitBuilder(Variables([2] * count))
    chain = builder.build(builder.tree(range(count), range(-1, count - 1), tables))
    viterbi = np.log(tables[0, 0])
    for table in np.log(tables[1:]):
        viterbi = (viterbi[:, None] + table).max(0)
    for method in ("exact", "auto"):
        answers = Predictor(chain).predict([[-1] * count], method)
        assert (answers.status[0], answers.log_score[0]) == (
            "optimal",
            pytest.approx(viterbi.max()),
        )


def test_help_and_solve_import_nothing_heavy(tmp_path):
    (tmp_path / "m.uai").write_text("MARKOV 1 2 1 1 0 2 1 2")
    script = """
import sys
from anympe_lightning.cli import main
assert not {"numpy", "numba"} & set(sys.modules)
main(["solve", "m.uai", "--output", "a.csv"])
assert not {"torch", "lightning", "wandb"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "a.csv").read_text().splitlines()[1].startswith("1,0.693")


@pytest.mark.parametrize("growth", [0, 16])
@given(seed=seeds)
def test_marginal_map_is_searched_soundly_when_nothing_is_cheap(monkeypatch, growth, seed):
    monkeypatch.setattr(marginal, "PRESUMMED_GROWTH", growth)
    known = random_network(seed, count=9, factors=14)
    queries = known.queries(3, seed, 0.9)
    queries[np.random.default_rng(seed).random(queries.shape) < 0.4] = -2
    for query in queries[(queries == -1).any(1)]:
        search = MarginalSearch(known.model, 2**20, query, query, seed)
        search.block_entries, best = 16, known.best(query)
        for _ in zip(range(60), search.steps(), strict=False):
            assert search.score == pytest.approx(known.log_value(search.best), abs=1e-9)
            assert search.bound >= best - 1e-9
        assert search.score == pytest.approx(best, abs=1e-9)


def test_marginal_map_too_wide_to_eliminate_is_searched_or_refused():
    model, query = grid(8), np.where(np.arange(64) % 8 < 6, -2, -1)[None]
    predictor, query[0, ::8] = Predictor(model), -1
    exact = predictor.predict(query, "exact")
    with pytest.raises(InputError, match="raise --memory_budget_mb"):
        predictor.predict(query, "exact", memory_budget_mb=0.05)
    found = predictor.predict(query, memory_budget_mb=0.05)
    assert found.log_score == pytest.approx(exact.log_score)
    assert found.upper_bound > found.log_score
    with pytest.raises(InputError, match="even one such sum"):
        predictor.predict(query, memory_budget_mb=0.0001)


def test_with_no_time_limit_auto_ends_where_exact_does(monkeypatch):
    monkeypatch.setattr(NetworkSearch, "default_steps", 1)
    predictor, query = Predictor(grid(17)), np.full((1, 289), -1)
    answers = predictor.predict(query)
    assert answers.status.tolist() == ["optimal"]
    assert answers.log_score == predictor.predict(query, "exact").log_score

import itertools

import numpy as np
import pytest
import torch

from anympe_lightning import InputError
from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.factor import layered
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.checkpoint import read_checkpoint
from anympe_lightning.students.objective import Objective, QueryBatch
from anympe_lightning.students.rounds import MaxProduct, MeanField, kind_of_rounds
from anympe_lightning.students.student import Student
from tests.truth import ROOT, distribution, grid, log, network_from, random_circuit, random_network


def random_tree(seed, zeros):
    """Factors of one to four variables, with no loop among them."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 2, 3, 4], 8).tolist()
    scopes = [[0], [3], [1, 0], [2, 1, 3], [3, 6, 5, 4], [7, 1]]
    shapes = [[sizes[variable] for variable in scope] for scope in scopes]
    tables = [distribution(rng, int(np.prod(shape)), zeros).reshape(shape) for shape in shapes]
    return network_from(sizes, scopes, tables)


def passed_messages(known, queries, update, rounds, damping):
    """The [total states, rows] beliefs, and the messages."""
    batch = QueryBatch(Objective(known.model), torch.tensor(queries))
    field, messages = batch.relaxation.start_messages(batch.indicators + batch.free_states, 0)
    received = torch.zeros_like(field)
    for _ in range(rounds):
        beliefs, received = field + received, torch.zeros_like(field)
        getattr(batch.relaxation, update)(beliefs, messages, damping, received)
    return field + received, messages


@pytest.mark.parametrize("update", ["update_messages", "layered_update_messages"])
@pytest.mark.parametrize("seed", range(4))
def test_on_a_tree_beliefs_are_the_best_scores_with_each_state(seed, update):
    known = random_tree(seed, zeros=0)
    queries, offsets = known.queries(5, seed), known.model.variables.offsets
    beliefs = passed_messages(known, queries, update, rounds=4, damping=0.0)[0].numpy()
    for row, variable in np.argwhere(queries == -1):
        found = beliefs[offsets[variable] : offsets[variable + 1], row]
        chosen = np.arange(8) == variable
        best = np.array([known.best(np.where(chosen, k, queries[row])) for k in range(len(found))])
        np.testing.assert_allclose(found - found.max(), best - best.max(), atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_kernel_and_torch_pass_the_same_messages(seed, monkeypatch):
    monkeypatch.setattr(layered, "CHUNK_ELEMENTS", 500)
    known = random_network(seed)
    queries = known.queries(9, seed)
    compiled, in_torch = (
        passed_messages(known, queries, update, rounds=3, damping=0.3)
        for update in ("update_messages", "layered_update_messages")
    )
    torch.testing.assert_close(compiled, in_torch, rtol=1e-5, atol=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_one_pass_is_optimal_on_a_tree_with_hard_zeros(seed):
    known = random_tree(seed, zeros=0.3)
    queries = known.queries(30, seed)
    found = run_method("single_pass", known.model, queries, Options()).log_score
    np.testing.assert_allclose(found, [known.best(query) for query in queries], atol=0.02)


def test_tied_answers_are_not_mixed():
    unequal = [np.array([[0.0, 1], [1, 0]])] * 5
    model = network_from([2] * 6, [[v, v + 1] for v in range(5)], unequal).model
    assert run_method("single_pass", model, np.full((1, 6), -1, np.int16), Options()).log_score == 0


@pytest.mark.parametrize("scopes", [[[0], [1]], [[]]])
def test_a_network_that_needs_no_messages(scopes):
    tables = [np.array([1.0, 3.0]) if scope else np.array(2.0) for scope in scopes]
    known = network_from([2, 2], scopes, tables)
    found = run_method("itself", known.model, np.full((1, 2), -1, np.int16), Options())
    assert found.log_score == pytest.approx(log(known.joint.max()))


def test_auto_takes_max_product_on_all_but_dense_networks():
    pairs = list(itertools.combinations(range(70), 2))
    dense = FactorNetwork(Variables([2] * 70), pairs, np.zeros(4 * len(pairs)))
    circuit = random_circuit(0).model
    kinds = [kind_of_rounds("auto", model) for model in (grid(3), dense, circuit)]
    assert kinds == [MaxProduct, MeanField, MeanField]
    assert kind_of_rounds("max_product", dense) is MaxProduct
    with pytest.raises(InputError, match="max_product rounds need a network"):
        Student(circuit, StudentSettings(rounds="max_product"))


def test_a_checkpoint_of_version_1_keeps_mean_field_and_the_papers_gradient():
    stored = read_checkpoint(ROOT / "tests/fixtures/version_1/guide_on_a_network.ckpt")
    assert stored.student().rounds is MeanField
    assert stored.config["itself"]["gradient"] == "paper"
    assert stored.config["training"]["teacher"]["gradient"] == "paper"

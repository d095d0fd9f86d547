import numpy as np
import pytest
import torch
from hypothesis import given

from anympe_lightning import InputError, Predictor
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.circuit.builder import CircuitBuilder, Leaf
from anympe_lightning.models.storage import restore_model, store_model
from anympe_lightning.students.encoding import Encoding
from tests.properties import seeds
from tests.truth import families, log, random_circuit, random_network, random_probabilities


def both_paths(model):
    relaxation = model.relaxation()
    return relaxation.value_and_gradient, relaxation.layered_value_and_gradient


def one_hot(model, rows):
    return Encoding(model.variables).indicators(torch.tensor(rows)).double()


@families
@given(seed=seeds)
def test_exact_and_relaxed_scores_match_enumeration(make, seed):
    known = make(seed)
    rows, truth = known.all_rows(), log(known.joint.ravel())
    np.testing.assert_allclose(known.model.log_score(rows), truth, atol=1e-10)
    layered = known.model.relaxation().layered_log_score(torch.tensor(rows).long())
    np.testing.assert_allclose(layered, truth, atol=1e-10)
    for path in both_paths(known.model):
        value, gradient = path(one_hot(known.model, rows[::7]))
        positive = truth[::7] > -np.inf
        np.testing.assert_allclose(value[positive], truth[::7][positive], atol=1e-10)
        assert value.isfinite().all()
        assert gradient.float().isfinite().all()


@families
@given(seed=seeds)
def test_gradients_match_finite_differences_on_both_paths(make, seed):
    model = make(seed).model
    point = torch.tensor(random_probabilities(model.variables, 70, seed))
    direction = torch.tensor(np.random.default_rng(seed).normal(size=point.shape))
    kernel, layered = both_paths(model)
    slope = (kernel(point + 1e-6 * direction)[0] - kernel(point - 1e-6 * direction)[0]) / 2e-6
    np.testing.assert_allclose((kernel(point)[1] * direction).sum(1), slope, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(kernel(point), layered(point))


@given(seed=seeds)
def test_a_circuits_gradient_scores_every_single_change_even_past_zeros(seed):
    known = random_circuit(seed, zeros=0.4)
    row = known.model.sample(1, seed)
    expected = [
        np.exp(known.log_value([*row[0, :v], state, *row[0, v + 1 :]]) - known.log_value(row[0]))
        for v, size in enumerate(known.joint.shape)
        for state in range(size)
    ]
    for path in both_paths(known.model):
        np.testing.assert_allclose(path(one_hot(known.model, row))[1][0], expected, atol=1e-9)


@given(seed=seeds)
def test_a_circuit_sums_unknown_cells_out(seed):
    known = random_circuit(seed)
    queries = known.queries(20, seed)
    truth = [known.log_value(query) for query in queries]
    np.testing.assert_allclose(known.model.log_score(queries), truth, atol=1e-10)


def test_thousands_of_variables_do_not_underflow():
    count = 5000
    builder = CircuitBuilder(Variables([2] * count))
    parts = [
        builder.product([Leaf(v, (1 - p, p)) for v in range(count)]) for p in (1e-9, 0.01, 0.0)
    ]
    circuit = builder.build(builder.sum(parts, [0.25, 0.25, 0.5]))
    ones, truth = np.ones((1, count), int), np.log(0.25) + count * np.log(0.01)
    assert circuit.log_score(ones)[0] == pytest.approx(truth, rel=1e-13)
    for path in both_paths(circuit):
        value, gradient = path(one_hot(circuit, ones))
        assert float(value) == pytest.approx(truth, rel=1e-13)
        np.testing.assert_allclose(gradient[0], [99, 1] * count, rtol=1e-7)


@families
@given(seed=seeds)
def test_the_float32_path_keeps_its_digits_even_past_zeros(make, seed):
    known = make(seed)
    rows = known.all_rows()[known.joint.ravel() > 0][::5]
    points = torch.tensor(random_probabilities(known.model.variables, 20, seed))
    kernel, layered = both_paths(known.model)
    for point in (points, one_hot(known.model, rows))[: 1 + bool(len(rows))]:
        found = tuple(part.double() for part in layered(point.float()))
        torch.testing.assert_close(found, kernel(point), rtol=3e-5, atol=1e-4)


@pytest.mark.parametrize("tiny", [5e-324, 1e-315, 2e-308, 1e-300])
@pytest.mark.parametrize("in_leaf", [False, True])
def test_the_smallest_weights_and_leaves_count(tiny, in_leaf):
    builder = CircuitBuilder(Variables([2, 2]))
    usual = builder.product([Leaf(0, (1.0, 0.0)), Leaf(1, (0.5, 0.5))])
    rare = builder.product([Leaf(0, (1.0, tiny) if in_leaf else (0.0, 1.0)), Leaf(1, (0.25, 0.75))])
    circuit = builder.build(builder.sum([usual, rare], [0.5, 0.5] if in_leaf else [1.0, tiny]))
    truth = np.log(tiny) + np.log(0.75) + np.log(0.5) * in_leaf
    for method in ("auto", "exact", "max"):
        answers = Predictor(circuit).predict([[1, -1]], method, confidence=True)
        assert answers.states.tolist() == [[1, 1]]
        assert (answers.log_score[0], answers.confidence[0, 1]) == pytest.approx((truth, 0.75))
    assert circuit.relaxation().layered_log_score(torch.tensor([[1, 1]])) == pytest.approx(truth)


def test_autograd_flows_through_the_relaxed_score():
    model = random_network(3).model
    point = torch.tensor(random_probabilities(model.variables, 2), requires_grad=True)
    assert torch.autograd.gradcheck(model.relaxation(), point)


@pytest.mark.parametrize("row", [[0] * 5, [9] * 6, [0.5] * 6, ["a"] * 6, [np.inf] * 6])
def test_rows_are_checked_before_a_kernel_sees_them(row):
    with pytest.raises(InputError, match="expected"):
        random_circuit(0).model.log_score([row])


@families
def test_a_stored_model_comes_back_whole_or_not_at_all(make):
    known = make(1)
    stored = store_model(known.model)
    scores = restore_model(stored).log_score(known.all_rows())
    np.testing.assert_allclose(scores, log(known.joint.ravel()))
    stored["variables"]["names"][0] = "other"
    with pytest.raises(InputError, match="damaged"):
        restore_model(stored)

"""Beam search and `auto` on autoregressive models, against enumeration."""

import numpy as np
import pytest
import torch
from torch import nn

from anympe_lightning import InputError, ModuleModel, Predictor
from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.core.queries import hide_cells, one_hot
from anympe_lightning.models.autoregressive.beam import Autoregressive
from anympe_lightning.solvers.autoregressive.beam import Beams
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.kinds import make_student
from tests.models.test_neural_models import random_made
from tests.models.toy_module import CausalTransformer
from tests.truth import Known, assert_sound, random_circuit

CPU = torch.device("cpu")
SHAPES = pytest.mark.parametrize("sizes", [[2] * 8, [3, 2, 1, 4, 2, 19], [5]], ids=str)


def opinionated_student(model):
    student = make_student(model, StudentSettings([24, 20]))
    torch.manual_seed(0)
    for weight in student.parameters():
        weight.data.normal_(0, 0.03)
    return student.eval()


def transformer():
    """Its table of values comes from one causal pass over whole rows, with no cache."""
    torch.manual_seed(1)
    weights = {k: 3 * v for k, v in CausalTransformer(5, 3).bfloat16().state_dict().items()}
    plain = CausalTransformer(5, 3).double().requires_grad_(False)
    plain.load_state_dict(weights)
    rows = torch.tensor(list(np.ndindex(*[3] * 5)))
    shifted = nn.functional.pad(nn.functional.one_hot(rows[:, :-1]).double(), (0, 0, 1, 0))
    stream = plain.position[:, 0] + plain.token(shifted)
    parts = plain.project(stream).chunk(3, 2)
    stream = stream + nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
    joint = plain.head(stream).softmax(2).gather(2, rows[:, :, None]).prod(1).view([3] * 5)
    model = ModuleModel.from_class(CausalTransformer, {"length": 5, "states": 3}, weights)
    return Known(model, joint.numpy(), None)


class NeverRepeats(nn.Module):
    state_counts = (2,) * 14

    def conditional(self, variable, previous, cache):
        logits = previous.new_zeros(len(previous), 2)
        return (logits.masked_fill(previous == 1, -torch.inf) if variable else logits), None


@SHAPES
@pytest.mark.parametrize("guided", [False, True])
def test_a_beam_that_drops_nothing_is_exact(sizes, guided):
    known = random_made(sizes)
    queries, student = known.queries(20), opinionated_student(known.model) if guided else None
    options = Options(student=student, beam_width=known.joint.size, beam_polish=0)
    answers = run_method("beam", known.model, queries, options)
    assert_sound(known, queries, answers)
    np.testing.assert_allclose(answers.log_score, [known.best(q) for q in queries], atol=1e-5)


@SHAPES
@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("guided", [False, True])
@torch.no_grad()
def test_the_kernel_and_torch_keep_the_same_prefixes(sizes, width, guided):
    known = random_made(sizes)
    model, queries, lookahead = known.model, known.queries(24), None
    if guided:
        student = opinionated_student(model)
        lookahead = student.layers.lookahead(student.batch(torch.tensor(queries)).indicators)
    ours, plain = (
        form.beam(queries, CPU, lookahead)(np.arange(24), width, np.full(24, -np.inf))
        for form in (model.autoregressive, Autoregressive(model.module, model.variables))
    )
    assert (ours.rows == plain.rows).all()
    for found in (ours, plain):
        np.testing.assert_allclose(found.scores, model.log_score(found.rows), atol=1e-3)


@SHAPES
@pytest.mark.parametrize("width", [1, 2, 8])
def test_a_settled_answer_is_the_best(sizes, width):
    known = random_made(sizes)
    queries = known.queries(60)
    beams = Beams(known.model, queries, Options())
    found = beams.improve(np.arange(60), width, queries.clip(0), np.full(60, -np.inf))
    best = np.array([known.best(query) for query in queries])
    assert found.settled.any() or width == 1
    np.testing.assert_allclose(found.scores[found.settled], best[found.settled], atol=1e-3)


@SHAPES
def test_the_kernels_slopes_are_autograds(sizes):
    model = random_made(sizes).model
    rows, variables = model.sample(40), model.variables
    scores, slopes = model.scorer.scores_and_slopes(rows)
    points = torch.tensor(one_hot(rows, variables.owners, variables.states)).float()
    value, gradient = model.relaxation().value_and_gradient(points)
    np.testing.assert_allclose(scores, value, atol=1e-3)
    np.testing.assert_allclose(slopes, gradient, atol=1e-3)


@pytest.mark.parametrize("method", ["beam", "auto"])
def test_a_users_transformer_with_bf16_weights_and_a_cache(method):
    known = transformer()
    np.testing.assert_allclose(np.exp(known.model.log_score(known.all_rows())), known.joint.ravel())
    queries = known.queries(12)
    answers = Predictor(known.model).predict(queries, method, enumeration_limit=0, beam_width=81)
    assert_sound(known, queries, answers)
    np.testing.assert_allclose(answers.log_score, [known.best(query) for query in queries])


@pytest.mark.parametrize("method", ["beam", "auto"])
def test_ruled_out_states(method):
    queries = np.full((2, 14), -1)
    queries[0, -1], queries[1, :2] = 1, 1
    answers = Predictor(ModuleModel.from_class(NeverRepeats)).predict(queries, method)
    assert answers.states[0].tolist() == [0, 1] * 7
    assert answers.status.tolist() == ["feasible", "not_found"]


def test_an_answer_depends_on_neither_its_neighbours_nor_more_time_for_the_worse():
    model = random_made([2] * 10).model
    queries = hide_cells(model.sample(40), np.arange(40), (0.8, 0.8), 0)
    predict = Predictor(model).predict
    together = predict(queries, enumeration_limit=0)
    assert (predict(queries[7:9], enumeration_limit=0).states == together.states[7:9]).all()
    hurried = predict(queries, enumeration_limit=0, time_limit=1e-9)
    assert (hurried.log_score <= together.log_score + 1e-4).all()


def test_refusals():
    with pytest.raises(InputError, match="beam needs a MADE or a module's conditionals"):
        Predictor(random_circuit(0).model).predict([[-1] * 6], "beam")
    with pytest.raises(InputError, match="raise --memory_budget_mb"):
        Predictor(random_made([2] * 3).model).predict([[-1] * 3], "beam", beam_width=10**9)

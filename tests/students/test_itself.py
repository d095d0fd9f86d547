import copy
from functools import partial

import numpy as np
import pytest
import torch

from anympe_lightning.config.settings import ItselfSettings, StudentSettings
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.runtime.parallel import limit_threads
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.itself import TunedNetwork
from anympe_lightning.students.student import Student
from tests.students.toy_network import Backwards
from tests.truth import grid, random_circuit

MODEL = grid(6)
EVIDENCE = hide_cells(np.zeros((150, 36), np.int16), np.arange(150), (0.5, 0.9), 0)


def plain_student():
    return Student(MODEL, StudentSettings([32, 32], dropout=0.2, feature_rounds=0, output_rounds=0))


def tuned(**settings):
    student = plain_student()
    batch = student.batch(torch.tensor(EVIDENCE[:16]))
    return student, TunedNetwork(
        student, batch, student.features(batch), ItselfSettings(**settings)
    )


@pytest.mark.parametrize("method", ["itself", "itself_per_query"])
def test_itself_improves_on_one_pass_and_leaves_the_student_untouched(method):
    options = Options(student=plain_student(), itself=ItselfSettings(steps=30))
    before = copy.deepcopy(options.student.state_dict())
    with torch.inference_mode():
        first = run_method("single_pass", MODEL, EVIDENCE, options)
        improved = run_method(method, MODEL, EVIDENCE, options)
    assert (improved.log_score >= first.log_score).all()
    assert improved.log_score.mean() > first.log_score.mean() + 5
    torch.testing.assert_close(options.student.state_dict(), before, rtol=0, atol=0)


def mean_score(method, student, model=MODEL, evidence=EVIDENCE[:32], **itself):
    options = Options(student=student, itself=ItselfSettings(**itself))
    return run_method(method, model, evidence, options).log_score.mean()


@pytest.mark.parametrize("rounds", ["mean_field", "max_product"])
def test_tuning_closes_a_third_of_the_gap_that_the_rounds_leave(rounds):
    model = grid(12)
    evidence = hide_cells(np.zeros((32, 144), np.int16), np.arange(32), (0.9, 0.9), 0)
    score = partial(mean_score, student=Student(model, StudentSettings(rounds=rounds)))
    score = partial(score, model=model, evidence=evidence)
    best, first = score("exact"), score("single_pass")
    assert best - score("itself") < 2 / 3 * (best - first)
    assert score("itself", learning_rate=0) == first


def test_best_replies_move_a_confident_wrong_student_and_the_papers_gradient_does_not():
    student = plain_student()
    torch.nn.init.constant_(student.layers[-1].bias, 30)
    first = mean_score("single_pass", student)
    assert mean_score("itself", student, steps=20, gradient="paper", learning_rate=1e-3) == first
    assert mean_score("itself", student, steps=20) > first + 5


@pytest.mark.parametrize("rows", [1, 32])
def test_batch_norm_is_tuned_on_any_group_and_keeps_the_students_statistics(rows):
    known = random_circuit(0, zeros=0)
    student = Student(known.model, StudentSettings([8], 0, 0, 0, batch_norm=True))
    before = copy.deepcopy(student.state_dict())
    score = partial(mean_score, student=student, model=known.model, evidence=known.queries(rows))
    assert score("itself", steps=20, gradient="paper", learning_rate=0.03) > score("single_pass")
    torch.testing.assert_close(student.state_dict(), before, rtol=0, atol=0)


def test_answers_do_not_depend_on_the_thread_count():
    options = Options(student=plain_student(), itself=ItselfSettings(steps=20))
    with limit_threads(1):
        alone = run_method("itself", MODEL, EVIDENCE, options)
    with limit_threads(3):
        assert (run_method("itself", MODEL, EVIDENCE, options).states == alone.states).all()


def test_only_the_top_layers_are_tuned():
    student, network = tuned(steps=3, layers=1)
    network.run()
    (output,) = network.layers
    assert output.weight.shape == student.layers[-1].weight.shape
    assert not torch.equal(output.weight, student.layers[-1].weight)


@pytest.mark.parametrize(
    ("layers", "parts"), [(1, {"head"}), (3, {"head", "block.norm2", "block.linear2"})]
)
def test_the_top_layers_of_any_network_are_those_used_last(layers, parts):
    student = Student(MODEL, StudentSettings(feature_rounds=0, output_rounds=0), network=Backwards)
    batch, before = student.batch(torch.tensor(EVIDENCE[:16])), student.layers.state_dict()
    network = TunedNetwork(
        student, batch, student.features(batch), ItselfSettings(3, layers=layers)
    )
    network.run()
    after = network.layers.state_dict()
    assert {n.rpartition(".")[0] for n in after if not torch.equal(after[n], before[n])} == parts


def test_it_stops_once_the_loss_settles_and_its_best_never_falls():
    curve = []
    network = tuned(steps=5000, temperature=0, learning_rate=0.03, tolerance=1e-3)[1]
    network.run(lambda best: curve.append(best.log_score.clone()))
    assert 10 < len(curve) < 500
    assert (torch.stack(curve).diff(dim=0) >= 0).all()

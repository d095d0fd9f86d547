"""The GPU path. Under `make gpu-check DEVICE=cpu` a CPU that acts as a GPU stands in."""

import os
from functools import partial

import numpy as np
import pytest
import torch

from anympe_lightning import Guide, save_model
from anympe_lightning.config.settings import ItselfSettings, StudentSettings
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.rounds import MaxProduct
from anympe_lightning.students.student import Student
from tests.models.test_neural_models import random_made
from tests.solvers.test_beams import opinionated_student, transformer
from tests.students.replay import act_as_a_gpu, counted_captures
from tests.training.runs import read_answers, stored
from tests.truth import (
    assert_sound,
    log,
    random_circuit,
    random_hidden_trees,
    random_network,
    random_probabilities,
)

DEVICE = os.environ.get("ANYMPE_TEST_DEVICE", "cuda")
pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(DEVICE != "cpu" and not torch.cuda.is_available(), reason="needs a GPU"),
]
MODELS = {
    "circuit": partial(random_circuit, 2, zeros=0),
    "network": partial(random_network, 2, zeros=0),
    "hidden trees": partial(random_hidden_trees, 2),
    "MADE": partial(random_made, [3, 2, 4, 2, 5]),
}
models = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


@pytest.fixture
def to_device(monkeypatch):
    """Call it after the CPU's own results are in."""

    def move(*things):
        if DEVICE == "cpu":
            act_as_a_gpu(monkeypatch)
        return [thing.to(DEVICE) for thing in things]

    return move


@pytest.mark.parametrize(
    "make", [*MODELS.values(), *(partial(random_circuit, s) for s in range(4))]
)
def test_scores_and_gradients_equal_the_cpu_kernels(make, to_device):
    known = make()
    point = torch.tensor(random_probabilities(known.model.variables, 70)).float()
    expected = known.model.relaxation().value_and_gradient(point)
    relaxation, point, rows = to_device(
        known.model.relaxation(), point, torch.tensor(known.all_rows()).long()
    )
    digits = 1e-2 if known.model.autoregressive else 1e-10  # a MADE is float32 until the rescoring
    np.testing.assert_allclose(
        relaxation.log_score(rows).cpu(), log(known.joint.ravel()), 0, digits
    )
    found = tuple(part.cpu() for part in relaxation.value_and_gradient(point))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_max_product_rounds_equal_the_cpu_kernel(seed, to_device):
    def third_round(student):
        batch = student.batch(torch.tensor(known.queries(40)))
        rounds = MaxProduct(batch, torch.zeros_like(batch.free_logits))
        return [rounds.step(0.3) for _ in range(3)][-1].cpu()

    known = random_network(seed)
    expected = third_round(student := Student(known.model, StudentSettings([8])))
    torch.testing.assert_close(third_round(*to_device(student)), expected, rtol=0, atol=0.02)


@models
@pytest.mark.parametrize("method", ["single_pass", "itself", "itself_per_query", "auto"])
def test_methods_do_as_well_as_on_cpu(make, method, to_device):
    known = make()
    queries, student = known.queries(64), Student(known.model, StudentSettings([32]))
    on_cpu = run_method(method, known.model, queries, Options(student=student))
    on_gpu = run_method(method, known.model, queries, Options(student=to_device(student)[0]))
    assert_sound(known, queries, on_gpu)
    assert on_gpu.log_score.mean() == pytest.approx(on_cpu.log_score.mean(), abs=0.05)


@pytest.mark.parametrize("method", ["beam", "auto", "single_pass", "itself"])
@pytest.mark.parametrize("make", [MODELS["MADE"], transformer])
def test_an_autoregressive_student_does_as_well_as_on_cpu(make, method, to_device):
    def answers(student):
        options = Options(student=student, enumeration_limit=0, itself=ItselfSettings(steps=10))
        return run_method(method, known.model, queries, options)

    known = make()
    queries, student = known.queries(64), opinionated_student(known.model)
    on_cpu, on_gpu = answers(student), answers(*to_device(student))
    assert_sound(known, queries, on_gpu)
    assert on_gpu.log_score.mean() == pytest.approx(on_cpu.log_score.mean(), abs=0.1)


@models
@pytest.mark.parametrize("method", ["itself", "itself_per_query"])
def test_one_capture_serves_every_batch_as_plain_steps_would(make, method, to_device, monkeypatch):
    known, scores = make(), {}
    students = to_device(*(Student(known.model, StudentSettings([32])) for _ in "12"))
    captured, batches = counted_captures(monkeypatch), [known.queries(32, s) for s in range(5)]
    for student, is_on in zip(students, (False, True), strict=True):
        options = Options(student=student, itself=ItselfSettings(steps=30, cuda_graph=is_on))
        scores[is_on] = [run_method(method, known.model, b, options).log_score for b in batches]
        assert len(captured) == 3 * is_on  # the rounds before and after, and the method's step
    assert np.isclose(scores[True], scores[False]).mean() > 0.95


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize(
    ("kind", "algorithm"), [("circuit", "ssmp"), ("network", "guide"), ("MADE", "guide")]
)
def test_fit_and_predict_under_the_a40_preset(run, tmp_path, kind, algorithm, precision, to_device):
    known, ending = (
        MODELS[kind](),
        {"circuit": "json", "network": "LG", "MADE": "safetensors"}[kind],
    )
    save_model(known.model, model_file := tmp_path / f"model.{ending}")
    np.save(tmp_path / "queries.npy", queries := known.queries(40))
    to_device()
    preset = "--config", "configs/hardware/a40.yaml", "--trainer.accelerator", DEVICE
    run(
        *("fit", "--config", "configs/guide.yaml", *preset, "--trainer.precision", precision),
        *("--model_file", model_file, "--run_dir", tmp_path, "--training.algorithm", algorithm),
        *("--data.samples", 1024, "--trainer.max_epochs", 3, "--student.hidden", "[32]"),
    )
    assert stored(tmp_path)["global_step"] == 3 * 2 * (24 if kind == "MADE" else 2)
    run(
        *("predict", "--ckpt_path", tmp_path / "checkpoints/last.ckpt", "--method", "itself"),
        *("--queries", tmp_path / "queries.npy", "--output", tmp_path / "answers.csv", *preset),
    )
    answers = read_answers(tmp_path / "answers.csv")
    assert_sound(known, queries, answers)
    assert answers.log_score.mean() > np.mean(list(map(known.best, queries))) - 0.2


@pytest.mark.skipif(DEVICE == "cpu", reason="tests/students/test_devices.py has its like")
@pytest.mark.parametrize("kind", ["circuit", "network"])
def test_a_replayed_teacher_never_waits_for_the_gpu(kind):
    known = MODELS[kind]()
    guide = Guide(known.model, polish="itself_per_query").to(DEVICE)
    guide.log = lambda *_, **__: None
    batch = guide.student.batch(torch.tensor(known.queries(64)))
    try:
        for number in range(6):  # by the last, all is captured
            torch.cuda.set_sync_debug_mode("error" if number == 5 else "default")
            labels = guide.teach(batch, guide.student.features(batch))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert labels.device.type == "cuda"

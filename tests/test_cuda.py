import numpy as np
import pytest
import torch

from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings, StudentSettings
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.rounds import MaxProduct
from anympe_lightning.students.student import Student
from tests.models.test_neural_models import random_made
from tests.solvers.test_beams import opinionated_student, transformer
from tests.truth import assert_sound, families, log, random_network, random_probabilities

pytestmark = pytest.mark.cuda


@families
@pytest.mark.parametrize("seed", range(6))
def test_scores_and_gradients_equal_the_cpu_kernels(make, seed):
    known = make(seed)
    on_cpu, on_gpu = known.model.relaxation(), known.model.relaxation().cuda()
    scores = on_gpu.log_score(torch.tensor(known.all_rows()).long().cuda())
    np.testing.assert_allclose(scores.cpu(), log(known.joint.ravel()), atol=1e-10)
    point = torch.tensor(random_probabilities(known.model.variables, 70)).float()
    for found, expected in zip(
        on_gpu.value_and_gradient(point.cuda()), on_cpu.value_and_gradient(point), strict=True
    ):
        torch.testing.assert_close(found.cpu(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_max_product_rounds_equal_the_cpu_kernel(seed):
    known, logits = random_network(seed), []
    for device in ("cpu", "cuda"):
        student = Student(known.model, StudentSettings([8])).to(device)
        batch = student.batch(torch.tensor(known.queries(40)))
        rounds = MaxProduct(batch, torch.zeros_like(batch.free_logits))
        logits.append([rounds.step(0.3) for _ in range(3)][-1].cpu())
    torch.testing.assert_close(*logits, rtol=0, atol=0.02)


@families
@pytest.mark.parametrize("method", ["single_pass", "itself", "itself_per_query", "auto"])
def test_methods_do_as_well_as_on_cpu(make, method):
    known = make(2, zeros=0)
    queries, student = known.queries(64), Student(known.model, StudentSettings([32]))
    on_cpu = run_method(method, known.model, queries, Options(student=student))
    on_gpu = run_method(method, known.model, queries, Options(student=student.cuda()))
    assert_sound(known, queries, on_gpu)
    assert on_gpu.log_score.mean() == pytest.approx(on_cpu.log_score.mean(), abs=0.03)


@pytest.mark.parametrize("algorithm", ["guide", "ssmp"])
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_fit_and_predict(run, tmp_path, algorithm, precision):
    from tests.training.runs import KNOWN, fit_words, read_answers, write_queries

    device = ["--trainer.accelerator", "cuda", "--trainer.precision", precision]
    run(*fit_words(tmp_path), "--training.algorithm", algorithm, *device)
    queries = write_queries(tmp_path, 40)
    run(
        *("predict", "--ckpt_path", tmp_path / "run/checkpoints/last.ckpt", "--method", "itself"),
        *("--queries", tmp_path / "queries.csv", "--output", tmp_path / "answers.csv", *device),
    )
    assert_sound(KNOWN, queries, read_answers(tmp_path / "answers.csv"))


@families
@pytest.mark.parametrize("method", ["itself", "itself_per_query"])
def test_a_replayed_graph_does_what_plain_steps_do(make, method):
    known = make(2, zeros=0)
    student = Student(known.model, StudentSettings([32], feature_rounds=0, output_rounds=0)).cuda()
    scores = []
    for graph in (False, True):
        settings = {
            "itself": ItselfSettings(cuda_graph=graph),
            "per_query": PerQuerySettings(cuda_graph=graph),
        }
        scores.append(
            run_method(
                method, known.model, known.queries(64), Options(student=student, **settings)
            ).log_score
        )
    assert scores[1].mean() == pytest.approx(scores[0].mean(), abs=0.02)


@pytest.mark.parametrize("method", ["beam", "auto", "single_pass", "itself"])
@pytest.mark.parametrize("make", [lambda: random_made([3, 2, 4, 2, 5]), transformer])
def test_an_autoregressive_student_does_as_well_as_on_cpu(make, method):
    known = make()
    queries, student = known.queries(64), opinionated_student(known.model)
    on_cpu, on_gpu = (
        run_method(
            method, known.model, queries, Options(student=student.to(d), enumeration_limit=0)
        )
        for d in ("cpu", "cuda")
    )
    assert_sound(known, queries, on_gpu)
    assert on_gpu.log_score.mean() == pytest.approx(on_cpu.log_score.mean(), abs=0.1)

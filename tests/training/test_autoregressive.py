"""GUIDE and ITSELF with the autoregressive student."""

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from anympe_lightning import Guide, ModuleModel, Predictor, QueryDataModule, learn, save_model
from anympe_lightning.config.settings import ItselfSettings, StudentSettings
from anympe_lightning.core.queries import hide_cells
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.students.kinds import itself_curve, make_student
from tests.solvers.test_beams import transformer
from tests.training.runs import finish, launch, stored
from tests.truth import assert_sound


class Echo(nn.Module):
    """The second half repeats the first, so its evidence comes too late for a narrow beam."""

    state_counts = (2,) * 12

    def conditional(self, variable, previous, cache):
        seen = [*cache, previous] if variable else []
        return (4 * seen[variable - 6] if variable >= 6 else seen_nothing(previous)), seen


def seen_nothing(previous):
    return previous.new_tensor([0.2, 0.0]).expand(len(previous), 2)


def queries_of(model, count, ratio=0.5):
    return hide_cells(model.sample(count, 99), np.arange(count), (ratio, ratio), 99)


def mean_gap(model, queries, answers):
    return np.mean(Predictor(model).predict(queries, "exact").log_score - answers.log_score)


def test_training_teaches_the_student_the_evidence_ahead():
    model = ModuleModel.from_class(Echo)
    guide, queries = Guide(model, hidden=[32]), queries_of(model, 64)
    before = mean_gap(model, queries, guide.predictor().predict(queries, "single_pass"))
    trainer = lightning.Trainer(max_epochs=1, barebones=True, limit_val_batches=0)
    trainer.fit(guide, QueryDataModule(model, samples=2048, batch_size=256))
    after = mean_gap(model, queries, guide.predictor().predict(queries, "single_pass"))
    assert before > 2
    assert after < before / 5
    narrow = guide.predictor().predict(queries, "beam", beam_width=1, beam_polish=0)
    assert mean_gap(model, queries, narrow) == pytest.approx(after)


@pytest.mark.parametrize("gradient", ["best_reply", "paper"])
@pytest.mark.parametrize("layers", [None, 1])
def test_itself_improves_on_one_pass_and_leaves_the_student_alone(gradient, layers):
    model = ModuleModel.from_class(Echo)
    student, queries = make_student(model, StudentSettings([32])).eval(), queries_of(model, 32)
    weights = [weight.clone() for weight in student.parameters()]
    settings = ItselfSettings(steps=40, gradient=gradient, layers=layers)
    with torch.inference_mode():
        once, tuned = (
            run_method(method, model, queries, Options(student=student, itself=settings))
            for method in ("single_pass", "itself")
        )
    assert (tuned.log_score >= once.log_score).all()
    if gradient == "best_reply":
        assert mean_gap(model, queries, tuned) < mean_gap(model, queries, once) / 2
    assert all(map(torch.equal, weights, student.parameters()))
    curve = itself_curve(student, torch.tensor(queries), settings)
    assert curve == sorted(curve)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_a_users_transformer_gets_the_same_student(tmp_path, precision):
    known = transformer()
    queries = known.queries(10)
    guide = Guide(known.model, hidden=[16], student_steps=2, method="itself", itself={"steps": 5})
    data = QueryDataModule(known.model, samples=64, held_out_samples=8, predict=queries)
    trainer = lightning.Trainer(max_epochs=1, default_root_dir=tmp_path, precision=precision)
    trainer.fit(guide, data)
    assert_sound(known, queries, trainer.predict(guide, data)[0])
    again = Predictor.load(trainer.checkpoint_callback.best_model_path)
    for predictor in (guide.predictor(), again):
        assert predictor.predict(queries, "beam").log_score == pytest.approx(
            [known.best(query) for query in queries]
        )
    assert guide.hparams.kind == "autoregressive"


def test_a_made_fits_resumes_and_answers_alike_on_two_processes(run, tmp_path):
    model = learn("made", ModuleModel.from_class(Echo).sample(300), hidden=[24], max_epochs=3)
    save_model(model, tmp_path / "made.safetensors")

    def fit_words(name, epochs):
        return [
            *("fit", "--config", "configs/guide.yaml", "--run_dir", tmp_path / name),
            *("--model_file", tmp_path / "made.safetensors", "--trainer.max_epochs", epochs),
            *("--data.samples=100", "--data.batch_size=32", "--data.held_out_samples=8"),
            *("--student.hidden=[16]", "--training.student_steps=3", "--itself.steps=5"),
        ]

    def last(name):
        return "--ckpt_path", tmp_path / name / "checkpoints/last.ckpt"

    run(*fit_words("whole", 2))
    run(*fit_words("broken", 1))
    run("fit", *last("broken"), "--trainer.max_epochs", 2)
    whole, resumed = (stored(tmp_path / name)["state_dict"] for name in ("whole", "broken"))
    assert "student.layers.trust" in whole
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)

    finish(launch(*fit_words("two", 1), "--trainer.devices", 2))
    np.save(tmp_path / "queries.npy", queries_of(model, 1100))
    words = "predict", *last("two"), "--queries", tmp_path / "queries.npy", "--method", "itself"
    run(*words, "--output", tmp_path / "one.csv")
    finish(launch(*words, "--output", tmp_path / "two.csv", "--trainer.devices", 2))
    assert pd.read_csv(tmp_path / "one.csv").equals(pd.read_csv(tmp_path / "two.csv"))

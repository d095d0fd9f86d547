"""`Guide`, `Ssmp` and `QueryDataModule` under plain Trainers, as a researcher uses them."""

import inspect
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from lightning.pytorch import callbacks
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from torch.utils.data import DataLoader, TensorDataset, random_split

import anympe_lightning
from anympe_lightning import Answers, Guide, InputError, Predictor, QueryDataModule, Ssmp
from anympe_lightning.core.answers import concatenate
from anympe_lightning.training.packing import unpack
from tests.students.toy_network import Backwards
from tests.training.runs import KNOWN, write_queries
from tests.truth import ROOT, assert_sound, network_from, random_circuit

MODEL, QUERIES = KNOWN.model, KNOWN.queries(40)
PLAIN = {"feature_rounds": 0, "output_rounds": 0, "itself": {"steps": 5}}
modules = pytest.mark.parametrize("kind", [Guide, Ssmp])


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def small(kind=Guide, model=MODEL, **keywords):
    return kind(model, **{"hidden": [16], "learning_rate": 0.01, **PLAIN, **keywords})


def data(model=MODEL, **keywords):
    sizes = {"samples": 64, "held_out_samples": 16, "batch_size": 16}
    return QueryDataModule(model, **{**sizes, **keywords})


def fitted(module, source=None, ckpt_path=None, **arguments):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(**{"max_epochs": 2, "accelerator": "cpu", **quiet, **arguments})
    trainer.fit(module, source or data(), ckpt_path=ckpt_path)
    return trainer


def weights(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


def test_the_defaults_are_those_of_the_preset():
    preset = yaml.safe_load((ROOT / "configs/guide.yaml").read_text())
    ours = {**Guide(MODEL).config(), **QueryDataModule(MODEL).config()}
    preset["data"]["samples"], preset["student"]["kind"] = 16384, "perceptron"  # on a circuit
    for section in ("data", "student", "training"):
        for key, value in preset[section].items():
            found = ours[section][key]
            assert value.items() <= found.items() if isinstance(value, dict) else found == value


@pytest.mark.parametrize("name", anympe_lightning.__all__)
def test_every_public_name_explains_its_arguments_by_example(name):
    public = getattr(anympe_lightning, name)
    assert ">>>" in public.__doc__
    if name not in ("InputError", "Model", "ModuleModel"):  # which users do not call
        named = [p for p in inspect.signature(public).parameters if p != "keywords"]
        assert [p for p in named if f"{p}:" not in public.__doc__] == []


@modules
def test_fit_test_predict_and_reload_under_a_default_trainer(kind, tmp_path, run):
    queries = write_queries(tmp_path, 40)
    module = small(kind, method="single_pass", seed=3)
    source = data(predict="queries.csv", predict_batch_size=16, seed=4)
    trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", logger=CSVLogger("logs"))
    trainer.fit(module, source)
    assert trainer.test(module, source)[0]["test/answered"] == 1
    logged = yaml.safe_load((tmp_path / "logs/lightning_logs/version_0/hparams.yaml").read_text())
    assert (logged["hidden"], logged["seed"], logged["data/seed"]) == ([16], 3, 4)
    batches = trainer.predict(module, source)
    assert [(type(batch), len(batch)) for batch in batches] == [(Answers, n) for n in (16, 16, 8)]
    assert_sound(KNOWN, queries, answers := concatenate(batches))

    path = trainer.checkpoint_callback.best_model_path
    again = kind.load_from_checkpoint(path)
    assert again.hparams == module.hparams
    assert QueryDataModule.load_from_checkpoint(path).fingerprint == source.fingerprint
    torch.testing.assert_close(again.eval()(queries), module.eval()(queries))
    for predictor in (again.predictor(), Predictor.load(path)):
        assert (predictor.predict(queries, "single_pass").states == answers.states).all()
    assert kind.load_from_checkpoint(path, learning_rate=0.5).learning_rate == 0.5
    run("predict", "--ckpt_path", path, "--queries", "queries.csv", "--output", "a.npy")
    assert (np.load("a.npy") == answers.states).all()
    run("fit", "--ckpt_path", path, "--trainer.max_epochs", 3, "--run_dir", "resumed")
    assert torch.load("resumed/checkpoints/last.ckpt")["epoch"] == 2


@pytest.mark.parametrize(("kind", "name"), [(Guide, "marginal_map"), (Ssmp, "ssmp_on_a_made")])
def test_checkpoints_of_the_first_release_load_and_train_on(kind, name):
    path = ROOT / f"tests/fixtures/version_1/{name}.ckpt"
    module = kind.load_from_checkpoint(path)
    assert (module.hparams.hidden, module.hparams.learning_rate) == ([6, 5], 0.05)
    queries = np.array(list(np.ndindex(3, 3, 3))) - 1
    ours, theirs = (
        p.predict(queries, "itself") for p in (module.predictor(), Predictor.load(path))
    )
    assert (ours.states == theirs.states).all()
    trainer = fitted(module, QueryDataModule.load_from_checkpoint(path), path, max_epochs=3)
    assert trainer.global_step == 12


@pytest.mark.parametrize(
    "arguments",
    [
        {"callbacks": callbacks.EarlyStopping("val/gap")},
        {"callbacks": callbacks.GradientAccumulationScheduler({1: 3})},
        {
            "callbacks": callbacks.StochasticWeightAveraging(0.01, swa_epoch_start=1),
            "max_epochs": 3,
        },
        {"callbacks": callbacks.EMAWeightAveraging(decay=0.9)},
        {"callbacks": callbacks.ModelPruning("l1_unstructured", amount=0.1)},
        {
            "callbacks": callbacks.LearningRateMonitor("step"),
            "logger": True,
            "log_every_n_steps": 1,
        },
        {"callbacks": callbacks.DeviceStatsMonitor(cpu_stats=False), "logger": True},
        {"callbacks": callbacks.RichProgressBar(), "enable_progress_bar": True},
        {"callbacks": callbacks.ModelSummary(-1), "enable_model_summary": True},
        {"callbacks": callbacks.ModelCheckpoint(every_n_train_steps=2, save_last=True)},
        {"gradient_clip_val": 0.5, "precision": "bf16-mixed"},
        {"precision": "64-true"},
        {"overfit_batches": 2},
        {"fast_dev_run": True},
        {"barebones": True, "logger": None},
        {"val_check_interval": 2, "inference_mode": False, "detect_anomaly": True},
        {"reload_dataloaders_every_n_epochs": 1, "profiler": "simple"},
    ],
    ids=lambda given: "-".join(
        type(v).__name__ if k == "callbacks" else k for k, v in given.items()
    ),
)
def test_stock_callbacks_and_trainer_settings(arguments):
    module = small(method="itself")
    before = weights(module)
    trainer = fitted(module, **arguments)
    assert not torch.equal(weights(module).float(), before)
    assert_sound(KNOWN, QUERIES, trainer.predict(module, data(predict=QUERIES))[0])


def test_the_tuner_finds_a_rate_and_a_batch_size():
    module, source = small(student_steps=1), data()
    tuner = Tuner(lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False))
    found = tuner.lr_find(module, source, num_training=30, max_lr=0.1).suggestion()
    assert module.config()["training"]["learning_rate"] == found != 0.01
    assert tuner.scale_batch_size(module, source, max_trials=2) == source.batch_size != 16


def test_it_trains_off_the_main_thread_and_on_loaders_of_ones_own():
    module, queries = small(), torch.tensor(QUERIES)
    ours = DataLoader(TensorDataset(torch.arange(40), queries), 16)
    trainer = ThreadPoolExecutor(1).submit(fitted, module, ours).result()
    best = [KNOWN.best(query) for query in QUERIES]
    np.testing.assert_allclose(module.database.log_score, best)
    (answers,) = trainer.predict(module, DataLoader(TensorDataset(queries), 40))
    np.testing.assert_allclose(answers.log_score, best)


def test_forked_processes_hand_back_their_student_and_labels():
    program = (
        "from tests.training.test_library import *\n"
        "module = small(); before = weights(module)\n"
        "fitted(module, data(samples=33), strategy='ddp_fork', devices=2, enable_checkpointing=False)\n"
        "print(torch.equal(weights(module), before), int(module.database.log_score.isfinite().sum()))"
    )
    from subprocess import check_output

    assert check_output([sys.executable, "-c", program], cwd=ROOT, text=True).endswith("False 33\n")


def test_clipping_bounds_every_step():
    module = small(optimizer=torch.optim.SGD, learning_rate=1.0, student_steps=3)
    before = weights(module)
    assert fitted(module, max_steps=3, gradient_clip_val=1e-3).global_step == 3
    assert (weights(module) - before).norm() == pytest.approx(3e-3, rel=0.02)


def test_accumulating_two_batches_equals_one_of_twice_the_size():
    results = []
    for size, parts in ((32, 1), (16, 2)):
        module = small(Ssmp, dropout=0, optimizer=partial(torch.optim.SGD, momentum=0.5))
        fitted(module, data(batch_size=size), accumulate_grad_batches=parts)
        results.append(weights(module))
    torch.testing.assert_close(*results)


def test_a_weights_only_checkpoint_answers_but_does_not_resume(refused):
    saver, module = callbacks.ModelCheckpoint(save_weights_only=True), small()
    fitted(module, callbacks=saver)
    assert torch.equal(weights(Guide.load_from_checkpoint(saver.best_model_path)), weights(module))
    assert_sound(KNOWN, QUERIES, Predictor.load(saver.best_model_path).predict(QUERIES, "itself"))
    assert "weights only" in refused(
        "fit", "--ckpt_path", saver.best_model_path, "--run_dir", "new"
    )


@pytest.mark.parametrize("changes", [{"seed": 1}, {"samples": 40}, {"sum_out": "x0,x3"}])
def test_labels_never_outlive_their_queries(changes):
    module, source = small(polish="none"), data(**changes)
    fitted(module)
    fitted(module, source, max_epochs=1)
    evidence = source.training_batch(np.arange(source.query_count)).evidence.numpy()
    labels = unpack(module.database.labels, 7).numpy()
    assert ((evidence < 0) | (evidence == labels)).all()
    scores = [KNOWN.log_value(row) for row in np.where(evidence == -2, -2, labels)]
    np.testing.assert_allclose(module.database.log_score, scores)


class TeachesZeros(Guide):
    def teach(self, batch, features):
        return torch.zeros_like(batch.evidence)


def test_a_label_gives_way_only_to_a_better_one():
    module = small()
    fitted(module)
    proved = module.database.log_score.clone()
    module.teach = partial(TeachesZeros.teach, module)
    assert fitted(module).callback_metrics["train/labels_improved"] == 0
    torch.testing.assert_close(module.database.log_score, proved)


def test_impossible_labels_teach_nothing():
    model = network_from([2, 2], [[0, 1]], [np.array([[0.0, 1.0], [1.0, 2.0]])]).model
    module = small(TeachesZeros, model, weight_decay=0)
    before = weights(module)
    trainer = fitted(module, data(model, query_ratio=1))
    assert trainer.callback_metrics["train/labels_possible"] == 0
    assert torch.equal(weights(module), before)


class Reversed(Guide):
    """Learns the worst state of each cell."""

    def __init__(self, model, strength=1.0, note=None, **keywords):
        super().__init__(model, **keywords)
        self.strength = strength

    def loss(self, logits, labels, batch):
        return -self.strength * super().loss(logits, labels, batch)


def test_a_subclass_changes_the_loss_and_keeps_its_own_keywords():
    scores = {}
    for kind, own in ((Guide, {}), (Reversed, {"strength": 2.0, "note": lambda: None})):
        trainer = fitted(small(kind, **own))
        scores[kind] = trainer.callback_metrics["val/log_score"]
    assert scores[Reversed] < scores[Guide] - 1
    path = trainer.checkpoint_callback.best_model_path
    with pytest.raises(InputError, match="cannot hold note"):
        Reversed.load_from_checkpoint(path)
    again = Reversed.load_from_checkpoint(path, note=None, itself={"layers": 1})
    assert (again.strength, again.hparams.hidden, again.options.itself.steps) == (2, [16], 5)


class Narrow(Guide):
    def __init__(self, model, **keywords):
        super().__init__(model, hidden=[3], **keywords)


class Slow(Guide):
    def __init__(self, model, slowness=1):
        super().__init__(model, hidden=[3], learning_rate=0.1 / slowness, seed=5)


@pytest.mark.parametrize(
    ("kind", "own"), [(Narrow, {"learning_rate": 0.05}), (Slow, {"slowness": 2})]
)
def test_a_subclass_that_fixes_settings_reloads_and_resumes(kind, own, run):
    path = fitted(kind(MODEL, **own), gradient_clip_val=3).checkpoint_callback.best_model_path
    assert kind.load_from_checkpoint(path).learning_rate == 0.05
    named = "--training.algorithm", f"{__name__}.{kind.__name__}", "--run_dir", "resumed"
    run("fit", "--ckpt_path", path, *named, "--trainer.max_epochs", 3)
    config = torch.load("resumed/checkpoints/last.ckpt")["anympe"]["config"]
    assert (config["student"]["hidden"], config["trainer"]["gradient_clip_val"]) == ([3], 3)


def test_what_a_checkpoint_cannot_hold_is_asked_for():
    module = Guide(
        MODEL, partial(lambda *sizes, width: Backwards(*sizes, width()), width=lambda: 4)
    )
    path = fitted(module, data(train=MODEL.sample(9))).checkpoint_callback.best_model_path
    with pytest.raises(InputError, match="cannot hold width"):
        Predictor.load(path, network=Backwards)
    with pytest.raises(InputError, match="cannot hold train"):
        QueryDataModule.load_from_checkpoint(path)


def test_stages_run_in_any_order_on_loaders_of_ones_own():
    module, queries = small(), TensorDataset(torch.arange(40), torch.tensor(QUERIES))
    first, second = (DataLoader(part, 8) for part in random_split(queries, [15, 25]))
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", logger=False)
    trainer.validate(module, second)
    trainer.fit(module, first, [first, second])
    assert trainer.callback_metrics["val/answered"] == 1
    assert module.database.log_score.isfinite().sum() == 15
    assert [len(batches) for batches in trainer.predict(module, [first, second])] == [2, 4]


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_nan_stops_the_run_within_a_few_batches(steps):
    module = small(Reversed, strength=float("nan"), student_steps=steps, polish="none")
    with pytest.raises(InputError, match="NaN"):
        fitted(module, data(batch_size=1))
    assert module.global_step <= 17 * steps


def test_a_network_of_ones_own_is_passed_again_to_load():
    module = Guide(MODEL, partial(Backwards, width=6), learning_rate=0.01)
    path = fitted(module).checkpoint_callback.best_model_path
    for load in (Guide.load_from_checkpoint, Predictor.load):
        with pytest.raises(InputError, match="network=Backwards"):
            load(path)
    assert torch.equal(
        weights(Guide.load_from_checkpoint(path, network=Backwards)), weights(module)
    )
    answers = Predictor.load(path, network=Backwards).predict(QUERIES, "itself")
    assert (answers.states == module.predictor().predict(QUERIES, "itself").states).all()


def test_a_checkpoint_cannot_have_lightning_import_a_module(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("def make(*_): pass")
    monkeypatch.syspath_prepend(tmp_path)
    content = torch.load(fitted(small()).checkpoint_callback.best_model_path)
    for key in ("hyper_parameters", "datamodule_hyper_parameters"):
        content[key]["_instantiator"] = "planted.make"
    torch.save(content, "planted.ckpt")
    assert Guide.load_from_checkpoint("planted.ckpt").hparams.hidden == [16]
    assert QueryDataModule.load_from_checkpoint("planted.ckpt").batch_size == 16
    assert "planted" not in sys.modules


def test_frames_arrays_and_files_give_the_same_queries():
    rows = MODEL.sample(20)
    frame = pd.DataFrame(rows, columns=MODEL.variables.names).iloc[:, ::-1]
    frame.to_csv("rows.csv", index=False)
    assert len({data(train=source).fingerprint for source in (rows, frame, "rows.csv")}) == 1


def test_seed_everything_decides_the_weights_and_the_masks():
    seen = []
    for seed in (1, 1, 2):
        lightning.seed_everything(seed)
        seen.append((weights(small()).sum().item(), data().fingerprint))
    assert seen[0] == seen[1]
    assert not set(seen[0]) & set(seen[2])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Guide("model.json"), "expected a model from load_model"),
        (lambda: Guide(MODEL, dropout=2), "dropout: expected a number from 0 to 0.99"),
        (lambda: Guide(MODEL, hidden=8), "hidden: expected a list"),
        (lambda: Guide(MODEL, teacher={"step": 3}), "did you mean teacher.steps"),
        (lambda: Guide(MODEL, learning_rat=3), "did you mean learning_rate"),
        (lambda: Guide(MODEL, torch.nn.Linear(3, 3)), "expected the network to map"),
        (lambda: Guide(MODEL, lambda inputs, _: torch.nn.Linear(inputs, 1)), r"found \[2, 1\]"),
        (lambda: data(query_ratio=2), "query_ratio: expected a number"),
        (lambda: data(predict_batch_size=-1), "predict_batch_size: expected a number"),
        (lambda: data().predict_dataloader(), "predict="),
        (lambda: fitted(small(), precision="bf16-true"), "would round the model's scores"),
        (lambda: fitted(small(), data(random_circuit(1).model)), "another model"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()

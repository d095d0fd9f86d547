"""Under SLURM's variables, with a script in place of `scontrol`."""

import os
import shutil
import signal

import pytest
import torch

from anympe_lightning.config.merging import flag_layers
from anympe_lightning.runs.configure import configure
from anympe_lightning.runs.trainer import build_trainer
from anympe_lightning.training.student_module import StudentModule
from tests.training.runs import fit_words, stored, write_queries
from tests.training.test_predict import predict_words

JOB = {"JOB_ID": 77, "JOB_NAME": "train", "NTASKS": 1, "PROCID": 0, "LOCALID": 0, "NODEID": 0}


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """The file of what `scontrol` was asked."""
    for name, value in JOB.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    (script := tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/requests\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGUSR1, signal.SIGTERM)}
    yield tmp_path / "requests"
    for number, handler in handlers.items():
        signal.signal(number, handler)


def preempt():
    signal.raise_signal(signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)  # as in the next process
    signal.raise_signal(signal.SIGTERM)


def test_a_requeued_job_carries_on_and_no_other_does(run, refused, requests, tmp_path, monkeypatch):
    def note(module, *_):
        epochs.append(module.current_epoch)
        if len(epochs) == 7:
            preempt()

    epochs, words = [], fit_words(tmp_path)
    monkeypatch.setattr(StudentModule, "on_train_batch_start", note)
    with pytest.raises(SystemExit, match="143"):
        run(*words)
    assert requests.read_text() == "requeue 77\n"
    monkeypatch.setenv("SLURM_JOB_ID", "78")
    assert "already holds a run" in refused(*words)
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    run(*words)
    assert (epochs[7:], stored(tmp_path / "run")["global_step"]) == ([1, 1], 16)
    assert "already holds a run" in refused(*words)

    write_queries(tmp_path, 5)
    monkeypatch.setattr(StudentModule, "predict_step", lambda *_: preempt())
    with pytest.raises(SystemExit, match="143"):
        run(*predict_words(tmp_path / "run", tmp_path))
    assert requests.read_text().count("requeue") == 2
    assert [path.name for path in tmp_path.rglob("*.ckpt")] == ["last.ckpt"]
    assert "optimizer_states" in stored(tmp_path / "run")


def test_a_requeue_inside_an_epoch_skips_no_query(run, requests, tmp_path, monkeypatch):
    def note(module, batch, index):
        if len(seen) == 96 and not requests.exists():
            preempt()
        seen.extend(batch.ids.tolist())

    seen, words = [], [*fit_words(tmp_path), "--trainer.max_epochs", 1]
    monkeypatch.setattr(StudentModule, "on_train_batch_start", note)
    with pytest.raises(SystemExit, match="143"):
        run(*words)
    assert "carries on" in run(*words)
    assert sorted(seen) == list(range(128))


def test_a_leftover_requeue_checkpoint_is_never_loaded(run, requests, trained, tmp_path):
    shutil.copytree(trained, tmp_path / "run")
    words = "validate", "--ckpt_path", tmp_path / "run/checkpoints/last.ckpt"
    expected, stale = run(*words), stored(trained)
    for name, weight in stale["state_dict"].items():
        weight *= not name.startswith("student")
    torch.save(stale, tmp_path / "run/hpc_ckpt_1.ckpt")
    assert "val/gap" in expected
    assert run(*words) == expected


def test_devices_without_a_task_get_a_warning(requests):
    merged = configure(flag_layers(["--trainer.devices=2", "--trainer.accelerator=cpu"]), None)[0]
    with pytest.warns(UserWarning, match="only 1 of the 2 devices"):
        build_trainer(merged, [])

import gc
import os
from importlib import import_module
from importlib.util import find_spec

import pytest

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", MPLBACKEND="Agg")
# Test processes share the cores, and torch's idle threads would otherwise spin on them.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
gc.set_threshold(20_000)  # importing and compiling make many objects, and little garbage

if find_spec("hypothesis"):
    import_module("tests.properties")


@pytest.fixture(autouse=True)
def _no_global_seed():
    yield
    os.environ.pop("PL_GLOBAL_SEED", None)  # `seed_everything` leaves it there


@pytest.fixture
def run(capsys):
    """Run a command in this process and return what it printed."""
    from anympe_lightning.cli import main

    def run_command(*words):
        capsys.readouterr()
        main([str(word) for word in words])
        return capsys.readouterr().out

    return run_command


@pytest.fixture
def refused(run, capsys):
    """Run a command that must fail with one message, and return the message."""

    def run_refused(*words):
        with pytest.raises(SystemExit) as caught:
            run(*words)
        assert caught.value.code == 1
        (message,) = [m for m in capsys.readouterr().err.splitlines() if m.startswith("error: ")]
        return message

    return run_refused

"""No command loses a file: its own input, another run's output, or a stranger's."""

import shutil
from pathlib import Path

import pytest

from anympe_lightning import save_model
from anympe_lightning.core.claims import claimed
from tests.training.runs import fit_words
from tests.truth import grid


@pytest.fixture(autouse=True)
def _files(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(grid(2), "m.LG")
    run("sample", "m.LG", "--rows", 40, "--query_ratio", 0.3, "--output", "x.csv")
    Path("link.csv").symlink_to("x.csv")
    shutil.copy("x.csv", "x.json")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "solve m.LG --output m.LG",
        "sample m.LG --rows 1 --source x.csv --output ./link.csv",
        "sample m.LG --rows 1 --source x.csv --output x.csv",
        "sample m.LG --rows 1 --output m.LG",
        "learn clt x.json --output x.json",
        "refine m.LG x.json --output x.json",
        "impute x.csv --model m.LG --output m.LG",
        "predict --ckpt_path m.LG --queries x.csv --output m.LG",
    ],
)
def test_an_output_never_replaces_an_input(refused, command):
    before = contents()
    assert "would replace the input" in refused(*command.split())
    assert contents() == before


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
@pytest.mark.parametrize("command", ["impute x.csv --model m.LG", "solve m.LG x.csv"])
def test_a_table_filled_in_place_keeps_its_permissions(run, mode, command):
    Path("x.csv").chmod(mode)
    run(*command.split(), "--output", "x.csv")
    assert ",," not in Path("x.csv").read_text()
    assert Path("x.csv").stat().st_mode & 0o777 == mode


def test_a_second_run_on_one_output_or_folder_is_refused(run, refused, tmp_path):
    with claimed("a.csv"), claimed("run/checkpoints/last.ckpt"):
        assert "another run is writing" in refused("solve", "m.LG", "--output", "a.csv")
        assert "another run is writing" in refused(*fit_words(tmp_path))
    assert not Path("run/config.yaml").exists()
    assert "wrote 1 answers" in run("solve", "m.LG", "--output", "a.csv")


@pytest.mark.parametrize("name", ["config.yaml", "metrics.csv"])
def test_a_run_does_not_replace_a_file_of_the_users(refused, tmp_path, name):
    Path(name).write_text("seed: 3  # mine\n")
    assert "would replace your" in refused(*fit_words(tmp_path), "--run_dir", ".")


def test_only_our_batches_leave_the_partial_folder(run):
    Path("a.csv.partial").mkdir()
    for name in ("notes.txt", "mine.1.npz"):
        Path("a.csv.partial", name).touch()
    run("solve", "m.LG", "x.csv", "--output", "a.csv")
    assert {path.name for path in Path("a.csv.partial").iterdir()} == {"notes.txt", "mine.1.npz"}

"""The manual's examples and the notebooks, run as they are written."""

import importlib
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from tests.truth import ROOT

GUIDES = ["README.md", "docs/imputing.md", "docs/querying.md", "docs/training.md"]
# Later pages use the files that earlier ones write.
FIRST = ["README.md", "docs/methods.md", "docs/configuration.md"]
PAGES = list(dict.fromkeys([*(ROOT / name for name in FIRST), *sorted(ROOT.glob("docs/*.md"))]))
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder that has what the manual's commands read."""
    monkeypatch.chdir(tmp_path)
    for name in ("examples", "anympe_lightning/assets"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("*.py", "__pycache__"))


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_needs_only_what_ships_and_prints_what_it_shows(page, run, checkout, monkeypatch):
    """Training is cut short and learning may round otherwise, so only `solve` must match in figures."""
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")
    printed, is_exact = "", False
    for language, _, text in BLOCK.findall((ROOT / page).read_text()):
        if language == "sh":
            printed, is_exact = run_script(run, text), "car.bif" in text
        elif language == "python":
            exec(text, {})
        elif language == "text":
            shown = [line for line in text.splitlines() if not line.startswith(("...", "epoch"))]
            assert all(plain(line, is_exact) in plain(printed, is_exact) for line in shown)


def plain(text, with_figures):
    text = re.sub(r"\x1b\[[\d;?]*\w", "", text)
    return " ".join((text if with_figures else re.sub(r"\d[\d.]*", "0", text)).split())


def run_script(run, script):
    printed = ""
    for program, *words in (shlex.split(line, comments=True) for line in lines(script)):
        if program in ("anympe", "lightning"):
            printed += run(*words, *brief(words))
        elif program == "cp":
            shutil.copy(*words)
    return printed


def test_every_other_example_runs(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    rows = np.cumsum(np.random.default_rng(0).random((200, 12)) < 0.3, axis=1) % 2
    header = ",".join(f"x{index}" for index in range(12))
    np.savetxt("rows.csv", rows, "%d", ",", header=header, comments="")
    run("learn", "mcn", "rows.csv", "--output", "model.json")
    run("sample", "model.json", "--rows", 5, "--query_ratio", 0.5, "--output", "queries.csv")
    for page in (page for page in PAGES if str(page.relative_to(ROOT)) not in GUIDES):
        for language, file, text in BLOCK.findall(page.read_text()):
            if file:
                Path(file).write_text(text)
                importlib.invalidate_caches()
            elif language == "python":
                exec(text, {})
            elif language == "sh":
                run_script(run, text)
    for output in (
        "answers.csv",
        "repaired.json",
        "runs/own/metrics.csv",
        "runs/focal/metrics.csv",
        "runs/smoke/report.html",
    ):
        assert Path(output).stat().st_size


def lines(script):
    return script.replace("\\\n", "").splitlines()


def brief(words):
    return ["--data.samples", 64, "--data.held_out_samples", 16] if words[0] == "fit" else []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_configs_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    for name in re.findall(r"\b(?:configs|callbacks)/[a-z0-9_/]+\.yaml", text):
        assert (ROOT / name).exists()


notebooks = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def has_picture(notebook):
    return any("image/png" in output.get("data", ()) for output in outputs(notebook))


@notebooks
def test_notebooks_are_stored_small_and_quiet_with_a_picture(path):
    notebook = nbformat.read(path, as_version=4)
    assert has_picture(notebook)
    assert path.stat().st_size < 100_000
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not {"stream", "error"} & {output.output_type for output in outputs(notebook)}


@notebooks
def test_notebooks_run_and_draw_and_leave_no_files(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)  # or the kernel would not draw inline
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    assert has_picture(notebook)
    assert list(tmp_path.iterdir()) == []

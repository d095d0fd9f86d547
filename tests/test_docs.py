"""The manual's examples and the notebooks, run as they are written."""

import importlib
import os
import re
import shlex
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from tests.truth import ROOT

# Later pages use the files that earlier ones write.
FIRST = ["README.md", "docs/methods.md", "docs/configuration.md"]
PAGES = list(dict.fromkeys([*(ROOT / name for name in FIRST), *sorted(ROOT.glob("docs/*.md"))]))
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_every_example_runs(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    rows = np.cumsum(np.random.default_rng(0).random((200, 12)) < 0.3, axis=1) % 2
    header = ",".join(f"x{index}" for index in range(12))
    np.savetxt("rows.csv", rows, "%d", ",", header=header, comments="")
    run("learn", "mcn", "rows.csv", "--output", "model.json")
    run("sample", "model.json", "--rows", 5, "--query_ratio", 0.5, "--output", "queries.csv")
    run("sample", "model.json", "--rows", 60, "--query_ratio", 0.2, "--output", "holes.csv")
    for page in PAGES:
        for language, file, text in BLOCK.findall(page.read_text()):
            if file:
                Path(file).write_text(text)
                importlib.invalidate_caches()
            elif language == "python":
                exec(text, {})
            elif language == "sh":
                for program, *words in (shlex.split(x, comments=True) for x in lines(text)):
                    if program in ("anympe", "lightning"):
                        run(*words, *brief(words))
    for output in (
        "answers.csv",
        "filled.check.png",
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

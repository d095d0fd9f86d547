"""What a solve compiles decides how long a first run takes."""

import json
import linecache
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from anympe_lightning import Predictor
from anympe_lightning.runtime.parallel import limit_threads
from tests.truth import ROOT, grid, random_circuit

# A process of its own, since other tests call the kernels with other types.
SIGNATURE_COUNTS = """
import gc, json
from numba.core.registry import CPUDispatcher
from anympe_lightning import Predictor
from tests.truth import grid

def report():
    kernels = [k for k in gc.get_objects() if issubclass(type(k), CPUDispatcher)]
    ours = [k for k in kernels if k.targetoptions.get("nogil") and k.signatures]
    print(json.dumps({f"{k.__module__}.{k.__name__}": len(k.signatures) for k in ours}))

predictor, queries = Predictor(grid(10)), [[-1] * 100]
predictor.predict(queries, "auto")
report()
predictor.predict(queries, "auto", memory_budget_mb=0.004)
predictor.predict(queries, "aobb")
report()
"""


def test_an_exact_answer_compiles_no_search_and_no_network_kernel_is_compiled_twice():
    printed = subprocess.check_output(
        [sys.executable, "-c", SIGNATURE_COUNTS], cwd=Path(__file__).parents[2], text=True
    )
    exact, searched = map(json.loads, printed.splitlines())
    only_for_search = {name.rsplit(".", 1)[1] for name in searched.keys() - exact.keys()}
    assert {"run_plan", "run_chain", "search"} <= only_for_search
    # Kernels in `runtime` are generic: `with_room` grows arrays of any type.
    assert not [name for name, count in searched.items() if count > 1 and ".runtime." not in name]


@pytest.mark.parametrize(
    ("model", "method"),
    [
        *[(grid(10), method) for method in ("auto", "aobb", "hill_climb")],
        *[(random_circuit(0).model, method) for method in ("auto", "exact", "max", "hill_climb")],
    ],
)
def test_python_calls_no_inner_function_which_would_run_uncompiled(model, method):
    def solve():
        queries = np.full((1, len(model.variables)), -1)
        Predictor(model).predict(queries, method, memory_budget_mb=0.004)

    called = set()
    solve()  # so that compiling is not profiled
    threading.setprofile(lambda frame, event, argument: called.add(frame.f_code))
    try:
        with limit_threads(1):
            solve()
    finally:
        threading.setprofile(None)
    assert "judge" in {code.co_name for code in called}  # the solver's thread was seen
    first_lines = {
        code: linecache.getline(code.co_filename, code.co_firstlineno) for code in called
    }
    inner = {code.co_name for code, line in first_lines.items() if line == "@inner\n"}
    assert inner <= {"log_zero"}  # one product, once for each circuit


def test_only_a_run_that_compiles_says_so(tmp_path):
    program = "from anympe_lightning.runtime.compiled import new_stream; new_stream(0, 0)"
    command, fresh = (
        [sys.executable, "-c", program],
        {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)},
    )
    first, second = (subprocess.run(command, env=fresh, capture_output=True).stderr for _ in "12")
    assert (first.count(b"compiling"), second) == (1, b"")


def test_a_kernel_follows_an_edit_to_what_it_imports_and_runs_with_no_cache(tmp_path):
    package = tmp_path / "anympe_lightning"
    shutil.copytree(
        ROOT / "anympe_lightning/runtime", package / "runtime", ignore=lambda *_: ["__pycache__"]
    )
    (package / "__init__.py").touch()
    (package / "double.py").write_text(
        "from anympe_lightning.runtime.compiled import kernel\n"
        "from anympe_lightning.number import NUMBER\n"
        "@kernel\ndef double() -> int:\n    return 2 * NUMBER\n"
    )

    def double(number, **places):
        (package / "number.py").write_text(f"NUMBER = {number}")
        program = "from anympe_lightning.double import double; print(double())"
        environment = {**os.environ, "NUMBA_CACHE_DIR": "", **places}
        command = [sys.executable, "-B", "-c", program]
        ended = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return int(ended.stdout), ended.stderr

    assert [double(1)[0], double(2)[0], double(2)] == [2, 4, (4, "")]
    for folder in (package, package / "runtime"):  # a file in its way stops even root
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
    nowhere = str(package / "__pycache__")
    found, notice = double(3, HOME=nowhere, XDG_CACHE_HOME=nowhere)
    assert found == 6
    assert "set NUMBA_CACHE_DIR" in notice

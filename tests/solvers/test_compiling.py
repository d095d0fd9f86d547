"""What a solve compiles decides how long a first run takes."""

import json
import linecache
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from anympe_lightning import Predictor
from anympe_lightning.runtime.parallel import limit_threads
from tests.truth import grid, random_circuit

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
    assert "run_method" in {code.co_name for code in called}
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

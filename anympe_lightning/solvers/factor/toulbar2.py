"""The outside peer, toulbar2. It keeps global state, so each core gets a process of its own.

It is handed the conditioned problem as integer costs, which avoids its UAI reader's faults. It runs
with its defaults: VAC, variable elimination and tree decomposition made it no faster on our sets.
"""

import atexit
import importlib.util
import json
import math
import os
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.models.factor.buckets import FIRST_SLOT, LAST_SLOT, Plan, cell_of, make_plan
from anympe_lightning.models.factor.kernels import Tables, row_score
from anympe_lightning.models.factor.tables import table_ranges
from anympe_lightning.runtime.compiled import Array, as_int, kernel
from anympe_lightning.runtime.parallel import run_each, stop_if_interrupted, thread_count
from anympe_lightning.solvers.factor.dual import peaks
from anympe_lightning.solvers.options import Options, require, require_no_sums, scored

COST_PER_NAT, MOST_COST = 1e9, 1e17  # its sums of costs must stay inside 64 bits
BACKTRACKS = 200_000  # without a time limit

_idle_workers: dict[int, list[subprocess.Popen[str]]] = {}  # by process, since a fork copies this


def toulbar2(model: Model, evidence: Array, options: Options) -> Answers:
    network = require(model.factors, "toulbar2", "Bayesian or Markov network", model)
    require_no_sums(evidence, "toulbar2")
    if importlib.util.find_spec("pytoulbar2") is None:
        raise InputError("the method toulbar2 needs `pip install pytoulbar2`, the `toulbar2` extra")
    t, rows = _raised(network.tables), np.where(evidence == UNKNOWN, 0, evidence).astype(np.int16)
    forbidden = int((table_ranges(t)[1].sum() + 1) * COST_PER_NAT)
    request = {"seed": options.seed % 2**31, "backtracks": BACKTRACKS, "seconds": 0}
    if options.time_limit:  # its timer counts whole seconds
        seconds = math.ceil(options.time_limit * min(thread_count(), len(rows)))
        request.update(backtracks=2**62, seconds=min(seconds, 2**31 - 1))

    def solve(index: int) -> bool:
        free = np.flatnonzero((evidence[index] == UNKNOWN) & (t.sizes > 1))
        if len(free) == 0:
            return True
        plan = make_plan(t, rows[index], free, 0.0)
        header = f"query {len(free)} {t.sizes[free].max()} {plan.table_count} {forbidden}\n"
        numbers = np.r_[t.sizes[free], _cost_functions(t, plan, forbidden)]
        reply = _reply({**request, "problem": header + " ".join(map(str, numbers.tolist())) + "\n"})
        rows[index, free] = reply["states"] or 0
        is_true = row_score(t, rows[index]) == row_score(network.tables, rows[index])
        return reply["finished"] and is_true

    return scored(model, evidence, rows, proved=np.array(run_each(solve, range(len(rows)))))


def _raised(t: Tables) -> Tables:
    """With the entries raised whose costs would not fit. An optimum that has none is a true one."""
    floors = peaks(t).repeat(np.diff(t.table_start)) - MOST_COST / COST_PER_NAT / len(t.table_start)
    return t._replace(values=np.where(t.values > -np.inf, np.maximum(t.values, floors), -np.inf))


def _reply(request: dict[str, Any]) -> dict[str, Any]:
    with _worker() as worker:
        assert worker.stdin
        assert worker.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=worker.stdin, flush=True)
        while not select.select([worker.stdout], [], [], 0.1)[0]:
            stop_if_interrupted()
        if not (line := worker.stdout.readline()):
            raise InputError("toulbar2 stopped unexpectedly, perhaps for lack of memory")
        return json.loads(line)


@contextmanager
def _worker() -> Iterator[subprocess.Popen[str]]:
    idle = _idle_workers.setdefault(os.getpid(), [])
    try:
        worker = idle.pop()
    except IndexError:
        script = str(Path(__file__).with_name("toulbar2_worker.py"))
        command = [sys.executable, "-P", script, "guard", str(os.getpid())]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        worker = subprocess.Popen(command, **pipes, text=True, start_new_session=True)
    try:
        yield worker
    except BaseException:
        _end(worker)
        raise
    idle.append(worker)


def _end(worker: subprocess.Popen[str]) -> None:
    with suppress(BrokenPipeError), worker:
        worker.terminate()


@atexit.register
def _end_idle_workers() -> None:
    for worker in _idle_workers.pop(os.getpid(), []):
        _end(worker)


@kernel
def _cost_functions(t: Tables, plan: Plan, forbidden: int) -> Array:
    """Each conditioned table in the WCSP format: scope, default cost, and every tuple's cost."""
    numbers, row = [as_int(0)][:0], np.zeros(len(t.sizes), np.int16)
    for function in range(plan.table_count):
        places = plan.slot_place[
            plan.functions[function, FIRST_SLOT] : plan.functions[function, LAST_SLOT]
        ]
        size, highest = 1, -np.inf
        numbers.append(len(places))
        for place in places:
            numbers.append(place)
            size *= t.sizes[plan.order[place]]
        numbers.append(0)
        numbers.append(size)
        for writing in (False, True):
            for cell in range(size):
                rest = cell
                for place in places:
                    variable = plan.order[place]
                    rest, row[variable] = divmod(rest, t.sizes[variable])
                    if writing:
                        numbers.append(row[variable])
                value = t.values[cell_of(plan, function, row)]
                highest = max(highest, value)
                if writing:
                    cost = (highest - value) * COST_PER_NAT + 0.5 if value > -np.inf else forbidden
                    numbers.append(as_int(cost))
    return np.array(numbers)

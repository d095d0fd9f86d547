"""Run a method by its name."""

from collections.abc import Callable
from functools import partial

import numpy as np

from anympe_lightning.core.answers import Answers, judge
from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import stoppable
from anympe_lightning.solvers import find_solver
from anympe_lightning.solvers.options import Options

TAKE_A_START = ("auto", "hill_climb", "aobb")
NEURAL = {"single_pass", "itself", "itself_per_query"}


def run_method(method: str, model: Model, evidence: Array, options: Options) -> Answers:
    solver = find_solver(method)
    if options.start is not None and method not in TAKE_A_START:
        raise InputError(f"only {', '.join(TAKE_A_START)} take a start, and {method} does not")
    if len(evidence) == 0:
        return judge(evidence, evidence, np.empty(0), np.empty(0))
    work = partial(solver, model, np.ascontiguousarray(evidence, np.int16), options)
    return run_stoppably(work, method, model, options)


def run_stoppably(
    work: Callable[[], Answers], method: str, model: Model, options: Options
) -> Answers:
    """Work for a GPU stays on the caller's thread, which has chosen the device and the stream."""
    start = options.start if isinstance(options.start, str) else method
    needs_student = {method, start} & NEURAL or not (model.circuit or model.factors)
    on_gpu = needs_student and options.student and options.student.device.type != "cpu"
    return work() if on_gpu else stoppable(work)

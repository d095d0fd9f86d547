"""Run a method by its name."""

import numpy as np

from anympe_lightning.core.answers import Answers, judge
from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers import find_solver
from anympe_lightning.solvers.options import Options

TAKE_A_START = ("auto", "hill_climb", "aobb")


def run_method(method: str, model: Model, evidence: Array, options: Options) -> Answers:
    solver = find_solver(method)
    if options.start is not None and method not in TAKE_A_START:
        raise InputError(f"only {', '.join(TAKE_A_START)} take a start, and {method} does not")
    if len(evidence) == 0:
        return judge(evidence, evidence, np.empty(0), np.empty(0))
    return solver(model, np.ascontiguousarray(evidence, np.int16), options)

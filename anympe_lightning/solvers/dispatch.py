"""Run a method by its name."""

from importlib import import_module

import numpy as np

from anympe_lightning.answers import Answers, judge
from anympe_lightning.compiled import Array
from anympe_lightning.errors import InputError, listing
from anympe_lightning.models.base import Model
from anympe_lightning.solvers import METHODS
from anympe_lightning.solvers.options import Options, Solver


def find_solver(method: str) -> Solver:
    if method not in METHODS:
        raise InputError(f"expected a method among {listing(METHODS, 20)}, found {method!r}")
    return getattr(import_module(f"anympe_lightning.solvers.{METHODS[method]}"), method)


def run_method(method: str, model: Model, evidence: Array, options: Options) -> Answers:
    solver = find_solver(method)
    if len(evidence) == 0:
        return judge(evidence, evidence, np.empty(0), np.empty(0))
    return solver(model, evidence, options)

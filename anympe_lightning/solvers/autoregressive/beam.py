"""The method `beam`: one search, led by any autoregressive student, and then polished."""

import numpy as np
import torch

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.autoregressive.beam import Beam
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_each
from anympe_lightning.solvers.neural import one_torch_thread
from anympe_lightning.solvers.options import Options, require, require_no_sums, scored
from anympe_lightning.solvers.polish import polish
from anympe_lightning.students.autoregressive import AutoregressiveStudent

POLISHED_TOGETHER = 64


def beam(model: Model, evidence: Array, options: Options) -> Answers:
    form = require(model.autoregressive, "beam", "MADE, or a module with conditionals", model)
    require_no_sums(evidence, "beam")
    if options.beam_width > (widest := form.widest(options.memory_budget)):
        raise InputError(f"a beam wider than {widest} needs more memory; raise --memory_budget_mb")
    with one_torch_thread():
        search = prepare_beam(model, evidence, options)
        rows = polished_beam(model, evidence, search, options.beam_width, options.beam_polish)
        return scored(model, evidence, rows)


def prepare_beam(model: Model, evidence: Array, options: Options) -> Beam:
    """On the student's device, whatever its kind."""
    student = options.student
    if isinstance(student, AutoregressiveStudent):
        return student.beam(evidence)
    assert model.autoregressive
    return model.autoregressive.beam(evidence, student.device if student else torch.device("cpu"))


def polished_beam(model: Model, evidence: Array, search: Beam, width: int, rounds: int) -> Array:
    """Complete rows. One that the beam found no possible answer for is filled with first states."""
    rows = search(np.arange(len(evidence)), width, np.full(len(evidence), -np.inf)).rows
    rows[rows == UNKNOWN] = 0
    if rounds == 0:
        return rows
    scorer, size = model.scorer, POLISHED_TOGETHER

    def climb(start: int) -> Array:
        part = slice(start, start + size)
        return polish(scorer, model.variables, evidence[part], rows[part], rounds)[0]

    return np.concatenate(run_each(climb, range(0, len(rows), size)))

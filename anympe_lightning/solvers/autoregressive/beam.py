"""The method `beam`: one search, led by any autoregressive student, and then polished."""

from typing import NamedTuple

import numpy as np
import torch

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_each
from anympe_lightning.solvers.neural import one_torch_thread
from anympe_lightning.solvers.options import Options, require, require_no_sums, scored
from anympe_lightning.solvers.polish import polish
from anympe_lightning.students.autoregressive import AutoregressiveStudent

SLACK = 2.0  # nats; a beam's answer this far below the best may still be polished past it


def beam(model: Model, evidence: Array, options: Options) -> Answers:
    require_no_sums(evidence, "beam")
    return scored(model, evidence, beam_rows(model, evidence, options))


def beam_rows(model: Model, evidence: Array, options: Options) -> Array:
    """Complete rows. One with no possible answer in its beam is filled with first states."""
    width = options.beam_width

    def answer(places: Array) -> Array:
        rows, scores = evidence[places].clip(0), np.full(len(places), -np.inf)
        return beams.improve(places, width, rows, scores).rows

    with one_torch_thread():
        beams = Beams(model, evidence, options)
        if width > beams.widest:
            raise InputError(
                f"a beam wider than {beams.widest} needs more memory; raise --memory_budget_mb"
            )
        return np.concatenate(run_each(answer, beams.groups(np.arange(len(evidence)), width)))


class Improved(NamedTuple):
    rows: Array
    scores: Array
    settled: Array  # a prefix's score only falls, and none that was dropped had a better one


class Beams:
    """Polished beams of any width on some queries, which are known by their places in `evidence`.

    They run on the student's device, whatever its kind.
    """

    def __init__(self, model: Model, evidence: Array, options: Options) -> None:
        self.form = require(model.autoregressive, "beam", "MADE or a module's conditionals", model)
        self.scorer, self.evidence, self.rounds = model.scorer, evidence, options.beam_polish
        self.device = options.student.device if options.student else torch.device("cpu")
        self.widest = self.form.widest(options.memory_budget)
        self.is_led = isinstance(options.student, AutoregressiveStudent)
        if isinstance(options.student, AutoregressiveStudent):
            self._search = options.student.beam(evidence)
        else:
            self._search = self.form.beam(evidence, self.device)

    def groups(self, places: Array, width: int) -> list[Array]:
        """The places, in groups that are worth searching at once and fit in memory."""
        size = max(1, min(self.form.queries_at_once(width, self.device), self.widest // width))
        return [places[start : start + size] for start in range(0, len(places), size)]

    def improve(self, places: Array, width: int, rows: Array, scores: Array) -> Improved:
        """The better of each query's present row and the beam's."""
        found, rows, scores = (
            self._search(places, width, scores - SLACK),
            rows.copy(),
            scores.copy(),
        )
        new = (found.scores > -np.inf) & ((found.rows != rows).any(1) | (scores == -np.inf))
        if self.rounds and new.any():
            found.rows[new], found.scores[new] = self.polish(places[new], found.rows[new])
        better = new & (found.scores > scores)
        rows[better], scores[better] = found.rows[better], found.scores[better]
        return Improved(rows, scores, found.lost <= scores)

    def polish(self, places: Array, rows: Array) -> tuple[Array, Array]:
        return polish(self.scorer, self.form.variables, self.evidence[places], rows, self.rounds)

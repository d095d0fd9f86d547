"""A model with what it takes to fill tables well: calibration, and helpers for what trees miss."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from anympe_lightning.core.columns import Cells
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.filled import Filled
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.core.variables import Variables
from anympe_lightning.imputation.calibration import KNOTS, best_temperatures, reliability
from anympe_lightning.imputation.neighbours import Neighbours, some_rows
from anympe_lightning.imputation.numbers import NumberGuesser
from anympe_lightning.learning.hidden_trees import Learner, posteriors
from anympe_lightning.models.base import Model
from anympe_lightning.models.hidden_trees.model import HiddenTrees
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import one_blas_thread
from anympe_lightning.runtime.progress import Progress

FILLS = ("cell", "joint")
TREES, STEPS = 16, 10  # many trees, each learned briefly, guess cells best
CHUNK_ENTRIES, TINY = 2**21, 1e-30


@dataclass(frozen=True)
class Filler:
    model: Model
    temperatures: Array  # [variables] by which the votes are divided
    curve: Array  # [KNOTS] the confidence to report for a label of each probability
    guesser: NumberGuesser
    neighbours: Neighbours | None = None

    @classmethod
    def learn(
        cls, cells: Cells, variables: Variables, seed: int, show_progress: bool = False
    ) -> Self:
        used = (cells.states >= 0).any(1)
        rows, numbers = cells.states[used], cells.numbers[used]
        if len(rows) == 0:
            raise InputError("expected rows, found none")
        learner = Learner(rows, variables, seed)
        draft, checked = learner.draft(TREES, STEPS, None, show_progress), learner.checked
        votes = draft.votes(learner.shown[checked])
        with one_blas_thread():
            chances = posteriors(votes, variables)
            neighbours = Neighbours.tuned(variables, learner.shown, checked, rows[checked], chances)
            if neighbours:
                votes = np.log(neighbours.blend(learner.shown[checked], chances) + TINY)
                neighbours = replace(neighbours, rows=some_rows(rows, variables))
        temperatures = best_temperatures(votes, rows[checked], learner.held_out, variables)
        chances = posteriors(votes, variables, temperatures[variables.owners])
        curve = reliability(chances, rows[checked], learner.held_out, variables)
        truth = np.where(learner.held_out[:, list(variables.binned)], numbers[checked], np.nan)
        shown = np.where(np.isnan(truth), numbers[checked], np.nan)
        with one_blas_thread():
            guesser = NumberGuesser.untuned(variables).fitted(shown).tuned(chances, shown, truth)
            guesser = guesser.fitted(np.random.default_rng(seed).permutation(numbers))
        return cls(learner.finished(draft), temperatures, curve, guesser, neighbours)

    def fill(
        self,
        cells: Cells,
        how: str | None = None,
        confidence: bool = False,
        seed: int = 0,
        show_progress: bool = False,
    ) -> Filled:
        """By default each cell gets its own best guess, if the model can give one."""
        variables, has_posteriors = self.model.variables, self._has_posteriors()
        how = checked_fill(how) or ("cell" if has_posteriors else "joint")
        if not has_posteriors and (confidence or how == "cell"):
            raise InputError(
                f"a cell's own probabilities need a circuit, and this model is a {self.model.kind}; "
                "fill by `joint`, without confidence"
            )
        filled = Filled(
            variables, cells.states == UNKNOWN, cells.states.copy(), cells.numbers.copy()
        )
        if confidence:
            filled.confidence = np.zeros(cells.states.shape, np.float32)
            filled.intervals = np.zeros((2, *cells.numbers.shape))
        waiting = np.flatnonzero(filled.holes.any(1))
        size = max(1, CHUNK_ENTRIES // variables.total_states // (1 if how == "cell" else 8))
        with one_blas_thread(), Progress("rows filled", len(waiting), show_progress) as progress:
            for start in range(0, len(waiting), size):
                self._fill_rows(filled, waiting[start : start + size], how, seed)
                progress.update(min(start + size, len(waiting)))
        filled.holes &= filled.states >= 0
        return filled

    def _fill_rows(self, filled: Filled, rows: Array, how: str, seed: int) -> None:
        variables, evidence = self.model.variables, filled.states[rows]
        binned, firsts = variables.binned, variables.offsets[:-1]
        if how == "cell" or filled.confidence is not None:
            chances = self._chances(evidence)
            guesses = self.guesser.guess(np.nan_to_num(chances), filled.numbers[rows])
        if how == "cell":
            states = np.transpose([part.argmax(1) for part in np.split(chances, firsts[1:], 1)])
            states[np.isnan(chances[:, 0])] = UNKNOWN
            filled.numbers[rows] = guesses.best
        else:
            states = self._most_probable(evidence, seed)
            for column, (variable, bins) in enumerate(binned.items()):
                filled.numbers[rows, column] = bins.medians[states[:, variable].clip(0)]
        filled.states[rows] = states
        if filled.confidence is not None and filled.intervals is not None:
            chosen = np.take_along_axis(chances, firsts + states.clip(0), 1)
            filled.confidence[rows] = np.interp(chosen, KNOTS, self.curve)
            filled.intervals[0, rows] = np.minimum(guesses.low, filled.numbers[rows])
            filled.intervals[1, rows] = np.maximum(guesses.high, filled.numbers[rows])

    def _has_posteriors(self) -> bool:
        return isinstance(self.model, HiddenTrees) or self.model.circuit is not None

    def _chances(self, evidence: Array) -> Array:
        """[rows, total states]; NaN for a row that the model holds impossible."""
        model, variables = self.model, self.model.variables
        if isinstance(model, HiddenTrees):
            votes = model.votes(evidence)
            if self.neighbours:
                votes = np.log(self.neighbours.blend(evidence, posteriors(votes, variables)) + TINY)
            return posteriors(votes, variables, self.temperatures[variables.owners])
        assert model.circuit is not None
        possible = model.log_score(evidence) > -np.inf
        return np.where(possible[:, None], model.circuit.marginals(evidence), np.nan)

    def _most_probable(self, evidence: Array, seed: int) -> Array:
        from anympe_lightning.solvers.dispatch import run_method  # only this fill needs the solvers
        from anympe_lightning.solvers.options import Options

        if not self._has_posteriors():  # nor can it sum a cell out
            evidence = np.maximum(evidence, UNKNOWN)
        return run_method("auto", self.model, evidence, Options(seed)).states


def checked_fill(how: str | None) -> str | None:
    if how is not None and str(how).lower() not in FILLS:
        raise InputError(f"fill: expected one of {listing(FILLS)}, found {how!r}")
    return how and how.lower()

"""Answer arrays and data frames from Python."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy.typing as npt
import pandas as pd

from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings
from anympe_lightning.core.files import PathLike
from anympe_lightning.core.frames import answers_frame, frame_queries
from anympe_lightning.core.queries import as_rows, mark_summed
from anympe_lightning.formats.tables.summed import Names, summed_columns
from anympe_lightning.models.base import Model
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options

if TYPE_CHECKING:
    from anympe_lightning.students.student import Student


class Predictor:
    """A model, and the student trained for it if it came from a checkpoint."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._student: Student | None = None
        self._itself, self._per_query = ItselfSettings(), PerQuerySettings()
        self._marginal_map: tuple[Names, Names] = None, None

    @classmethod
    def load(cls, ckpt_path: PathLike, device: str = "cpu") -> Self:
        from anympe_lightning.students.checkpoint import read_checkpoint

        checkpoint = read_checkpoint(ckpt_path)
        predictor = cls(checkpoint.model)
        predictor._student = checkpoint.student.to(device)
        predictor._itself = ItselfSettings(**checkpoint.config["itself"])
        predictor._per_query = PerQuerySettings(**checkpoint.config["itself_per_query"])
        predictor._marginal_map = checkpoint.config["sum_out"], checkpoint.config["map_variables"]
        return predictor

    def predict(
        self,
        queries: "pd.DataFrame | npt.ArrayLike",
        method: str = "auto",
        *,
        seed: int = 0,
        time_limit: float | None = None,
        start: str | None = None,
        memory_budget_mb: float = Options.memory_budget_mb,
        enumeration_limit: int = Options.enumeration_limit,
        sum_out: Names = None,
        map_variables: Names = None,
        id_columns: Sequence[str] = (),
    ) -> Any:
        """Complete each row. A frame of labels gives a frame; an array of states gives `Answers`.

        The keywords are the flags of `anympe predict`.
        """
        variables = self.model.variables
        options = Options(
            seed,
            time_limit,
            start,
            memory_budget_mb,
            enumeration_limit,
            self._student,
            self._itself,
            self._per_query,
        )
        if isinstance(queries, pd.DataFrame):
            evidence, carried = frame_queries(queries, variables, id_columns)
        else:
            evidence, carried = as_rows(queries, variables), {}
        if sum_out is None and map_variables is None:
            sum_out, map_variables = self._marginal_map
        evidence = mark_summed(evidence, summed_columns(variables, sum_out, map_variables))
        answers = run_method(method, self.model, evidence, options)
        if isinstance(queries, pd.DataFrame):
            return answers_frame(answers, variables, carried).set_axis(queries.index)
        return answers

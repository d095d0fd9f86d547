"""Answer arrays and data frames from Python."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, overload

import pandas as pd

from anympe_lightning.answers import Answers
from anympe_lightning.compiled import Array
from anympe_lightning.formats.files import PathLike
from anympe_lightning.formats.frames import answers_frame, frame_queries
from anympe_lightning.models.base import Model
from anympe_lightning.queries import as_rows
from anympe_lightning.settings import ItselfSettings, PerQuerySettings
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options

if TYPE_CHECKING:
    from anympe_lightning.networks.student import Student


class Predictor:
    """A model, and the student trained for it if it came from a checkpoint."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._student: Student | None = None
        self._itself, self._per_query = ItselfSettings(), PerQuerySettings()

    @classmethod
    def load(cls, ckpt_path: PathLike, device: str = "cpu") -> Self:
        from anympe_lightning.networks.checkpoint import read_checkpoint

        checkpoint = read_checkpoint(ckpt_path)
        predictor = cls(checkpoint.model)
        predictor._student = checkpoint.student.to(device)
        predictor._itself = ItselfSettings(**checkpoint.config["itself"])
        predictor._per_query = PerQuerySettings(**checkpoint.config["itself_per_query"])
        return predictor

    @overload
    def predict(self, queries: pd.DataFrame, method: str = ..., **options: Any) -> pd.DataFrame: ...

    @overload
    def predict(self, queries: Array | list[Any], method: str = ..., **options: Any) -> Answers: ...

    def predict(
        self,
        queries: Any,
        method: str = "auto",
        *,
        id_columns: Sequence[str] = (),
        **options: Any,
    ) -> Answers | pd.DataFrame:
        """Complete each row. A frame of labels gives a frame; an array of states gives `Answers`.

        Options: `seed`, and `time_limit` in seconds a query.
        """
        variables = self.model.variables
        chosen = Options(
            student=self._student, itself=self._itself, per_query=self._per_query, **options
        )
        if not isinstance(queries, pd.DataFrame):
            return run_method(method, self.model, as_rows(queries, variables), chosen)
        evidence, carried = frame_queries(queries, variables, id_columns)
        answers = run_method(method, self.model, evidence, chosen)
        return answers_frame(answers, variables, carried).set_axis(queries.index)

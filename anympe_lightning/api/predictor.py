"""Answer arrays and data frames from Python."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy.typing as npt
import pandas as pd

from anympe_lightning.config.fields import keywords_of
from anympe_lightning.config.settings import ItselfSettings, PerQuerySettings
from anympe_lightning.core.files import PathLike
from anympe_lightning.core.frames import answers_frame, frame_queries, marginals_frame
from anympe_lightning.core.partial import checked_weights
from anympe_lightning.core.queries import Queries, as_rows, mark_summed
from anympe_lightning.formats.tables.summed import Names, summed_columns
from anympe_lightning.models.base import Model
from anympe_lightning.solvers.asking import ask, marginals
from anympe_lightning.solvers.options import Options
from anympe_lightning.solvers.settings import SolverSettings

if TYPE_CHECKING:
    from anympe_lightning.students.student import Network, Student


class Predictor:
    """Completes rows under a model, with the student trained for it if there is one.

    Args:
        model: from `load_model` or `learn`. For a trained student, use `Predictor.load`.

    Example:
        >>> from anympe_lightning import learn
        >>> days = pd.DataFrame({"rain": ["yes", "no"] * 20, "road": ["wet", "dry"] * 20})
        >>> answers = Predictor(learn("clt", days)).predict(pd.DataFrame({"road": ["wet"]}))
        >>> answers.loc[0, ["rain", "road", "status"]].tolist()
        ['yes', 'wet', 'optimal']
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._student: Student | None = None
        self._itself, self._per_query = ItselfSettings(), PerQuerySettings()
        self._marginal_map: tuple[Names, Names] = None, None

    @classmethod
    def load(
        cls, ckpt_path: PathLike, device: str = "cpu", *, network: "Network | None" = None
    ) -> Self:
        """The model and the student of a checkpoint.

        Args:
            ckpt_path: a checkpoint from `anympe fit`, or from any `Trainer`.
            device: where the student runs.
            network: the class of the student's layers, if it was trained with one of yours.
        """
        from anympe_lightning.students.checkpoint import read_checkpoint

        stored = read_checkpoint(ckpt_path)
        return cls.with_student(stored.model, stored.student(network).to(device), stored.config)

    @classmethod
    def with_student(cls, model: Model, student: "Student", config: Mapping[str, Any]) -> Self:
        """`config` is that of the run which trained the student."""
        predictor = cls(model)
        predictor._student = student
        predictor._itself = ItselfSettings(**config["itself"])
        predictor._per_query = PerQuerySettings(**config["itself_per_query"])
        predictor._marginal_map = config.get("sum_out"), config.get("map_variables")
        return predictor

    @keywords_of(SolverSettings)
    def predict(
        self,
        queries: "pd.DataFrame | npt.ArrayLike",
        method: str = "auto",
        *,
        sum_out: Names = None,
        map_variables: Names = None,
        id_columns: Sequence[str] = (),
        unseen: str = "error",
        weights: npt.ArrayLike | None = None,
        **solver: Any,
    ) -> Any:
        """Find the most probable completion of each row.

        Args:
            queries: a frame of labels, whose empty cells and absent columns are unknown; or
                [rows, variables] state indices, with -1 or NaN for unknown. A frame's cell may
                give partial evidence: `low|mid` for one of these, or `yes:0.8|no:0.2` for weights.
            method: see docs/methods.md.
            sum_out: for marginal MAP, the variables to sum out where they are unknown,
            map_variables: or those not to. By default, as the student was trained.
            id_columns: columns of a frame that pass to the answers unchanged.
            unseen: "unknown" reads a label that the model lacks as an empty cell, with a warning.
            weights: partial evidence as [rows, total states] factors of the score; 1 says nothing.
            **solver: the flags of `anympe solve`, such as `top`, `confidence` and `time_limit`.

        Returns:
            For a frame, a frame with its index and the added columns `log_score`, `upper_bound`
            and `status`. For an array, `Answers`. With `top`, a query has several rows.
        """
        variables = self.model.variables
        options = Options(
            **solver, student=self._student, itself=self._itself, per_query=self._per_query
        )
        evidence, carried, own = self._read(queries, id_columns, unseen, weights)
        if sum_out is None and map_variables is None:
            sum_out, map_variables = self._marginal_map
        evidence = mark_summed(evidence, summed_columns(variables, sum_out, map_variables))
        answers = ask(method, self.model, evidence, options, own)
        if not isinstance(queries, pd.DataFrame):
            return answers
        rows = slice(None) if answers.query is None else answers.query
        carried = {name: cells[rows] for name, cells in carried.items()}
        return answers_frame(answers, variables, carried).set_axis(queries.index[rows])

    def marginals(
        self,
        queries: "pd.DataFrame | npt.ArrayLike",
        *,
        id_columns: Sequence[str] = (),
        unseen: str = "error",
        weights: npt.ArrayLike | None = None,
        memory_budget_mb: float = SolverSettings.memory_budget_mb,
        enumeration_limit: int = SolverSettings.enumeration_limit,
    ) -> Any:
        """The exact probability of each state of each variable, given each row's evidence.

        The arguments are those of `predict`.

        Returns:
            For a frame, a frame with its index and a column for each (variable, state). For an
            array, [rows, total states]. A row is NaN if its evidence is impossible, and also, with a
            warning, if its sum is out of reach.

        Example:
            >>> from anympe_lightning import learn
            >>> days = pd.DataFrame({"rain": ["yes", "no"] * 9, "road": ["wet", "dry"] * 9})
            >>> shares = Predictor(learn("clt", days)).marginals(pd.DataFrame({"road": ["wet"]}))
            >>> shares["rain"].round(2).to_dict("records")
            [{'no': 0.09, 'yes': 0.91}]
        """
        evidence, _, own = self._read(queries, id_columns, unseen, weights)
        options = Options(memory_budget_mb=memory_budget_mb, enumeration_limit=enumeration_limit)
        shares = marginals(self.model, evidence, options, own)
        if isinstance(queries, pd.DataFrame):
            return marginals_frame(shares, self.model.variables).set_axis(queries.index)
        return shares

    def _read(self, queries: Any, id_columns: Sequence[str], unseen: str, weights: Any) -> Queries:
        variables = self.model.variables
        if isinstance(queries, pd.DataFrame):
            read = frame_queries(queries, variables, id_columns, unseen=unseen, partial=True)
        else:
            read = Queries(as_rows(queries, variables), {})
        if weights is None:
            return read
        own, given = read.weights or {}, checked_weights(weights, read.evidence, variables)
        return read._replace(weights=own | {row: own.get(row, 1) * given[row] for row in given})

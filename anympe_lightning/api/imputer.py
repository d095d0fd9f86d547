"""Fill the holes of frames and arrays, as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from anympe_lightning.core.columns import Cells
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.files import PathLike
from anympe_lightning.core.queries import unmasked
from anympe_lightning.formats.tables.column_kinds import Rules, read_columns
from anympe_lightning.formats.tables.filled_frames import filled_frame, first_value
from anympe_lightning.formats.tables.sheets import open_sheet
from anympe_lightning.imputation.filler import Filler, checked_fill
from anympe_lightning.imputation.saving import save_filler
from anympe_lightning.imputation.tables import Holey, later_table, learned_table
from anympe_lightning.learning.families import whole_number
from anympe_lightning.models.base import Model


class Imputer(TransformerMixin, BaseEstimator):
    """Learns a model of a table with holes, and fills those of that table or of later ones.

    A frame comes back with its index, columns and types, and an array as an array. No given cell
    changes. Ids, dates and free text pass through, holes and all. A label that `fit` did not see
    stays, with a warning, and says nothing about its row.

    Args:
        fill: "cell" gives each cell its own best guess; "joint" each row its most probable completion.
        confidence: add `NAME_confidence` for each column of labels, and `NAME_low` and `NAME_high`,
            a 90% interval, for each of numbers. They are NaN where the cell was given.
        columns: how to read these columns: "label", "number", or "keep" to pass one through.
        exact_labels: texts that differ only in case or number format are different labels.
        unknown: the values that mean unknown, in place of NA, ? and the like. NaN and None always do.
        seed: the same seed and table give the same result.

    Attributes:
        model_: the model that was learned, for `Predictor`, `Guide` and the rest.
        kinds_: how each column was read: "label", "number" or "keep".

    Example:
        >>> days = pd.DataFrame({"sky": ["rain", "sun"] * 20, "coat": [True, False] * 20})
        >>> Imputer().fit(days).transform(pd.DataFrame({"sky": ["rain", None], "coat": [None, False]}))
            sky   coat
        0  rain   True
        1   sun  False
    """

    def __init__(
        self,
        *,
        fill: str = "cell",
        confidence: bool = False,
        columns: Mapping[Any, str] | None = None,
        exact_labels: bool = False,
        unknown: Sequence[Any] | None = None,
        seed: int = 0,
    ) -> None:
        self.fill, self.confidence, self.columns = fill, confidence, columns
        self.exact_labels, self.unknown, self.seed = exact_labels, unknown, seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a frame, or a [rows, columns] array of values. `y` is ignored."""
        self._fit(X)
        return self

    def transform(self, X: Any) -> Any:
        """The table with its holes filled, and its columns in the order that `fit` saw.

        A frame's columns go by name, and an array's by place.
        """
        check_is_fitted(self)
        frame, names = _as_frame(X), list(self._names)
        if frame.shape[1] != len(names):
            raise InputError(
                f"X has {frame.shape[1]} features, but Imputer is expecting {len(names)} features "
                "as input"
            )
        if isinstance(X, pd.DataFrame) and list(frame.columns) != names:
            if set(frame.columns) == set(names):
                frame = frame[names]
            elif hasattr(self, "feature_names_in_"):
                raise InputError(f"expected the columns {listing(names)}, found {listing(frame)}")
        table = later_table(open_sheet(frame.set_axis(names, axis=1)), self.model_.variables)
        return self._filled(X, frame, table)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and then `transform`, reading the table once."""
        return self._filled(X, *self._fit(X))

    def save(self, path: PathLike) -> None:
        """Write a `.json` file for `anympe impute --model` and `load_model`.

        It may hold some of the table's rows; `save_model(imputer.model_, path)` holds none.
        """
        check_is_fitted(self)
        save_filler(self._filler, path)

    @property
    def model_(self) -> Model:
        return self._filler.model

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Any:
        """The names of the columns that `transform` gives."""
        check_is_fitted(self)
        names = list(map(str, self._names) if input_features is None else input_features)
        return np.array(names + self._added * bool(self.confidence), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit(self, X: Any) -> tuple[pd.DataFrame, Holey]:
        checked_fill(self.fill)
        frame, seed = _as_frame(X), whole_number("seed", self.seed)
        sheet = open_sheet(frame)
        variables, columns = read_columns(
            sheet, Rules.of((), self.columns, self.exact_labels, self.unknown)
        )
        table = learned_table(sheet, variables)
        self._filler = Filler.learn(table.cells, variables, seed)
        self.kinds_ = {column.name: column.kind for column in columns}
        self._examples = {}
        for variable, position in table.positions.items():
            given = table.cells.states[:, variable] >= 0
            self._examples[variable] = first_value(frame.iloc[:, position][given])
        no_rows = self._filler.fill(Cells(*(part[:0] for part in table.cells)), confidence=True)
        self._added = list(no_rows.added_columns(table.positions, sheet.names))
        self._names, self.n_features_in_ = list(frame.columns), frame.shape[1]
        if all(isinstance(name, str) for name in frame.columns):
            self.feature_names_in_ = np.array(frame.columns, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return frame, table

    def _filled(self, X: Any, frame: pd.DataFrame, table: Holey) -> Any:
        filled = self._filler.fill(table.cells, self.fill, self.confidence, self.seed)
        filled.variables = table.variables
        result = filled_frame(frame, filled, table.positions, self._examples)
        return result if isinstance(X, pd.DataFrame) else result.to_numpy()


def _as_frame(values: Any) -> pd.DataFrame:
    if isinstance(values, pd.DataFrame):
        return values
    try:
        # A list keeps each value's type, where NumPy would turn numbers beside words into text.
        is_list = isinstance(values, list | tuple)
        cells = np.array(values, object) if is_list else unmasked(values)
    except (TypeError, ValueError):
        cells = np.empty(0)
    if cells.ndim != 2 or hasattr(values, "columns"):
        raise InputError(
            f"expected a pandas frame or a 2-D array, found a {type(values).__name__} of the shape "
            f"{cells.shape}. Reshape your data"
        )
    frame = pd.DataFrame(cells, dtype=object if cells.dtype.kind in "OUS" else None)
    return frame.infer_objects() if is_list else frame

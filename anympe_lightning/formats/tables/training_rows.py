"""Rows to learn from, where the table itself decides the variables and their labels."""

import os
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import numpy.typing as npt

from anympe_lightning.core.cells import is_words
from anympe_lightning.core.columns import Cells, Columns
from anympe_lightning.core.errors import InputError, listing, located
from anympe_lightning.core.files import PathLike, format_suffix
from anympe_lightning.core.queries import UNKNOWN, as_rows, is_frame, unmasked
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables import binary_tables
from anympe_lightning.formats.tables.column_kinds import (
    FEW,
    KEEP,
    LABEL,
    Column,
    Rules,
    read_columns,
)
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.formats.tables.sheets import Sheet, open_sheet
from anympe_lightning.formats.tables.tallies import require_learnable_width
from anympe_lightning.runtime.compiled import Array

if TYPE_CHECKING:
    import pandas as pd

Table: TypeAlias = "PathLike | pd.DataFrame | npt.ArrayLike"  # a path may be a dataset's name

MOST_INDICES = 256  # in an array, beyond which a column is surely a measurement or an id
LABELS_PREFERRED = Rules(prefer_labels=True)


def table_name(source: Table, argument: str = "rows") -> str:
    """What messages call a table: its file, or else the argument that it came as."""
    return str(source) if isinstance(source, str | os.PathLike) else argument


def read_training_rows(
    source: Table, rules: Rules = LABELS_PREFERRED, header_line: int | None = None
) -> tuple[Variables, Array]:
    """The variables, and [rows, variables] states with UNKNOWN in the holes."""
    name, table = table_name(source), source
    if isinstance(source, str | os.PathLike):
        table = path = resolve_rows(source)
        if format_suffix(path) == ".npy":
            table = binary_tables.npy_rows(path)
    else:
        with located(name):
            table = _frame_or_indices(source)
    if isinstance(table, np.ndarray):
        with located(name):
            if header_line is not None:
                raise InputError("`header` is the line of a file of text; an array has none")
            if rules.kinds or rules.unknown is not None:
                raise InputError("an array holds state indices; give labels and numbers in a frame")
            variables = _indexed_variables(table)
        return variables, rows_over(variables, table, rules.id_columns, name)
    sheet = open_sheet(table, header_line)
    variables, columns = read_columns(sheet, rules)
    for column in columns:
        for message in () if column.name in rules.kinds else _surprises(column):
            warnings.warn(f"column {column.name}: {message}", stacklevel=2)
    return variables, _not_empty(name, read_cells(sheet, variables)[0].states)


def _surprises(column: Column) -> Iterator[str]:
    if column.kind == KEEP and column.note:
        yield f"it is left out ({column.note}); --column says how to read a column"
    if len(column.labels) > FEW and column.kind == LABEL and not any(map(is_words, column.labels)):
        yield f"its {len(column.labels)} numbers are labels; --column {column.name}=number bins them"
    if column.markers:
        yield f'{listing(column.markers)} means unknown; if it is a label, add --unknown ""'


def read_cells(sheet: Sheet, variables: Variables) -> tuple[Cells, Columns]:
    """All of a sheet. Columns that are no variables are ignored."""
    with located(sheet.name):
        columns = Columns(sheet.names, variables, None, sheet.place, "unknown")
    parts = [columns.read([])]
    for chunk in sheet.chunks():
        with located(sheet.name):
            parts.append(columns.read(chunk))
    return Cells(*map(np.concatenate, zip(*parts, strict=True))), columns


def rows_over(
    variables: Variables, source: Table, ignored: Sequence[str] = (), argument: str = "validation"
) -> Array:
    """Rows over variables that are already known. A dataset's bare name is its `valid` split."""
    if isinstance(source, str | os.PathLike):
        path = resolve_rows(source, "valid")
        return _not_empty(path, read_queries(path, variables, ignored).evidence)
    with located(argument):
        table = _frame_or_indices(source)
        if is_frame(table):
            from anympe_lightning.core.frames import frame_queries

            rows = frame_queries(table, variables, ignored).evidence
        elif ignored:
            raise InputError("an array has no id columns; slice them off, or pass a frame")
        else:
            rows = as_rows(table, variables)
    return _not_empty(argument, rows)


def _not_empty(place: PathLike, rows: Array) -> Array:
    if len(rows := rows[(rows >= 0).any(1)]) == 0:
        raise InputError(f"{place}: expected rows, found none")
    return np.maximum(rows, UNKNOWN, out=rows)


def _frame_or_indices(source: Table) -> "pd.DataFrame | Array":
    """An array of numbers holds state indices, as everywhere; one of texts becomes a frame."""
    if is_frame(source):
        table = source
    else:
        try:
            table = unmasked(source)
        except ValueError:
            raise InputError("expected rows of equal length") from None
        if table.ndim != 2 or hasattr(source, "columns"):
            raise InputError(
                "expected a pandas frame, a 2-D array or a file, "
                f"found a {type(source).__name__} of the shape {table.shape}"
            )
    if 0 in table.shape:
        raise InputError(f"expected rows and columns, found the shape {table.shape}")
    if is_frame(table) or table.dtype.kind in "iubf":
        return table
    try:
        return table.astype(float)
    except (TypeError, ValueError):
        import pandas as pd

        return pd.DataFrame(table).add_prefix("x")


def _indexed_variables(rows: Array) -> Variables:
    """Each column has the states from 0 to its greatest, and at least two."""
    require_learnable_width(rows.shape[1])
    sizes = []
    for index, column in enumerate(rows.T):
        states = np.unique(column[column >= 0]).astype(float)
        if len(states) == 0:
            raise InputError(f"column x{index}: it has no values")
        if len(wrong := states[(states >= MOST_INDICES) | (states != np.floor(states))]):
            raise InputError(
                f"column x{index}: expected state indices from 0 to {MOST_INDICES - 1}, "
                f"found {wrong[0]:g}; give labels in a data frame or a CSV"
            )
        if states[0] > 0 and states[-1] > 1:
            warnings.warn(
                f"column x{index}: an array holds state indices, so it gets a state 0 that no row "
                "has; if its numbers are labels, give them in a data frame or a CSV",
                stacklevel=2,
            )
        sizes.append(max(int(states[-1]) + 1, 2))
    return Variables(sizes)

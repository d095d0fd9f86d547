"""Queries are int16 arrays, a row a query and a column a variable, holding states or these marks."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard, TypeVar

import numpy as np
import numpy.typing as npt

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array, below, kernel, new_stream, uniform

if TYPE_CHECKING:
    import pandas as pd

UNKNOWN = -1  # to be filled with its most probable state
SUMMED = -2  # to be summed out (marginal MAP)

Rows = TypeVar("Rows", bound=Any)  # a NumPy array or a tensor


class Queries(NamedTuple):
    """Evidence, and the columns (such as ids) that pass unchanged to the answers.

    Under a variable's name, `carried` has the given cells that its labels would rewrite, or "".
    """

    evidence: Array
    carried: dict[str, Array]
    weights: dict[int, Array] | None = None  # [total states] for each row with partial evidence


def joined(batches: Iterable[Queries]) -> Queries:
    parts = list(batches)
    carried = {
        name: np.concatenate([part.carried[name] for part in parts]) for name in parts[0].carried
    }
    weights, first = dict[int, Array](), 0
    for part in parts:
        weights.update((first + row, own) for row, own in (part.weights or {}).items())
        first += len(part.evidence)
    return Queries(np.concatenate([part.evidence for part in parts]), carried, weights)


def pieces(queries: Queries, size: int) -> Iterator[Queries]:
    for start in range(0, max(len(queries.evidence), 1), size):
        part, weights = slice(start, start + size), (queries.weights or {}).items()
        yield Queries(
            queries.evidence[part],
            {name: cells[part] for name, cells in queries.carried.items()},
            {row - start: own for row, own in weights if start <= row < start + size},
        )


def one_hot(rows: Rows, owners: Rows, states: Rows, sum_unknown: bool = False) -> Rows:
    """[rows, variables] as [rows, total states] booleans, given `Variables.owners` and `.states`.

    A summed cell has all its states set. An unknown one has none, or with `sum_unknown` all.
    """
    cells = rows[:, owners]
    return (cells == states) | (cells <= (UNKNOWN if sum_unknown else SUMMED))


def is_frame(values: object) -> TypeGuard["pd.DataFrame"]:
    """Without importing pandas, which is slow: whoever made a frame has imported it."""
    return "pandas" in sys.modules and isinstance(values, sys.modules["pandas"].DataFrame)


def unmasked(values: Any) -> Array:
    """As a plain array, with NaN or None for each cell that a masked array masks."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    cells = np.ma.getdata(values)
    is_numbers = cells.dtype.kind in "iubf"
    return np.where(np.ma.getmaskarray(values), np.array(np.nan if is_numbers else None), cells)


def as_rows(values: npt.ArrayLike, variables: Variables, first_row: int = 1) -> Array:
    """Check an array of state indices, where NaN or -1 is unknown. Kernels trust the result."""
    if hasattr(values, "columns"):  # as an array, it would be read in the wrong order
        raise InputError(f"expected an array or a pandas frame, found {type(values)}")
    try:
        rows = np.atleast_2d(unmasked(values))
        if rows.dtype.kind not in "iub":
            rows = np.where(np.isnan(rows := rows.astype(float)), UNKNOWN, rows)
    except (TypeError, ValueError):
        raise InputError(
            "expected an array of state indices; pass labels in a data frame"
        ) from None
    if rows.ndim != 2 or rows.shape[1] != len(variables):
        raise InputError(f"expected rows of {len(variables)} cells, found the shape {rows.shape}")
    wrong = (rows < SUMMED) | (rows >= variables.sizes)
    if rows.dtype.kind == "f":
        wrong |= rows != np.floor(rows)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"row {first_row + row}, column {variables.names[column]}: expected a state from 0 to "
            f"{variables.sizes[column] - 1}, or -1 or NaN for unknown, found {rows[row, column]}"
        )
    return np.ascontiguousarray(rows, np.int16)


def hide_cells(rows: Array, ids: Array, ratios: tuple[float, float], seed: int) -> Array:
    """Make a share of each row unknown. The share and the cells depend only on its id and seed."""
    evidence = rows.copy()
    _hide(evidence, ids.astype(np.int64), float(ratios[0]), float(ratios[1]), seed)
    return evidence


@kernel
def _hide(rows: Array, ids: Array, low: float, high: float, seed: int) -> None:
    width = rows.shape[1]
    for row in range(len(rows)):
        stream = new_stream(seed, ids[row])
        wanted = max(1, int((low + (high - low) * uniform(stream)) * width + 0.5))
        for column in range(width):
            if below(stream, width - column) < wanted:
                rows[row, column] = UNKNOWN
                wanted -= 1


def mark_summed(evidence: Array, summed: Array) -> Array:
    """Unknown cells of the `summed` columns become SUMMED; known ones stay evidence."""
    return np.where(summed & (evidence == UNKNOWN), SUMMED, evidence) if summed.any() else evidence

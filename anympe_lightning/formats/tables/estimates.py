"""A table of local estimates: first,second,p00,p01,p10,p11 and an optional weight."""

import os
import warnings
from array import array
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from anympe_lightning.core.cells import UNKNOWN_TEXTS, Line, Lookup, as_number, folded
from anympe_lightning.core.columns import ID_NAMES
from anympe_lightning.core.errors import InputError, listing, located
from anympe_lightning.core.files import PathLike, reading
from anympe_lightning.core.queries import is_frame
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.delimited import HEAD_LINES, Lines
from anympe_lightning.runtime.compiled import Array

if TYPE_CHECKING:
    import pandas as pd

REQUIRED = ("first", "second", "p00", "p01", "p10", "p11")
_EXPECTED = f"expected the columns {', '.join(REQUIRED)} and optionally weight"
ROUNDING = 0.05


class Estimates(NamedTuple):
    """An estimate on one variable has `first == second`, and p01 = p10 = 0."""

    first: Array
    second: Array
    tables: Array  # [estimates, 4]: p00, p01, p10, p11
    weights: Array
    lines: Array  # of the file, or the rows of the frame, counted from 1


def read_estimates(source: "PathLike | pd.DataFrame", variables: Variables) -> Estimates:
    if is_frame(source):
        from anympe_lightning.core.frames import frame_header, frame_lines

        with located("estimates"):
            found = _gather(_layout(frame_header(source)), frame_lines(source), variables, "row")
        return _rescaled(found, "estimates", "row")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"estimates: expected a frame or a file, found a {type(source).__name__}")
    with reading(source) as file:
        lines = Lines(file)
        header = next(
            (n for n in islice(lines, HEAD_LINES) if set(REQUIRED) & set(map(folded, n.cells))),
            None,
        )
        if header is None:
            raise InputError(f"{_EXPECTED}, found no such header")
        with located(f"line {header.number}"):
            layout = _layout(header.cells)
        found = _gather(layout, lines, variables, "line")
    return _rescaled(found, source, "line")


class _Layout(NamedTuple):
    places: list[int]  # of the required columns, then of the weight if there is one
    named: set[int]  # the columns that may hold anything


def _layout(header: list[str]) -> _Layout:
    names = list(map(folded, header))
    wanted = [*REQUIRED, *(["weight"] if "weight" in names else [])]
    if sorted(name for name in names if name not in ("", *ID_NAMES)) != sorted(wanted):
        raise InputError(f"{_EXPECTED}, found {listing(header)}")
    named = {0, *(place for place, name in enumerate(names) if name)}
    return _Layout([names.index(name) for name in wanted], named)


def _gather(layout: _Layout, lines: Iterator[Line], variables: Variables, place: str) -> Estimates:
    """`place` is what rows are called in messages: "line" or "row"."""
    names, numbers = Lookup(variables.names), array("d")
    for line in lines:
        try:
            numbers.extend(_estimate(line, *layout, names, variables))
        except InputError as error:
            raise InputError(f"{place} {line.number}: {error}") from None
    if not numbers:
        raise InputError("expected estimates below the header, found none")
    table = np.frombuffer(numbers).reshape(-1, 8)
    first, second, line_numbers = table[:, [0, 1, 7]].astype(np.int64).T.copy()
    return Estimates(first, second, table[:, 2:6], table[:, 6].copy(), line_numbers)


def _rescaled(found: Estimates, source: PathLike, place: str) -> Estimates:
    totals = found.tables.sum(1)
    if len(far := np.flatnonzero(np.abs(totals - 1) > ROUNDING)):
        warnings.warn(
            f"{source}: {len(far)} rows are far from summing to 1 and were rescaled; "
            f"{place} {found.lines[far[0]]} sums to {totals[far[0]]:g}",
            stacklevel=3,
        )
    return found._replace(tables=found.tables / totals[:, None])


def _number(text: str, column: str) -> float:
    text = text.strip()
    number = as_number(text.removesuffix("%"))
    if number is None or number < 0:
        found = repr(text[:40]) if text else "an empty cell"
        raise InputError(f"{column}: expected a number from 0 up, found {found}")
    return number / 100 if text.endswith("%") else number


def _estimate(
    line: Line, places: list[int], named: set[int], names: Lookup, variables: Variables
) -> list[float]:
    if not line.filled:
        return []
    cells = line.cells + [""] * (max(named) + 1 - len(line.cells))
    for place, text in enumerate(cells):
        if place not in named and text.strip():
            raise InputError(f"column {place + 1} has no name, yet holds {text[:40]!r}")
    first, second, *texts = (cells[place] for place in places)
    weight_text = texts.pop() if len(texts) == 5 else ""
    pair = []
    for name in (first, second if second.strip() else first):
        if (variable := names.find(name)) is None:
            raise InputError(
                f"expected a variable among {listing(variables.names)}, found {name!r}"
            )
        pair.append(variable)
    if (
        pair[0] == pair[1]
        and len(given := [t for t in texts if folded(t) not in UNKNOWN_TEXTS]) == 2
    ):
        texts = [given[0], "0", "0", given[1]]
    table = list(map(_number, texts, REQUIRED[2:]))
    if pair[0] == pair[1]:
        if second.strip() and table[1] + table[2] > 0:
            raise InputError(f"{first} cannot differ from itself; leave `second` empty")
        if np.count_nonzero(table[1:]) > 1:
            raise InputError("expected a name under `second`, or two probabilities starting at p00")
        table = [table[0], 0.0, 0.0, sum(table[1:])]
    if not any(table):
        raise InputError("expected probabilities that sum to 1, found only zeros")
    return [
        *pair,
        *table,
        _number(weight_text, "weight") if weight_text.strip() else 1.0,
        line.number,
    ]

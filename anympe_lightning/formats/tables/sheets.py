"""A CSV, a Parquet file or a frame as cells of text, before any model says what they mean."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from anympe_lightning.core.cells import Line, unprotect
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike, format_suffix, reading
from anympe_lightning.formats.tables import binary_tables
from anympe_lightning.formats.tables.delimited import Lines, find_separator
from anympe_lightning.formats.tables.headers import survey
from anympe_lightning.formats.tables.tallies import Tally, count_texts, rows_a_chunk

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class Sheet:
    name: str  # for messages
    names: list[str]  # of the columns
    tallies: list[Tally]
    lines: Callable[[], Iterator[Line]]  # the rows, from the top each time
    separator: str | None = None  # of a text file
    first_line: int = 1  # of such a file, where its rows may begin
    header_cells: int = 0  # on the line above that, or 0 if it has no header
    categories: set[str] = field(default_factory=set)  # columns whose type says they hold labels
    objects: set[str] = field(default_factory=set)  # those of lists, bytes and the like

    @property
    def place(self) -> str:
        """What messages call a row."""
        return "line" if self.separator else "row"

    def chunks(self) -> Iterator[list[Line]]:
        lines, size = self.lines(), rows_a_chunk(len(self.names))
        return iter(lambda: list(islice(lines, size)), [])


def open_sheet(
    source: "PathLike | pd.DataFrame", header_line: int | None = None, known: Sequence[str] = ()
) -> Sheet:
    """`header_line` counts from 1, and 0 says that there is none.

    By default the header is looked for, first as a line of `known` names.
    """
    is_file = isinstance(source, str | os.PathLike)
    if isinstance(source, str | os.PathLike) and format_suffix(source) != ".parquet":
        return _text_sheet(source, header_line, known)
    name = str(source) if is_file else "rows"
    if header_line is not None:
        raise InputError(f"{name}: `header` is the line of a file of text; this table has none")
    if isinstance(source, str | os.PathLike):
        return _frames_sheet(name, partial(binary_tables.parquet_frames, source, 2**14))
    return _frames_sheet(name, lambda: iter([source]))


def _text_sheet(path: PathLike, header_line: int | None, known: Sequence[str]) -> Sheet:
    with reading(path) as file:
        separator = find_separator(file, known)
        file.seek(0)
        names, first_line, tallies, header_cells = survey(Lines(file, known), header_line, known)
    if names is None:
        while tallies and not "".join(tallies[-1]).strip():  # a separator ends each line
            tallies.pop()
        names = [f"x{index}" for index in range(len(tallies))]

    def lines() -> Iterator[Line]:
        with reading(path) as file:
            for line in Lines(file, known):
                if line.number >= first_line:
                    is_short = len(line.cells) < len(names) and not line.filled
                    yield Line(line.number, [""] * len(names)) if is_short else line

    return Sheet(str(path), names, tallies, lines, separator, first_line, header_cells)


def _frames_sheet(name: str, frames: Callable[[], Iterator["pd.DataFrame"]]) -> Sheet:
    from anympe_lightning.core.frames import frame_header, frame_lines

    def lines() -> Iterator[Line]:
        first_row = 1
        for frame in frames():
            shown = frame.copy(deep=False)
            for place in _object_columns(frame):
                objects.add(names[place])
                shown.isetitem(place, frame.iloc[:, place].astype(object).map(repr, "ignore"))
            yield from frame_lines(shown, first_row)
            first_row += len(frame)

    first, objects = next(frames()), set[str]()
    names = [unprotect(text.strip()) for text in frame_header(first)]
    with located(name):
        tallies = count_texts((line.cells for line in lines()), len(names))
    categories = {n for n, kind in zip(names, first.dtypes, strict=True) if kind == "category"}
    return Sheet(name, names, tallies, lines, categories=categories, objects=objects)


def _object_columns(frame: "pd.DataFrame") -> Iterator[int]:
    for place, (_, column) in enumerate(frame.items()):
        first = next(iter(column.dropna()), None) if column.dtype.kind in "OSV" else None
        if isinstance(first, bytes | list | tuple | set | dict | np.ndarray):
            yield place

"""Rows to learn from, where the table itself decides the variables and their labels."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import numpy.typing as npt

from anympe_lightning.core import cells
from anympe_lightning.core.columns import ID_NAMES, Columns
from anympe_lightning.core.errors import InputError, listing, located
from anympe_lightning.core.files import PathLike, format_suffix, reading
from anympe_lightning.core.queries import UNKNOWN, as_rows, is_frame
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables import binary_tables
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.delimited import read_lines
from anympe_lightning.formats.tables.headers import CHUNK, count_texts, survey
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.runtime.compiled import Array

if TYPE_CHECKING:
    import pandas as pd

Table: TypeAlias = "PathLike | pd.DataFrame | npt.ArrayLike"  # a path may be a dataset's name

MOST_LABELS = 256  # beyond this a column is surely a measurement or an id


def table_name(source: Table, argument: str = "rows") -> str:
    """What messages call a table: its file, or else the argument that it came as."""
    return str(source) if isinstance(source, str | os.PathLike) else argument


def read_training_rows(
    source: Table, ignored: Sequence[str] = (), seed: int = 0, header_line: int | None = None
) -> tuple[Variables, Array]:
    """`header_line` counts from 1; 0 says that there is no header, and None looks for one."""
    if not isinstance(source, str | os.PathLike):
        with located(table_name(source)):
            if header_line is not None:
                raise InputError("`header` is the line of a file; a frame or an array has none")
            table = _frame_or_indices(source)
            if is_frame(table):
                header, counts = _survey_frames(iter([table]))
                variables = _variables(header if is_frame(source) else None, counts, ignored)
            else:
                variables = _indexed_variables(table)
        return variables, complete_rows(table, variables, ignored, seed, table_name(source))
    path = resolve_rows(source)
    if format_suffix(path) == ".npy":
        indices = binary_tables.npy_rows(path)
        with located(path):
            variables = _indexed_variables(indices)
        return variables, complete_rows(path, variables, ignored, seed)
    if format_suffix(path) == ".parquet":
        header, counts = _survey_frames(binary_tables.parquet_frames(path, CHUNK))
        with located(path):
            variables = _variables(header, counts, ignored)
        return variables, complete_rows(path, variables, ignored, seed)
    with reading(path) as file:
        names, first_line, counts = survey(read_lines(file), header_line)
        variables = _variables(names, counts, ignored)
        columns = Columns(names or variables.names, variables, ignored, "line")
        file.seek(0)
        lines = (line for line in read_lines(file) if line.filled and line.number >= first_line)
        chunks = iter(lambda: list(islice(lines, CHUNK)), [])
        rows = np.concatenate([columns.queries(chunk).evidence for chunk in chunks])
    return variables, _completed(path, rows, variables, seed)


def complete_rows(
    source: Table,
    variables: Variables,
    ignored: Sequence[str] = (),
    seed: int = 0,
    argument: str = "validation",
) -> Array:
    """Rows over variables that are already known. A dataset's bare name is its `valid` split."""
    if isinstance(source, str | os.PathLike):
        path = resolve_rows(source, "valid")
        return _completed(path, read_queries(path, variables, ignored).evidence, variables, seed)
    with located(argument):
        table = _frame_or_indices(source)
        if is_frame(table):
            from anympe_lightning.core.frames import frame_queries

            rows = frame_queries(table, variables, ignored).evidence
        elif ignored:
            raise InputError("an array has no id columns; slice them off, or pass a frame")
        else:
            rows = np.maximum(as_rows(table, variables), UNKNOWN)
    return _completed(argument, rows, variables, seed)


def _completed(place: PathLike, rows: Array, variables: Variables, seed: int) -> Array:
    """Empty rows are skipped, and other unknown cells are drawn from their column."""
    rows, rng = rows[(rows != UNKNOWN).any(1)], np.random.default_rng(seed)
    if len(rows) == 0:
        raise InputError(f"{place}: expected rows, found none")
    if (missing := (rows == UNKNOWN).sum(0)).any():
        names = listing([variables.names[column] for column in np.flatnonzero(missing)])
        warnings.warn(
            f"{place}: {missing.sum()} empty cells (or NA, NaN, null, ?) in {names} were drawn at "
            "random from their columns; if such a text is a label, rename it",
            stacklevel=2,
        )
        for name, column in zip(variables.names, rows.T, strict=True):
            known = column != UNKNOWN
            if not known.any():
                raise InputError(f"{place}: column {name} has no values")
            column[~known] = rng.choice(column[known], np.count_nonzero(~known))
    return rows


def _frame_or_indices(source: Table) -> "pd.DataFrame | Array":
    """An array of numbers holds state indices, as everywhere; one of texts becomes a frame."""
    if is_frame(source):
        table = source
    else:
        try:
            table = np.asarray(source)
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

        return pd.DataFrame(table)


def _indexed_variables(rows: Array) -> Variables:
    """Each column has the states from 0 to its greatest, and at least two."""
    sizes = []
    for index, column in enumerate(rows.T):
        states = np.unique(column[column >= 0]).astype(float)
        if len(states) == 0:
            raise InputError(f"column x{index}: it has no values")
        if len(wrong := states[(states >= MOST_LABELS) | (states != np.floor(states))]):
            raise InputError(
                f"column x{index}: expected state indices from 0 to {MOST_LABELS - 1}, "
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


def _survey_frames(frames: Iterator["pd.DataFrame"]) -> tuple[list[str], list[Counter[str]]]:
    from anympe_lightning.core.frames import frame_header, frame_lines

    first = next(frames)
    texts = (line.cells for frame in chain([first], frames) for line in frame_lines(frame))
    header = [cells.unprotect(name.strip()) for name in frame_header(first)]
    return header, count_texts(texts, len(header))


def _variables(
    header: list[str] | None, counts: list[Counter[str]], ignored: Sequence[str]
) -> Variables:
    skipped = {"", *ID_NAMES, *map(cells.folded, ignored)}
    if header is None:
        while counts and not "".join(counts[-1]).strip():  # a separator at the end of each line
            counts.pop()
    names, labels = [], []
    for name, seen in zip(header or (f"x{i}" for i in range(len(counts))), counts, strict=True):
        if cells.folded(name) not in skipped:
            with located(f"column {name}"):
                labels.append(_labels(name, seen))
            names.append(name)
    return Variables(map(len, labels), names, labels)


def _labels(name: str, seen: Counter[str]) -> list[str]:
    """Spellings that differ only in case or number format are one label, in its commonest form."""
    spellings: dict[str | float, Counter[str]] = defaultdict(Counter)
    for text, count in seen.items():
        if cells.folded(text) not in cells.UNKNOWN_TEXTS:
            plain = cells.unprotect(text.strip())
            spellings[cells.loose_key(plain)][plain] += count
    if not spellings:
        raise InputError("it has no values")
    if len(spellings) > MOST_LABELS:
        raise InputError(
            f"expected at most {MOST_LABELS} distinct values; group them into bins, "
            "or leave the column out with --id_column"
        )
    labels = []
    for key in sorted(spellings, key=lambda key: (isinstance(key, str), key)):
        text = spellings[key].most_common(1)[0][0]
        if isinstance(key, str) and len(spellings[key]) > 1:
            merged = listing(list(spellings[key]))
            warnings.warn(f"column {name}: {merged} were read as one label", stacklevel=2)
        spelt_out = isinstance(key, str) or key % 1 or text.isdigit() or cells.is_words(text)
        labels.append(text if spelt_out else str(int(key)))
    return ["0", "1"] if labels in (["0"], ["1"]) else labels

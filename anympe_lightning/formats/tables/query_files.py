"""Read queries, or complete rows, a batch at a time."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from anympe_lightning.core.cells import UNKNOWN_TEXTS, Line, Lookup, folded, is_words, state_lookup
from anympe_lightning.core.columns import Columns
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike, format_suffix, reading
from anympe_lightning.core.queries import UNKNOWN, Queries, as_rows
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables import binary_tables, uai_queries
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.delimited import HEAD_LINES, read_lines


def query_batches(
    path: PathLike, variables: Variables, size: int, carry: Sequence[str] = ()
) -> Iterator[Queries]:
    """Batches of `size` rows; the first comes even if the file has a header alone."""
    path = resolve_rows(path, "test")
    suffix = format_suffix(path)
    if suffix == ".evid":
        records = uai_queries.read_evidence(path, variables)
        for start in range(0, len(records), size):
            yield Queries(uai_queries.evidence_rows(records[start : start + size], variables), {})
    elif suffix == ".npy":
        for start in range(0, max(len(binary_tables.npy_rows(path)), 1), size):
            part = binary_tables.npy_rows(path)[
                start : start + size
            ]  # a new map frees the old pages
            with located(path):
                yield Queries(
                    np.maximum(as_rows(part, variables, first_row=start + 1), UNKNOWN), {}
                )
    elif suffix == ".parquet":
        from anympe_lightning.core.frames import frame_queries

        first_row = 1
        for frame in binary_tables.parquet_frames(path, size):
            with located(path):
                yield frame_queries(frame, variables, carry, first_row)
            first_row += len(frame)
    else:
        yield from _text_batches(path, variables, size, carry)


def _text_batches(
    path: PathLike, variables: Variables, size: int, carry: Sequence[str]
) -> Iterator[Queries]:
    with reading(path) as file:
        spaces_separate = not any(" " in name for name in variables.names)
        columns, lines = _find_header(read_lines(file, spaces_separate), variables, carry)
        yield columns.queries(list(islice(lines, size)))
        while batch := list(islice(lines, size)):
            yield columns.queries(batch)


def read_queries(path: PathLike, variables: Variables, carry: Sequence[str] = ()) -> Queries:
    batches = list(query_batches(path, variables, 1024, carry))
    carried = {
        name: np.concatenate([batch.carried[name] for batch in batches])
        for name in batches[0].carried
    }
    return Queries(np.concatenate([batch.evidence for batch in batches]), carried)


def _find_header(
    lines: Iterator[Line], variables: Variables, carry: Sequence[str]
) -> tuple[Columns, Iterator[Line]]:
    """The header is the line above the data that names the most variables; titles may precede it."""
    head, names = list(islice(lines, HEAD_LINES)), Lookup(variables.names)
    if not head:
        raise InputError("expected a header or rows, found an empty file")
    named = []
    for line in head:
        count = len(set(map(names.find, line.cells)) - {None})
        if count < line.filled and _is_data(line, variables):
            break
        named.append(count)
    if any(named):
        place = named.index(max(named))
        with located(f"line {head[place].number}"):
            columns = Columns(head[place].cells, variables, carry, "line")
        return columns, chain(head[place + 1 :], lines)
    first = 0
    while first < len(head) - 1 and _is_title(head[first], variables):
        first += 1
    line = head[first]
    with located(f"line {line.number}"):
        if all(is_words(cell) for cell in line.cells) and not _starts_as_row(line, variables):
            Columns(line.cells, variables, carry, "line")  # says which name it does not know
        if len(line.cells) < len(variables):
            raise InputError(
                f"expected a header that names variables, or {len(variables)} cells, "
                f"found {len(line.cells)} cells"
            )
    return Columns(variables.names, variables, carry, "line"), chain(head[first:], lines)


def _is_title(line: Line, variables: Variables) -> bool:
    """Words alone on a line, unlike a row, which has all its separators."""
    start = line.cells[0]
    if _is_data(line, variables) or _starts_as_row(line, variables):
        return False
    return not line.filled or start.startswith("#") or (len(line.cells) == 1 and is_words(start))


def _starts_as_row(line: Line, variables: Variables) -> bool:
    return state_lookup(variables.labels[0]).find(line.cells[0]) is not None


def _is_data(line: Line, variables: Variables) -> bool:
    width = len(variables)
    return (
        len(line.cells) >= width
        and not "".join(line.cells[width:]).strip()
        and all(
            state_lookup(labels).find(cell) is not None or folded(cell) in UNKNOWN_TEXTS
            for cell, labels in zip(line.cells, variables.labels, strict=False)
        )
    )

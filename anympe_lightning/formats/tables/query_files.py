"""Read queries, or complete rows, a batch at a time."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from anympe_lightning.core.cells import Line, Lookup, is_words, loose_key, marker_keys, state_lookup
from anympe_lightning.core.columns import Columns
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike, format_suffix, reading
from anympe_lightning.core.queries import UNKNOWN, Queries, as_rows, joined
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables import binary_tables, uai_queries
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.delimited import HEAD_LINES, Lines


def query_batches(
    path: PathLike,
    variables: Variables,
    size: int,
    carry: Sequence[str] = (),
    unseen: str = "error",
    partial: bool = False,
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
                yield frame_queries(frame, variables, carry, first_row, unseen, partial)
            first_row += len(frame)
    else:
        columns_of = functools.partial(
            Columns, variables=variables, carry=carry, place="line", unseen=unseen, partial=partial
        )
        yield from _text_batches(path, variables, size, columns_of)


def _text_batches(
    path: PathLike, variables: Variables, size: int, columns_of: Callable[[Sequence[str]], Columns]
) -> Iterator[Queries]:
    with reading(path) as file:
        lines = Lines(file, variables.names)
        columns = _find_header(lines, variables, columns_of)
        batch = columns.queries(list(islice(lines, size)))
        while True:
            yield batch
            plain = lines.take_plain(size, columns.width, columns.plain_queries)
            if not len((batch := plain or columns.queries(list(islice(lines, size)))).evidence):
                return


def read_queries(path: PathLike, variables: Variables, carry: Sequence[str] = ()) -> Queries:
    return joined(query_batches(path, variables, 1024, carry))


def _find_header(
    lines: Lines, variables: Variables, columns_of: Callable[[Sequence[str]], Columns]
) -> Columns:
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
            columns = columns_of(head[place].cells)
        lines.unread(head[place + 1 :])
        return columns
    first = 0
    while first < len(head) - 1 and _is_title(head[first], variables):
        first += 1
    line = head[first]
    with located(f"line {line.number}"):
        if all(is_words(cell) for cell in line.cells) and not _starts_as_row(line, variables):
            columns_of(line.cells)  # says which name it does not know
        if len(line.cells) < len(variables):
            raise InputError(
                f"expected a header that names variables, or {len(variables)} cells, "
                f"found {len(line.cells)} cells"
            )
    lines.unread(head[first:])
    return columns_of(variables.names)


def _is_title(line: Line, variables: Variables) -> bool:
    """Words alone on a line, unlike a row, which has all its separators."""
    start = line.cells[0]
    if _is_data(line, variables) or _starts_as_row(line, variables):
        return False
    return not line.filled or start.startswith("#") or (len(line.cells) == 1 and is_words(start))


def _starts_as_row(line: Line, variables: Variables) -> bool:
    return state_lookup(variables, 0).find(line.cells[0]) is not None


def _is_data(line: Line, variables: Variables) -> bool:
    width, markers = len(variables), marker_keys(variables.reading.unknown)
    return (
        len(line.cells) >= width
        and not "".join(line.cells[width:]).strip()
        and all(
            state_lookup(variables, variable).find(cell) is not None or loose_key(cell) in markers
            for variable, cell in enumerate(line.cells[:width])
        )
    )

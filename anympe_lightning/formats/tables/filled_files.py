"""Write a table again with its holes filled, and all else as it was."""

import csv
import math
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import IO, Any

import numpy as np

from anympe_lightning.core.cells import protect, state_lookup
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, format_suffix, reading, writing
from anympe_lightning.core.filled import Filled
from anympe_lightning.formats.tables import delimited
from anympe_lightning.formats.tables.answer_files import require_output
from anympe_lightning.formats.tables.sheets import Sheet

ROWS = 4096  # whose new texts are held at a time
_NO_TABLES = (".npy", ".mpe", ".mmap", ".json", ".safetensors", ".png", ".ods", ".xls", ".xlsx")
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d{1,17})?$"


def require_table_output(path: PathLike) -> None:
    if str(path) == "-" or format_suffix(path) in _NO_TABLES:
        raise InputError(f"{path}: expected a name that ends in .csv, .tsv or .parquet")
    require_output(path)


def write_filled(
    source: PathLike, path: PathLike, sheet: Sheet, filled: Filled, positions: dict[int, int]
) -> None:
    """`sheet` is `source` as it was read, and `positions` are its columns, by variable."""
    formats, is_text = (format_suffix(source), format_suffix(path)), sheet.separator is not None
    with writing(path, binary=formats[1] == ".parquet") as file:
        if formats == (".parquet", ".parquet"):
            from anympe_lightning.formats.tables.filled_frames import copy_parquet

            return copy_parquet(source, file, filled, positions)
        texts = _Texts(sheet, filled, positions)
        if formats[1] == ".parquet":
            return _write_parquet(file, texts)
        separator = "\t" if formats[1] == ".tsv" else ","
        is_wanted = formats[0] == formats[1] or formats[1] not in (".csv", ".tsv")
        if is_text and (is_wanted or (sheet.separator == "\t") == (separator == "\t")):
            return _patch(source, file, texts)
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        rows = texts.whole_rows()
        writer.writerows(rows if is_text else (list(map(protect, row)) for row in rows))


class _Texts:
    """The new cells as text, spelt as the table spells its own."""

    def __init__(self, sheet: Sheet, filled: Filled, positions: dict[int, int]) -> None:
        self.sheet, self.filled, self.positions = sheet, filled, positions
        self.added, self.binned = (
            filled.added_columns(positions, sheet.names),
            filled.variables.binned,
        )
        self._labels = {v: self._spellings(v) for v in positions if v not in self.binned}

    def _spellings(self, variable: int) -> list[str]:
        labels, lookup = (
            self.filled.variables.labels[variable],
            state_lookup(self.filled.variables, variable),
        )
        typed = self.sheet.tallies[self.positions[variable]].most_common()
        own = {lookup.find(text): text for text, _ in reversed(typed)}
        is_text = self.sheet.separator is not None
        return [own.get(at, protect(text) if is_text else text) for at, text in enumerate(labels)]

    def changes(self) -> Iterator[tuple[dict[int, str], list[str]]]:
        """For each row, its new texts by position, and those of the added columns."""
        filled = self.filled
        for start in range(0, len(filled.holes), ROWS):
            part = slice(start, start + ROWS)
            changes: list[dict[int, str]] = [{} for _ in filled.holes[part]]
            for variable, position in self.positions.items():
                rows = np.flatnonzero(filled.holes[part, variable])
                if variable in self.binned:
                    numbers = filled.numbers[start + rows, list(self.binned).index(variable)]
                    texts = map(self.binned[variable].style.write, numbers.tolist())
                else:
                    states = filled.states[start + rows, variable].tolist()
                    texts = map(self._labels[variable].__getitem__, states)
                for row, text in zip(rows.tolist(), texts, strict=True):
                    changes[row][position] = text
            added = [
                ["" if math.isnan(value) else style.write(value) for value in values[part].tolist()]
                for values, style in self.added.values()
            ]
            yield from ((row, more) for row, *more in zip(changes, *added, strict=True))

    def whole_rows(self) -> Iterator[list[str]]:
        """The header first."""
        width = len(self.sheet.names)
        yield [*self.sheet.names, *self.added]
        for line, (changes, added) in zip(self.sheet.lines(), self.changes(), strict=True):
            cells = (line.cells + [""] * width)[:width]
            yield [changes.get(position, text) for position, text in enumerate(cells)] + added


def _patch(source: PathLike, file: IO[str], texts: _Texts) -> None:
    """Titles, quotes, spaces and line ends are copied too."""
    sheet, width = texts.sheet, len(texts.sheet.names)
    separator, done = str(sheet.separator), sheet.first_line - 1
    with reading(source, encoding="utf-8") as original:  # which keeps any byte-order mark
        head = list(islice(original, done))
        if sheet.header_cells and texts.added:
            header, names = head.pop(), list(map(protect, texts.added))
            while head and header.count('"') % 2:  # a name holds a line break
                header = head.pop() + header
            head.append(delimited.patched(header, separator, sheet.header_cells, {}, names))
        file.writelines(head)
        for line, (changes, added) in zip(sheet.lines(), texts.changes(), strict=True):
            parts, done = list(islice(original, line.number - done)), line.number
            while len(parts) > 1 and not parts[0].strip("\r\n \ufeff"):
                file.write(parts.pop(0))
            text = "".join(parts)
            file.write(
                delimited.patched(text, separator, width, changes, added)
                if changes or added
                else text
            )
        file.writelines(original)


def _write_parquet(file: IO[Any], texts: _Texts) -> None:
    """Text has no types. A column becomes numbers only if that rewrites none of its cells."""
    import pyarrow as pa
    import pyarrow.parquet
    from pyarrow import compute

    rows = texts.whole_rows()
    names, width = next(rows), len(texts.sheet.names)
    chunks = [
        [
            pa.array([text or None for text in column], pa.string())
            for column in zip(*chunk, strict=True)
        ]
        for chunk in iter(lambda: list(islice(rows, ROWS)), [])
    ]
    columns = [
        pa.chunked_array([chunk[at] for chunk in chunks], pa.string()) for at in range(width)
    ]
    for at, column in enumerate(columns):
        if compute.all(compute.match_substring_regex(column, _PLAIN_NUMBER)).as_py():
            has_point = compute.any(compute.match_substring(column, ".")).as_py()
            long = column.filter(compute.greater(compute.utf8_length(column), 16)).to_pylist()
            if all(Decimal(text) == Decimal(repr(float(text))) for text in long):
                columns[at] = column.cast(pa.float64() if has_point else pa.int64())
    columns += [pa.array(values, from_pandas=True) for values, _ in texts.added.values()]
    pyarrow.parquet.write_table(pa.table(columns, names), file)

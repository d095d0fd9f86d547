"""CSV files as lines of cells, whichever separator they use."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO

from anympe_lightning.core.cells import Line, Lookup
from anympe_lightning.core.errors import InputError

HEAD_LINES = 30  # how far down a header may lie, below titles and blank lines
LINE_LIMIT = 2**26
_SEPARATORS = "\t;|,"
_QUOTED = r'"(?:[^"]|"")*"'
_SEPARATOR_HINT = re.compile(r"sep=(.)\s*", re.IGNORECASE)  # a first line that Excel understands


def read_lines(file: IO[str], names: Sequence[str] = ()) -> Iterator[Line]:
    """Every line that is not blank. In a file of one column a blank line is an empty cell."""
    texts = _bounded_lines(file)
    head = list(islice(texts, HEAD_LINES))
    hint, separator = _hint(head), _separator_of(head, names)
    for at, text in enumerate(head if separator else ()):
        if str(separator) in text or text.count('"') % 2:
            break
        head[at] = text.replace('"', "")  # in a title, where they need not follow CSV's rules
    lines = chain(["\n"] if hint else head[:1], head[1:], texts)
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines,
        delimiter=separator or ",",
        skipinitialspace=True,
        strict=True,
    )
    one_column = separator is None
    try:
        for cells in reader:
            if len(cells) > 1 or (cells and cells[0].strip()):
                one_column = len(cells) == 1
                yield Line(reader.line_num, cells)
            elif one_column:
                yield Line(reader.line_num, [""])
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: malformed CSV: {error}") from None


def find_separator(file: IO[str], names: Sequence[str] = ()) -> str:
    """The one that `read_lines` uses."""
    return _separator_of(list(islice(_bounded_lines(file), HEAD_LINES)), names) or ","


def patched(
    text: str, separator: str, width: int, changes: dict[int, str], added: list[str]
) -> str:
    """A row as it was typed, but with some cells changed, and others added after `width` cells."""
    body = text.rstrip("\r\n")
    if separator == " ":
        cells = re.findall(rf"{_QUOTED}|\S+", body)
    elif '"' in body:
        mark = re.escape(separator)
        cells = re.findall(rf"{mark}(\ufeff? *{_QUOTED}|[^{mark}]*)", separator + body)
    else:
        cells = body.split(separator)
    cells += [""] * (width - len(cells))
    for position, cell in changes.items():
        cells[position] = quoted(cell, separator)
    cells[width:width] = [quoted(cell, separator) for cell in added]
    return separator.join(cells) + text[len(body) :]


def quoted(cell: str, separator: str) -> str:
    is_plain = not (separator in cell or '"' in cell or "\n" in cell or "\r" in cell)
    return cell if is_plain and (cell or separator != " ") else '"' + cell.replace('"', '""') + '"'


def _hint(head: list[str]) -> re.Match[str] | None:
    return _SEPARATOR_HINT.fullmatch(head[0]) if head else None


def _separator_of(head: list[str], names: Sequence[str]) -> str | None:
    """`names` are the columns to expect. Under one of them alone, `low|mid` is one cell."""
    if hint := _hint(head):
        return hint[1]
    separator = _separator(head)
    if separator == "|" and "|" not in head[0] and Lookup(names).find(head[0]) is not None:
        return None
    spaces_separate = not any(" " in name for name in names)
    return separator or (" " if spaces_separate and _is_spaced(head) else None)


def _bounded_lines(file: IO[str]) -> Iterator[str]:
    while text := file.readline(LINE_LIMIT):
        if len(text) == LINE_LIMIT:
            raise InputError(f"a line is past the limit of {LINE_LIMIT:,} characters")
        yield text


def _separator(head: list[str]) -> str | None:
    """The separator that splits the most lines into the same number of cells."""
    unquoted = re.sub(r'"[^"]*"', "", "".join(head)).splitlines()

    def agreement(separator: str) -> tuple[int, int]:
        counts = [count for text in unquoted if (count := text.count(separator))]
        return max(map(counts.count, counts), default=0), len(counts)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best)[0] else None


def _is_spaced(head: list[str]) -> bool:
    widths = {len(text.split()) for text in head if text.strip()}
    return len(widths) == 1 and widths != {1}

"""CSV files as lines of cells, whichever separator they use."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO

from anympe_lightning.core.cells import Line
from anympe_lightning.core.errors import InputError

HEAD_LINES = 30  # how far down a header may lie, below titles and blank lines
LINE_LIMIT = 2**26
_SEPARATORS = "\t;|,"
_SEPARATOR_HINT = re.compile(r"sep=(.)\s*", re.IGNORECASE)  # a first line that Excel understands


def read_lines(file: IO[str], spaces_separate: bool = True) -> Iterator[Line]:
    """Every line that is not blank. In a file of one column a blank line is an empty cell."""
    texts = _bounded_lines(file)
    head = list(islice(texts, HEAD_LINES))
    hint = _SEPARATOR_HINT.fullmatch(head[0]) if head else None
    separator = hint[1] if hint else _separator(head)
    if separator is None and spaces_separate and _is_spaced(head):
        separator = " "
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

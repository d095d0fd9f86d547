"""CSV files as lines of cells, whichever separator they use."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import IO, TypeVar

from anympe_lightning.core.cells import Line, Lookup
from anympe_lightning.core.coded import Coded, split_rows
from anympe_lightning.core.errors import InputError

Result = TypeVar("Result")

HEAD_LINES = 30  # how far down a header may lie, below titles and blank lines
LINE_LIMIT = 2**26
_SEPARATORS = "\t;|,"
_QUOTED = r'"(?:[^"]|"")*"'
_SEPARATOR_HINT = re.compile(r"sep=(.)\s*", re.IGNORECASE)  # a first line that Excel understands


class Lines(Iterator[Line]):
    """Every line that is not blank. In a file of one column a blank line is an empty cell."""

    def __init__(self, file: IO[str], names: Sequence[str] = ()) -> None:
        self._texts = _bounded_lines(file)
        head = list(islice(self._texts, HEAD_LINES))
        hint, separator = _hint(head), _separator_of(head, names)
        for at, text in enumerate(head if separator else ()):
            if str(separator) in text or text.count('"') % 2:
                break
            head[at] = text.replace('"', "")  # in a title, where they need not follow CSV's rules
        self._ahead = deque(["\n", *head[1:]] if hint else head)
        self._separator, self._number = separator, 0
        self._lines, self._unread = self._parsed(), deque[Line]()

    def __next__(self) -> Line:
        return self._unread.popleft() if self._unread else next(self._lines)

    def unread(self, lines: Sequence[Line]) -> None:
        self._unread.extendleft(reversed(lines))

    def take_plain(
        self, count: int, width: int, convert: Callable[[Coded], Result | None]
    ) -> Result | None:
        """A quick way through the next lines. If they or `convert` refuse it, they stay unread."""
        if self._unread or self._ahead or self._separator in (None, " ") or width < 2:
            return None
        texts = list(islice(self._texts, count))
        coded = split_rows(texts, str(self._separator), width) if texts else None
        if coded is None or (result := convert(coded)) is None:
            self._ahead.extend(texts)
            return None
        self._number += len(texts)
        return result

    def _counted(self) -> Iterator[str]:
        while text := self._ahead.popleft() if self._ahead else next(self._texts, ""):
            self._number += 1
            yield text.strip() if self._separator == " " else text

    def _parsed(self) -> Iterator[Line]:
        one_column, separator = self._separator is None, self._separator or ","
        reader = csv.reader(
            self._counted(), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                if len(cells) > 1 or (cells and cells[0].strip()):
                    one_column = len(cells) == 1
                    yield Line(self._number, cells)
                elif one_column:
                    yield Line(self._number, [""])
        except csv.Error as error:
            raise InputError(f"line {self._number}: malformed CSV: {error}") from None


def find_separator(file: IO[str], names: Sequence[str] = ()) -> str:
    """The one that `Lines` uses."""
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

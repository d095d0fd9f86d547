"""Find the header of a CSV, where there may be no model to say what the names are."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from anympe_lightning.core.cells import Line, Lookup, folded, is_words, loose_key, unprotect
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.numbers import NumberStyle
from anympe_lightning.formats.tables.delimited import HEAD_LINES
from anympe_lightning.formats.tables.tallies import Tally, count_texts, require_learnable_width

_ADVICE = "give the header's line number with --header, or 0 if there is none"


class Survey(NamedTuple):
    names: list[str] | None
    first_line: int  # where the rows may begin
    tallies: list[Tally]
    header_cells: int = 0


def survey(lines: Iterator[Line], header_line: int | None, known: Sequence[str]) -> Survey:
    """Names that are not `known` are told from labels by not coming back down their column."""
    lines = (line for line in lines if line.filled and line.number >= (header_line or 0))
    head = list(islice(lines, HEAD_LINES))
    if not head:
        raise InputError("expected rows, found none")
    require_learnable_width(max(len(line.cells) for line in head))
    if header_line is None and (header_line := _line_of_names(head, known)):
        head = [line for line in head if line.number >= header_line]
    above_rows = head[: 1 if header_line else None] if header_line != 0 else []
    for at, (top, first) in enumerate(zip(above_rows, head[1:], strict=False)):
        if _lacks_a_name_for_row_names(top, first):
            counts = count_texts(
                (line.cells for line in chain(head[at + 1 :], lines)), len(first.cells)
            )
            names = [unprotect(name.strip()) for name in ["", *top.cells]]
            return Survey(names, top.number + 1, counts, len(top.cells))
        if len(top.cells) == len(first.cells) > 1:
            break
    top, *below = _without_titles(head) if header_line is None else head
    counts = count_texts((line.cells for line in chain(below, lines)), len(top.cells))
    if _is_header(top, below, counts) if header_line is None else header_line:
        names = [unprotect(name.strip()) for name in top.cells]
        return Survey(names, top.number + 1, counts, len(names))
    for text, seen in zip(top.cells, counts, strict=True):
        seen[text] += 1
    return Survey(None, top.number - sum(text.count("\n") for text in top.cells), counts)


def _lacks_a_name_for_row_names(top: Line, first: Line) -> bool:
    """As R's `write.table` leaves a header: one cell short, above rows numbered from 1."""
    is_short = 1 < top.filled == len(top.cells) == len(first.cells) - 1
    return is_short and first.cells[0] == "1" and all(map(is_words, top.cells))


def _line_of_names(head: list[Line], known: Sequence[str]) -> int | None:
    names = Lookup(known)
    counts = [len(set(map(names.find, line.cells)) - {None}) for line in head]
    line = head[counts.index(max(counts))]
    return line.number if 2 * max(counts) > min(line.filled, len(known)) else None


def _without_titles(head: list[Line]) -> list[Line]:
    """A title is shorter than the rows, or mostly empty."""
    fullest = max(line.filled for line in head)
    widths = Counter(max(_filled(line)) + 1 for line in head if 2 * line.filled > fullest)
    width = widths.most_common(1)[0][0]

    def is_title(line: Line) -> bool:
        place, text = next(iter(_filled(line).items()))
        if len(line.cells) < width:
            return is_words(text) or len(line.cells) == 1
        is_label = any(row is not line and _filled(row).get(place) == text for row in head)
        return 2 * line.filled <= fullest and is_words(text) and not is_label

    return head[next(at for at, line in enumerate(head) if not is_title(line)) :]


def _is_header(top: Line, below: list[Line], counts: list[Tally]) -> bool:
    texts = _filled(top)
    columns = [_keyed(seen.items()) for seen in counts]
    new = [text for place, text in texts.items() if not columns[place][loose_key(text)]]
    if len(texts) > 2 and list(texts.values()) == [str(i) for i in range(len(texts))]:
        return texts[max(texts)] in new  # pandas' default names
    if 2 * len(new) > len(texts) and any(map(is_words, new)):
        if below and not _has_number(below[0]) and _could_be_names(below[0], columns, own_count=1):
            raise InputError(
                f"line {top.number} or line {below[0].number} may be the header; {_ADVICE}"
            )
        return True
    if any(map(is_words, new)) or _could_be_names(top, columns, own_count=0):
        raise InputError(f"line {top.number} may be the header or a row; {_ADVICE}")
    if sum(map(is_words, texts.values())) * 2 > len(texts):
        warnings.warn(
            f"line {top.number} was read as a row, because its texts come back below it. If it "
            f"is the header, remove any repeats of it and add --header {top.number}",
            stacklevel=2,
        )
    return False


def _could_be_names(line: Line, columns: list[Counter[str | float]], own_count: int) -> bool:
    """Whether no text of the line recurs, in columns whose other texts vary and do recur."""
    keys = {place: loose_key(text) for place, text in _filled(line).items()}
    return 1 < len(set(keys.values())) == len(keys) and all(
        place < len(columns)
        and columns[place][key] == own_count
        and len(columns[place]) >= 2 + own_count
        and max(columns[place].values()) > 1
        for place, key in keys.items()
    )


def _has_number(line: Line) -> bool:
    return not all(math.isnan(NumberStyle().read(text)) for text in line.cells)


def _filled(line: Line) -> dict[int, str]:
    return {place: folded(text) for place, text in enumerate(line.cells) if text.strip()}


def _keyed(counts: Iterable[tuple[str, int]]) -> Counter[str | float]:
    keyed: Counter[str | float] = Counter()
    for text, count in counts:
        keyed[loose_key(text)] += count
    return keyed

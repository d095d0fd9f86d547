"""Rows to learn from, where the file itself decides the variables and their labels."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from anympe_lightning.compiled import Array
from anympe_lightning.errors import InputError, located
from anympe_lightning.formats import binary_tables, cells
from anympe_lightning.formats.columns import ID_NAMES
from anympe_lightning.formats.datasets import resolve_rows
from anympe_lightning.formats.delimited import HEAD_LINES, read_lines
from anympe_lightning.formats.files import PathLike, format_suffix, reading
from anympe_lightning.formats.query_files import read_queries
from anympe_lightning.queries import UNKNOWN
from anympe_lightning.variables import Variables

MOST_LABELS = 256  # beyond this a column is surely a measurement or an id
CHUNK = 4096


def read_training_rows(
    source: PathLike, ignored: Sequence[str] = (), seed: int = 0
) -> tuple[Variables, Array]:
    path = resolve_rows(source)
    header, counts = _survey(path)
    with located(path):
        variables = _variables(header, counts, ignored)
    return variables, complete_rows(path, variables, ignored, seed)


def complete_rows(
    path: PathLike, variables: Variables, ignored: Sequence[str] = (), seed: int = 0
) -> Array:
    """Empty rows are skipped, and other empty cells are drawn from their column."""
    rows, rng = read_queries(path, variables, ignored).evidence, np.random.default_rng(seed)
    rows = rows[(rows != UNKNOWN).any(1)]
    if len(rows) == 0:
        raise InputError(f"{path}: expected rows, found none")
    if missing := np.count_nonzero(rows == UNKNOWN):
        warnings.warn(
            f"{path}: {missing} empty cells were drawn at random from their columns", stacklevel=2
        )
        for name, column in zip(variables.names, rows.T, strict=True):
            known = column != UNKNOWN
            if not known.any():
                raise InputError(f"{path}: column {name} has no values")
            column[~known] = rng.choice(column[known], np.count_nonzero(~known))
    return rows


def _survey(path: PathLike) -> tuple[list[str] | None, list[Counter[str]]]:
    """The header, if there is one, and how often each text occurs in each column."""
    suffix = format_suffix(path)
    if suffix == ".npy":
        array = binary_tables.npy_rows(path)
        return None, [
            Counter(map(str, np.unique(column[column >= 0]).tolist())) for column in array.T
        ]
    if suffix == ".parquet":
        frames = binary_tables.parquet_frames(path, CHUNK)
        first = next(frames)
        texts = (
            f.astype(object).where(f.notna(), "").map(str).to_numpy().tolist()
            for f in chain([first], frames)
        )
        return list(first.columns), _count(chain.from_iterable(texts), first.shape[1])
    with reading(path) as file:
        lines = read_lines(file)
        head = [line for line in islice(lines, HEAD_LINES) if line.filled]
        if not head:
            raise InputError("expected rows, found none")
        fullest = max(line.filled for line in head)
        width = Counter(len(line.cells) for line in head if 2 * line.filled > fullest).most_common(
            1
        )[0][0]
        while _is_title(head[0].cells, head[0].filled, width, fullest):
            head.pop(0)
        top = head[0].cells
        counts = _count((line.cells for line in chain(head[1:], lines)), len(top))
    recurs = [
        any(cells.folded(t) == cells.folded(n) for t in seen)
        for n, seen in zip(top, counts, strict=True)
    ]
    words = [again for name, again in zip(top, recurs, strict=True) if cells.is_words(name)]
    numbered = len(top) > 2 and top == [str(i) for i in range(len(top))] and not recurs[-1]
    if numbered or 2 * sum(words) < len(words):
        return [cells.unprotect(name.strip()) for name in top], counts
    for text, seen in zip(top, counts, strict=True):
        seen[text] += 1
    return None, counts


def _is_title(texts: list[str], filled: int, width: int, fullest: int) -> bool:
    sparse = 2 * filled <= fullest and cells.is_words(texts[0])
    return sparse or (len(texts) < width and cells.is_words(texts[0]))


def _count(rows: Iterator[list[str]], width: int) -> list[Counter[str]]:
    counts: list[Counter[str]] = [Counter() for _ in range(width)]
    while chunk := list(islice(rows, CHUNK)):
        for seen, column in zip(counts, zip_longest(*chunk, fillvalue=""), strict=False):
            if len(seen) <= 8 * MOST_LABELS:
                seen.update(column)
    return counts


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
                labels.append(_labels(seen))
            names.append(name)
    return Variables(map(len, labels), names, labels)


def _labels(seen: Counter[str]) -> list[str]:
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
        number = cells.as_number(text)
        whole = number is not None and number.is_integer() and not text.isdigit()
        labels.append(str(int(number or 0)) if whole else text)
    return ["0", "1"] if labels in (["0"], ["1"]) else labels

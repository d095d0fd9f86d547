"""Rows to learn from, where the file itself decides the variables and their labels."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice

import numpy as np

from anympe_lightning.core import cells
from anympe_lightning.core.columns import ID_NAMES, Columns
from anympe_lightning.core.errors import InputError, listing, located
from anympe_lightning.core.files import PathLike, format_suffix, reading
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables import binary_tables
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.delimited import read_lines
from anympe_lightning.formats.tables.headers import CHUNK, count_texts, survey
from anympe_lightning.formats.tables.query_files import read_queries
from anympe_lightning.runtime.compiled import Array

MOST_LABELS = 256  # beyond this a column is surely a measurement or an id


def read_training_rows(
    source: PathLike, ignored: Sequence[str] = (), seed: int = 0, header_line: int | None = None
) -> tuple[Variables, Array]:
    """`header_line` counts from 1; 0 says that there is no header, and None looks for one."""
    path = resolve_rows(source)
    if format_suffix(path) in (".npy", ".parquet"):
        header, counts = _survey_binary(path)
        with located(path):
            variables = _variables(header, counts, ignored)
        return variables, complete_rows(path, variables, ignored, seed)
    with reading(path) as file:
        header, first_line, counts = survey(read_lines(file), header_line)
        variables = _variables(header, counts, ignored)
        columns = Columns(header or variables.names, variables, ignored, "line")
        file.seek(0)
        lines = (line for line in read_lines(file) if line.filled and line.number >= first_line)
        chunks = iter(lambda: list(islice(lines, CHUNK)), [])
        rows = np.concatenate([columns.queries(chunk).evidence for chunk in chunks])
    return variables, _completed(path, rows, variables, seed)


def complete_rows(
    path: PathLike, variables: Variables, ignored: Sequence[str] = (), seed: int = 0
) -> Array:
    return _completed(path, read_queries(path, variables, ignored).evidence, variables, seed)


def _completed(path: PathLike, rows: Array, variables: Variables, seed: int) -> Array:
    """Empty rows are skipped, and other unknown cells are drawn from their column."""
    rows, rng = rows[(rows != UNKNOWN).any(1)], np.random.default_rng(seed)
    if len(rows) == 0:
        raise InputError(f"{path}: expected rows, found none")
    if (missing := (rows == UNKNOWN).sum(0)).any():
        names = listing([variables.names[column] for column in np.flatnonzero(missing)])
        warnings.warn(
            f"{path}: {missing.sum()} empty cells (or NA, NaN, null, ?) in {names} were drawn at "
            "random from their columns; if such a text is a label, rename it",
            stacklevel=2,
        )
        for name, column in zip(variables.names, rows.T, strict=True):
            known = column != UNKNOWN
            if not known.any():
                raise InputError(f"{path}: column {name} has no values")
            column[~known] = rng.choice(column[known], np.count_nonzero(~known))
    return rows


def _survey_binary(path: PathLike) -> tuple[list[str] | None, list[Counter[str]]]:
    if format_suffix(path) == ".npy":
        array = binary_tables.npy_rows(path)
        return None, [
            Counter(map(str, np.unique(column[column >= 0]).tolist())) for column in array.T
        ]
    frames = binary_tables.parquet_frames(path, CHUNK)
    first = next(frames)
    texts = (
        f.astype(object).where(f.notna(), "").map(str).to_numpy().tolist()
        for f in chain([first], frames)
    )
    return list(first.columns), count_texts(chain.from_iterable(texts), first.shape[1])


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

"""Write answers, or plain rows, a batch at a time: CSV, Parquet, .npy or a UAI result."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.cells import protect
from anympe_lightning.core.coded import Coded, joined_rows
from anympe_lightning.core.columns import result_columns
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, format_suffix, require_writable, writing
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.delimited import quoted
from anympe_lightning.runtime.compiled import Array

Batch = tuple[Answers | Array, dict[str, Array]]  # answers or plain rows, and carried columns

_BINARY = (".parquet", ".npy")
_EMPTY_LINE = '""'  # a row of one empty cell, which readers would skip if it were blank


def require_output(path: PathLike, has_confidence: bool = False) -> None:
    suffix = format_suffix(path)
    if has_confidence and suffix in (".npy", ".mpe", ".mmap"):
        raise InputError(f"{path}: a {suffix} file holds only states, and so no --confidence")
    if suffix in _BINARY and Path(path).suffix.lower() != suffix:
        raise InputError(f"{path}: a {suffix} file cannot be compressed")
    if suffix in (".xlsx", ".xls", ".json", ".npz", ".pkl", ".ckpt", ".uai", ".bif", ".evid"):
        raise InputError(
            f"{path}: expected a name that ends in .csv, .tsv, .parquet, .npy, .MPE or .MMAP"
        )
    require_writable(path)


def write_batches(
    path: PathLike, variables: Variables, batches: Iterable[Batch], summed: Array | bool = False
) -> None:
    """The file appears only once every batch is in it. `summed` marks what marginal MAP sums out."""
    suffix = format_suffix(path)
    with writing(path, binary=suffix in _BINARY) as file:
        if suffix == ".parquet":
            _write_parquet(file, variables, batches)
        elif suffix == ".npy":
            _write_npy(file, variables, batches)
        elif suffix == ".mpe":
            file.write("MPE\n")
            for rows in _plain_rows(batches):
                np.savetxt(file, np.insert(rows.astype(int), 0, len(variables), axis=1), "%d")
        elif suffix == ".mmap":
            file.write("MMAP\n")
            chosen = np.flatnonzero(~np.broadcast_to(summed, len(variables)))
            for rows in _plain_rows(batches):
                for row in rows[:, chosen]:
                    print(len(chosen), *np.c_[chosen, row].ravel(), file=file)
        else:
            write_csv(file, variables, batches, "\t" if suffix == ".tsv" else ",")


def _plain_rows(batches: Iterable[Batch]) -> Iterator[Array]:
    for content, _ in batches:
        yield np.maximum(content.states if isinstance(content, Answers) else content, UNKNOWN)


def _write_npy(file: IO[Any], variables: Variables, batches: Iterable[Batch]) -> None:
    def write_header(count: int) -> None:  # NumPy pads it to one length whatever the count
        header = {"descr": "<i2", "fortran_order": False, "shape": (count, len(variables))}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)

    write_header(count := 0)
    for rows in _plain_rows(batches):
        file.write(rows.astype("<i2").tobytes())
        count += len(rows)
    write_header(count)


def _write_parquet(file: IO[Any], variables: Variables, batches: Iterable[Batch]) -> None:
    import pyarrow.parquet

    from anympe_lightning.core.frames import answers_frame, rows_frame

    writer = None
    with ExitStack() as stack:
        for content, carried in batches:
            frame = (
                answers_frame(content, variables, carried)
                if isinstance(content, Answers)
                else rows_frame(content, variables, carried)
            )
            table = pyarrow.Table.from_pandas(frame, preserve_index=False)
            if writer is None:  # a carried column that starts empty has no type yet
                fields = [
                    field.with_type(pyarrow.string()) if field.type == pyarrow.null() else field
                    for field in table.schema
                ]
                schema = pyarrow.schema(fields, table.schema.metadata)
                writer = stack.enter_context(pyarrow.parquet.ParquetWriter(file, schema))
            writer.write_table(table.cast(writer.schema))


def write_csv(
    file: IO[Any], variables: Variables, batches: Iterable[Batch], separator: str
) -> None:
    def in_cells(texts: Iterable[object]) -> list[str]:
        return [quoted(_text(text), separator) for text in texts]

    labels = in_cells([text for states in variables.labels for text in ["", *states]])
    first_states = (variables.offsets[:-1] + np.arange(1, len(variables) + 1)).astype(np.int32)
    for index, (content, carried) in enumerate(batches):
        rows = content.states if isinstance(content, Answers) else content
        texts_of = {name: in_cells(column) for name, column in carried.items()}
        passed = [name for name in carried if name not in variables.names]
        before = list(map(texts_of.pop, passed))
        results = (
            result_columns(content, variables, carried) if isinstance(content, Answers) else {}
        )
        if index == 0:
            print(*in_cells([*passed, *variables.names, *results]), sep=separator, file=file)
        cells = Coded(np.maximum(rows, UNKNOWN) + first_states, labels.copy())
        for name, typed in texts_of.items():
            own = np.flatnonzero(list(map(bool, typed)))
            cells.codes[own, variables.names.index(name)] = len(cells.texts) + own
            cells.texts.extend(typed)
        parts = *before, joined_rows(cells, separator), *map(_result_texts, results.values())
        lines = map(separator.join, zip(*parts, strict=True))
        file.write("".join([f"{line or _EMPTY_LINE}\n" for line in lines]))


def _text(cell: object) -> str:
    return "" if cell is None or cell != cell else protect(str(cell))


def _result_texts(values: Array) -> list[str]:
    return ["" if value != value else str(value) for value in values.tolist()]

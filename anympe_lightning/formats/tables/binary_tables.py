"""Parquet and .npy files of rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, reading
from anympe_lightning.runtime.compiled import Array

if TYPE_CHECKING:
    import pandas as pd


def parquet_frames(path: PathLike, size: int) -> Iterator["pd.DataFrame"]:
    """At least one frame. Errors that the consumer raises are its own to place."""
    import pyarrow
    import pyarrow.parquet

    with reading(path, binary=True) as file:
        try:
            table = pyarrow.parquet.ParquetFile(file)
            names = [
                name for name in table.schema_arrow.names if not name.startswith("__index_level")
            ]
            empty = [table.schema_arrow.empty_table().select(names)]
            for batch in (
                table.iter_batches(size, columns=names) if table.metadata.num_rows else empty
            ):
                yield batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
        except pyarrow.ArrowException as error:
            raise InputError(f"expected a Parquet file: {error}") from None


def npy_rows(path: PathLike) -> Array:
    """Mapped, not read, so its size costs no memory."""
    with reading(path, binary=True):
        try:
            rows = np.lib.format.open_memmap(path, "r")
        except (ValueError, SyntaxError):
            raise InputError("expected a whole, uncompressed .npy array with no pickles") from None
        if rows.dtype.kind not in "iubf" or rows.ndim not in (1, 2):
            raise InputError(f"expected rows of numbers, found {rows.dtype} of shape {rows.shape}")
        return np.atleast_2d(rows)

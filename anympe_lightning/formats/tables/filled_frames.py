"""Fill the holes of a frame, or of a Parquet file, with values of each column's own type."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Number
from typing import IO, Any

import numpy as np
import pandas as pd

from anympe_lightning.core.cells import Lookup, loose_key
from anympe_lightning.core.files import PathLike, reading
from anympe_lightning.core.filled import Filled
from anympe_lightning.core.frames import frame_header
from anympe_lightning.core.numbers import NumberStyle


def filled_frame(
    frame: pd.DataFrame, filled: Filled, positions: dict[int, int], examples: dict[int, Any]
) -> pd.DataFrame:
    """`examples` has a value of each variable, for the type of a column that has none."""
    result = frame.copy()
    for position, column in _filled_columns(frame, filled, positions, examples):
        result.isetitem(position, column.set_axis(frame.index))
    added = filled.added_columns(positions, frame_header(frame))
    more = pd.DataFrame({name: values for name, (values, _) in added.items()}, frame.index)
    return pd.concat([result, more], axis=1) if added else result


def copy_parquet(
    source: PathLike, file: IO[Any], filled: Filled, positions: dict[int, int]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    with reading(source, binary=True) as original:
        table = pyarrow.parquet.read_table(original)
    places = [
        at for at, name in enumerate(table.column_names) if not name.startswith("__index_level")
    ]
    for variable, position in positions.items():
        at, field = places[position], table.field(places[position])
        frame = table.select([at]).to_pandas(ignore_metadata=True, integer_object_nulls=True)
        for _, column in _filled_columns(frame, filled, {variable: 0}, {}):
            values = pa.array(column, from_pandas=True)
            try:
                values = values.cast(field.type)
            except pa.ArrowException:  # an empty column, whose type was a guess
                field = field.with_type(values.type)
            table = table.set_column(at, field, values)
    for name, (values, _) in filled.added_columns(positions, table.column_names).items():
        table = table.append_column(name, pa.array(values, from_pandas=True))
    pyarrow.parquet.write_table(table, file)


def first_value(column: pd.Series) -> Any:
    return next(iter(column.dropna()), None)


def _filled_columns(
    frame: pd.DataFrame, filled: Filled, positions: dict[int, int], examples: dict[int, Any]
) -> Iterator[tuple[int, pd.Series]]:
    binned = filled.variables.binned
    for variable, position in positions.items():
        column, holes = frame.iloc[:, position].reset_index(drop=True), filled.holes[:, variable]
        if not holes.any():
            continue
        example = first_value(column[~holes])
        example = examples.get(variable) if example is None else example
        if variable in binned:
            numbers = filled.numbers[holes, list(binned).index(variable)].tolist()
            values = _typed_numbers(numbers, binned[variable].style, column[~holes], example)
        else:
            labels = _typed_labels(filled.variables.labels[variable], column[~holes], example)
            values = [labels[state] for state in filled.states[holes, variable].tolist()]
        yield position, _with_values(column, holes, values)


def _typed_numbers(
    numbers: list[float], style: NumberStyle, given: pd.Series, example: Any
) -> list[Any]:
    """Of the type of the column's own numbers, beside which it may hold some stray text."""
    if given.dtype == object:
        example = next((value for value in given if isinstance(value, Number)), example)
    if isinstance(example, str):
        return list(map(style.write, numbers))
    if isinstance(example, Integral) and (style.decimals == 0 or given.dtype.kind in "iu"):
        return list(map(round, numbers))
    rounded = [round(number, style.decimals) for number in numbers]
    return list(map(Decimal, map(repr, rounded))) if isinstance(example, Decimal) else rounded


def _typed_labels(labels: Sequence[str], given: pd.Series, example: Any) -> list[Any]:
    """The column's own value for each label; for one that it lacks, a value of the same type."""
    is_category = isinstance(given.dtype, pd.CategoricalDtype)
    own = given.cat.categories.to_series() if is_category else given.dropna()
    texts, lookup = own.astype(str), Lookup(labels)
    first = ~texts.duplicated().to_numpy()
    found = {
        lookup.find(text): value
        for text, value in zip(texts[first][::-1], own[first][::-1], strict=True)
    }
    return [found[at] if at in found else _like(text, example) for at, text in enumerate(labels)]


def _like(text: str, example: Any) -> Any:
    key = loose_key(text)
    if isinstance(key, str) or isinstance(example, str):
        return pd.Timestamp(text) if isinstance(example, pd.Timestamp) else text
    if isinstance(example, bool | np.bool_) or text.lower() in ("true", "false"):
        return bool(key)
    is_whole = key % 1 == 0 and not isinstance(example, float)
    return (int(key) if is_whole else key) if isinstance(example, Number | None) else text


def _with_values(column: pd.Series, holes: Any, values: list[Any]) -> pd.Series:
    cells = column.to_numpy(object, copy=True)
    cells[holes] = values
    result, dtype = pd.Series(cells, dtype=object, name=column.name), column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        new = [value for value in dict.fromkeys(values) if value not in dtype.categories]
        return result.astype(column.cat.add_categories(new).dtype)
    # The type of a column that has nothing but holes is a guess, and any may be too narrow.
    is_other = isinstance(values[0], str | bool | pd.Timestamp) and dtype.kind in "fiu"
    is_fraction = dtype.kind in "iu" and any(isinstance(v, float) and v % 1 for v in values)
    with suppress(TypeError, ValueError, OverflowError, NotImplementedError):
        if not (is_other or is_fraction) and (typed := result.astype(dtype))[holes].notna().all():
            return typed
    return result.infer_objects()

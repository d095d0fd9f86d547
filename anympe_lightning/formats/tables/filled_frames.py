"""Fill the holes of a frame, or of a Parquet file, with values of each column's own type."""

from collections.abc import Iterator, Sequence
from numbers import Number
from typing import IO, Any

import numpy as np
import pandas as pd

from anympe_lightning.core.cells import Lookup, loose_key
from anympe_lightning.core.files import PathLike, reading
from anympe_lightning.core.filled import Filled
from anympe_lightning.core.frames import frame_header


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
            style, numbers = (
                binned[variable].style,
                filled.numbers[holes, list(binned).index(variable)],
            )
            decimals = 0 if isinstance(example, int) and column.dtype != object else style.decimals
            values = [round(number, decimals) for number in numbers.tolist()]
            if isinstance(example, str):
                values = list(map(style.write, values))
            elif example is not None and not (isinstance(example, int) and decimals):
                values = [type(example)(repr(v) if decimals else int(v)) for v in values]
        else:
            labels = _typed_labels(filled.variables.labels[variable], column[~holes], example)
            values = [labels[state] for state in filled.states[holes, variable].tolist()]
        yield position, _with_values(column, holes, values)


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
    # pandas gives a column of nothing but holes the type float, whatever it should hold.
    is_guess = dtype.kind == "f" and isinstance(values[0], str | bool | pd.Timestamp)
    return result.infer_objects() if is_guess else result.astype(dtype)

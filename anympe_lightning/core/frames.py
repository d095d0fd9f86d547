"""Queries and answers as pandas data frames."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.cells import Line, Lookup, loose_key
from anympe_lightning.core.columns import Columns, result_columns
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.queries import Queries, as_rows, joined
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array

CHUNK = 4096  # rows held as text at a time


def frame_header(frame: pd.DataFrame) -> list[str]:
    return [str(name) for name in frame.columns]


def frame_lines(frame: pd.DataFrame, first_row: int = 1) -> Iterator[Line]:
    """Each row as the cells of its CSV, so that frames and files are read by the same rules."""
    for start in range(0, len(frame), CHUNK):
        part = frame.iloc[start : start + CHUNK]
        texts = np.where(part.isna().to_numpy(bool), "", part.astype(str).to_numpy(object))
        for row, cells in enumerate(texts.tolist(), first_row + start):
            yield Line(row, cells)


def frame_queries(
    frame: pd.DataFrame,
    variables: Variables,
    carry: Sequence[str] = (),
    first_row: int = 1,
    unseen: str = "error",
    partial: bool = False,
) -> Queries:
    header = variables.names if _goes_by_position(frame, variables) else frame_header(frame)
    columns = Columns(header, variables, carry, "row", unseen, partial)
    frame = _spelt_as_labels(frame, columns)
    evidence, carried, weights = joined(
        columns.queries(list(frame_lines(frame.iloc[at : at + CHUNK], first_row + at)))
        for at in range(0, max(len(frame), 1), CHUNK)
    )
    own = {name: frame.iloc[:, at].to_numpy() for name, at in columns.carried.items()}
    return Queries(evidence, carried | own, weights)


def _spelt_as_labels(frame: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """A model may hold dates with their time, and float32 with all of float64's digits."""
    frame = frame.copy(deep=False)
    for variable, position in columns.positions.items():
        column = frame.iloc[:, position]
        if column.dtype.kind in "Mm" or column.dtype in (np.float32, np.float16):
            texts = column.astype(object).map(str, na_action="ignore")
            labelled = texts.isin(columns.variables.labels[variable])
            frame.isetitem(position, texts.where(labelled | column.isna(), column.astype(str)))
    return frame


def frame_states(frame: pd.DataFrame, variables: Variables) -> Array:
    """[rows, variables] state indices of a frame to be scored; see `Model.log_score`."""
    by_position = _goes_by_position(frame, variables)
    numbers = _numbers(frame) if _is_bare(frame, variables) else None
    if numbers is not None and (by_position or _cannot_be_labels(numbers, variables)):
        return as_rows(numbers, variables)
    if not by_position:
        frame = _variable_columns(frame, variables)
    is_numbered = all(map(_is_numbered, variables.labels)) and not variables.reading
    if is_numbered and (numbers := _numbers(frame)) is not None:
        return as_rows(numbers, variables)
    return frame_queries(frame, variables).evidence


def _is_bare(frame: pd.DataFrame, variables: Variables) -> bool:
    """Whether it could be `pd.DataFrame(array)`, with a column for each variable."""
    return list(frame.columns) == list(range(len(variables)))


def _goes_by_position(frame: pd.DataFrame, variables: Variables) -> bool:
    """A model learned from a bare frame has its column numbers as names, and goes by those."""
    return _is_bare(frame, variables) and set(frame_header(frame)) != set(variables.names)


def _is_numbered(labels: tuple[str, ...]) -> bool:
    return labels == tuple(map(str, range(len(labels))))


def _cannot_be_labels(numbers: Array, variables: Variables) -> bool:
    """Whether a variable labelled with words has a number. The names are column numbers."""
    return any(
        all(isinstance(loose_key(label), str) for label in labels)
        and not np.isnan(numbers[:, int(name)]).all()
        for name, labels in zip(variables.names, variables.labels, strict=True)
    )


def _numbers(frame: pd.DataFrame) -> Array | None:
    try:
        return np.where(frame.isna().to_numpy(bool), np.nan, frame.to_numpy()).astype(float)
    except (TypeError, ValueError):
        return None


def _variable_columns(frame: pd.DataFrame, variables: Variables) -> pd.DataFrame:
    """A column for each variable, in the model's order; an empty one for an absent variable."""
    header, names = frame_header(frame), Lookup(variables.names)
    exact, positions, others = set(header) & set(variables.names), {}, []
    for position, text in enumerate(header):
        variable = names.find(text)
        if variable is None or (text not in exact and variables.names[variable] in exact):
            others.append(text)
        elif variables.names[variable] in positions:
            raise InputError(f"the column {text!r} occurs twice")
        else:
            positions[variables.names[variable]] = position
    others = [text for text in others if text not in variables.reading.passed]
    if others and (absent := [name for name in variables.names if name not in positions]):
        raise InputError(
            f"the column {others[0]!r} is no variable of the model. Such columns are ignored only "
            f"beside a column for each variable; found none for {listing(absent)}"
        )
    chosen = frame.iloc[:, list(positions.values())].set_axis(list(positions), axis=1)
    return chosen.reindex(columns=list(variables.names))


def rows_frame(rows: Array, variables: Variables, carried: dict[str, Array]) -> pd.DataFrame:
    """Numbered states become nullable integers, labelled ones categories, and bins floats."""
    columns: dict[str, object] = {k: v for k, v in carried.items() if k not in variables.names}
    for name, labels, states in zip(variables.names, variables.labels, rows.T, strict=True):
        typed = carried.get(name, np.array([], object))
        own = np.flatnonzero(typed != "")
        if bins := variables.reading.bins.get(name):
            columns[name] = numbers = np.where(states < 0, np.nan, bins.medians[states.clip(0)])
            numbers[own] = list(map(bins.style.read, typed[own]))
        elif _is_numbered(labels):
            columns[name] = pd.arrays.IntegerArray(states.copy(), states < 0)
        else:
            texts = pd.Index([*labels, *variables.reading.spellings.get(name, ())])
            codes = np.maximum(states, -1)
            codes[own] = texts.get_indexer(typed[own])
            columns[name] = pd.Categorical.from_codes(codes, texts)
    return pd.DataFrame(columns)


def answers_frame(
    answers: Answers, variables: Variables, carried: dict[str, Array]
) -> pd.DataFrame:
    results = pd.DataFrame(result_columns(answers, variables, carried))
    return pd.concat([rows_frame(answers.states, variables, carried), results], axis=1)


def marginals_frame(shares: Array, variables: Variables) -> pd.DataFrame:
    pairs = [
        (name, label)
        for name, own in zip(variables.names, variables.labels, strict=True)
        for label in own
    ]
    return pd.DataFrame(
        shares, columns=pd.MultiIndex.from_tuples(pairs, names=["variable", "state"])
    )

"""Queries and answers as pandas data frames."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.cells import Line
from anympe_lightning.core.columns import Columns, result_names
from anympe_lightning.core.queries import Queries
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array


def frame_queries(
    frame: pd.DataFrame, variables: Variables, carry: Sequence[str] = (), first_row: int = 1
) -> Queries:
    header = [str(name) for name in frame.columns]
    if list(frame.columns) == list(range(len(variables))):  # a frame made from a bare array
        header = list(variables.names)
    columns = Columns(header, variables, carry, "row")
    texts = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    lines = [Line(first_row + row, list(map(str, cells))) for row, cells in enumerate(texts)]
    carried = {name: frame.iloc[:, at].to_numpy() for name, at in columns.carried.items()}
    return Queries(columns.queries(lines).evidence, carried)


def rows_frame(rows: Array, variables: Variables, carried: dict[str, Array]) -> pd.DataFrame:
    """Numbered states become nullable integers, and labelled ones categories."""
    columns: dict[str, object] = dict(carried)
    for name, labels, states in zip(variables.names, variables.labels, rows.T, strict=True):
        if labels == tuple(map(str, range(len(labels)))):
            columns[name] = pd.arrays.IntegerArray(states.copy(), states < 0)
        else:
            columns[name] = pd.Categorical.from_codes(np.maximum(states, -1), pd.Index(labels))
    return pd.DataFrame(columns)


def answers_frame(
    answers: Answers, variables: Variables, carried: dict[str, Array]
) -> pd.DataFrame:
    values = answers.log_score, answers.upper_bound, answers.status
    results = pd.DataFrame(dict(zip(result_names(variables, carried), values, strict=True)))
    return pd.concat([rows_frame(answers.states, variables, carried), results], axis=1)

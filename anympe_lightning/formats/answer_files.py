"""Write answers, or plain rows, a batch at a time."""

import csv
from collections.abc import Iterable

import numpy as np

from anympe_lightning.answers import Answers
from anympe_lightning.compiled import Array
from anympe_lightning.formats.cells import protect
from anympe_lightning.formats.columns import result_names
from anympe_lightning.formats.files import PathLike, writing
from anympe_lightning.variables import Variables

Batch = tuple[Answers | Array, dict[str, Array]]  # answers or plain rows, and carried columns


def write_batches(path: PathLike, variables: Variables, batches: Iterable[Batch]) -> None:
    """The file appears only once every batch is in it."""
    labels = np.array(
        [protect(label) for states in variables.labels for label in states] + [""], object
    )
    with writing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        for index, (content, carried) in enumerate(batches):
            rows = content.states if isinstance(content, Answers) else content
            before = [[protect(str(cell)) for cell in column] for column in carried.values()]
            after = _result_texts(content) if isinstance(content, Answers) else []
            if index == 0:
                results = result_names(variables) if after else []
                writer.writerow(map(protect, [*carried, *variables.names, *results]))
            cells = labels[np.where(rows < 0, -1, rows + variables.offsets[:-1])]
            extra = [np.array(column, object) for column in (*before, *after)]
            table = np.column_stack([*extra[: len(before)], cells, *extra[len(before) :]])
            writer.writerows(table.tolist())


def _result_texts(answers: Answers) -> list[list[str]]:
    bounds = ["" if np.isnan(bound) else repr(bound) for bound in answers.upper_bound.tolist()]
    return [list(map(repr, answers.log_score.tolist())), bounds, answers.status.tolist()]

"""Tables for a person to read. Cells are shown as text, whatever they hold."""

from collections.abc import Collection, Iterable, Sequence
from typing import IO

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array

MOST_ROWS, MOST_SIDEWAYS = 40, 6


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    numeric: Collection[int] = (),
    file: IO[str] | None = None,
) -> None:
    """In a log, no line is wrapped."""
    table, console = Table(box=None, pad_edge=False), Console(file=file)
    for place, name in enumerate(header):
        table.add_column(
            _text(name), justify="right" if place in numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(_text, row))
    (console if console.is_terminal else Console(file=file, width=400)).print(table)


def _text(cell: str) -> Text:
    return Text("".join(filter(str.isprintable, cell)))


def print_answers(
    file: IO[str], variables: Variables, answers: Answers, carried: dict[str, Array], total: int
) -> None:
    """The first few of `total`. Empty columns are left out, and wide answers turned sideways."""
    answers, columns = answers[:MOST_ROWS], dict[str, list[str]]()
    for name, numbers in (("query", answers.query), ("rank", answers.rank)):
        if numbers is not None and (name == "rank" or numbers.any()):
            columns[f"{name} "] = list(map(str, numbers + (name == "query")))
    columns |= {name: list(map(str, texts[:MOST_ROWS])) for name, texts in carried.items()}
    for variable, (name, labels) in enumerate(zip(variables.names, variables.labels, strict=True)):
        typed = columns.pop(name, [""] * len(answers))
        texts = [labels[state] if state >= 0 else "" for state in answers.states[:, variable]]
        shares = np.full(len(texts), np.nan)
        shares = shares if answers.confidence is None else answers.confidence[:, variable]
        columns[name] = [
            (own or text) + ("" if np.isnan(share) else f" ({share:.3g})")
            for own, text, share in zip(typed, texts, shares, strict=True)
        ]
    bounds = np.where(answers.upper_bound == answers.log_score, np.nan, answers.upper_bound)
    for name, values, style in (
        ("probability", answers.probability, ".3g"),
        ("log_score", answers.log_score, ".4f"),
        ("upper_bound", bounds, ".4f"),
    ):
        if values is not None:  # the space keeps these apart from variables of the same names
            columns[f"{name} "] = ["" if np.isnan(x) else format(x, style) for x in values]
    columns["status "] = answers.status.tolist()
    lines = [[name.rstrip(), *texts] for name, texts in columns.items() if any(texts)]
    is_wide = sum(max(map(len, line)) + 2 for line in lines) > Console(file=file).width
    if is_wide and len(answers) <= MOST_SIDEWAYS:
        print_table(lines[0], lines[1:], file=file)
    elif lines:
        header, *rows = zip(*lines, strict=True)
        print_table(header, rows, file=file)
    if total > len(answers):
        print(
            f"... and {total - len(answers):,} more rows; --output FILE keeps them all", file=file
        )

"""The queries that a command is asked: a file, `--evidence`, or both."""

from collections.abc import Iterator, Sequence

import numpy as np

from anympe_lightning.core.cells import Line, Lookup
from anympe_lightning.core.columns import Columns
from anympe_lightning.core.errors import InputError, hint, listing, located
from anympe_lightning.core.queries import UNKNOWN, Queries
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.query_files import query_batches


def asked_batches(
    path: str | None,
    findings: Sequence[str],
    variables: Variables,
    size: int,
    carry: Sequence[str] = (),
    unseen: str = "error",
) -> Iterator[Queries]:
    """Each finding is NAME=STATE, and holds for every query. With no file there is one query."""
    with located("--evidence"):
        names, cells = (
            zip(*(_finding(text, variables) for text in findings), strict=True)
            if findings
            else ((), ())
        )
        given = Columns(names, variables, (), "", unseen, True).queries([Line(0, list(cells))])
    if path is None:
        yield given
        return
    for batch in query_batches(path, variables, size, carry, unseen, partial=True):
        yield _with_findings(batch, given, variables) if findings else batch


def _finding(text: str, variables: Variables) -> tuple[str, str]:
    """A name or a state may hold `=` too, as in `CO2Report=>=7.5`."""
    names = Lookup(variables.names)
    for at in (at for at, letter in enumerate(text) if letter == "="):
        if names.find(text[:at]) is not None:
            if not text[at + 1 :].strip():
                raise InputError(f"expected a state after {text!r}")
            return text[:at], text[at + 1 :]
    name, equals, _ = text.partition("=")
    if not equals:
        raise InputError(f"expected NAME=STATE, found {text!r}")
    found = f"{name!r}{hint(name, variables.names)}"
    raise InputError(f"expected a variable among {listing(variables.names)}, found {found}")


def _with_findings(batch: Queries, given: Queries, variables: Variables) -> Queries:
    (row,), weights = given.evidence, dict(batch.weights or {})
    if (clashes := np.argwhere((batch.evidence >= 0) & (row >= 0) & (batch.evidence != row))).size:
        raise InputError(
            f"--evidence and a query give {variables.names[clashes[0, 1]]} different states"
        )
    for place in range(len(batch.evidence)) if given.weights else ():
        weights[place] = weights.get(place, 1.0) * (given.weights or {})[0]
    carried = dict(batch.carried)
    for name, typed in given.carried.items():
        own = carried.get(name, np.full(len(batch.evidence), "", object))
        carried[name] = np.where(own == "", typed, own)
    return Queries(np.where(batch.evidence == UNKNOWN, row, batch.evidence), carried, weights)

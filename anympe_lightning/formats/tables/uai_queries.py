"""UAI evidence (`.evid`) and marginal MAP query (`.query`) files."""

from collections.abc import Iterator

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, whole_text
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tokens import Tokens
from anympe_lightning.runtime.compiled import Array

Record = list[tuple[int, int]]


def read_evidence(path: PathLike, variables: Variables) -> list[Record]:
    """A file holds one record, or a count and that many; the layout that fits the model wins."""
    with whole_text(path) as text:
        tokens = Tokens(text)
        numbers = [tokens.integer("a count, variable or state") for _ in range(tokens.remaining)]
        if numbers in ([], [0]):
            return [[]]
        layouts = [r for r in (_records(numbers, 0, 1), _records(numbers, 1, numbers[0])) if r]
        if not layouts:
            raise InputError(
                "expected a count and that many (variable, state) pairs, or a number of samples "
                f"and that many such records; {len(numbers)} numbers fit neither"
            )
        faults = [next(_faults(layout, variables), None) for layout in layouts]
        if all(faults):
            raise InputError(faults[0])
        if faults == [None, None]:
            raise InputError(
                f"it is ambiguous: it reads as one sample and as {numbers[0]}. "
                "For one sample, add a first line `1`; for several, use a CSV"
            )
        return layouts[faults.index(None)]


def evidence_rows(records: list[Record], variables: Variables) -> Array:
    rows = np.full((len(records), len(variables)), UNKNOWN, np.int16)
    for row, record in zip(rows, records, strict=True):
        for variable, state in record:
            row[variable] = state
    return rows


def read_query_variables(path: PathLike, variables: Variables) -> list[int]:
    with whole_text(path) as text:
        tokens = Tokens(text)
        count = tokens.integer("the number of query variables", 0, len(variables))
        chosen = [tokens.integer("a variable", 0, len(variables) - 1) for _ in range(count)]
        if tokens.remaining:
            raise tokens.error(f"expected {count} variables, found more", back=0)
        return chosen


def _records(numbers: list[int], at: int, count: int) -> list[Record] | None:
    records = []
    for _ in range(count):
        if at >= len(numbers) or (end := at + 1 + 2 * numbers[at]) > len(numbers):
            return None
        records.append(list(zip(numbers[at + 1 : end : 2], numbers[at + 2 : end : 2], strict=True)))
        at = end
    return records if at == len(numbers) else None


def _faults(records: list[Record], variables: Variables) -> Iterator[str]:
    for sample, record in enumerate(records, 1):
        states = dict(record)
        for variable, state in record:
            if variable >= len(variables):
                problem = f"expected a variable from 0 to {len(variables) - 1}, found {variable}"
            elif state >= variables.sizes[variable]:
                last = variables.sizes[variable] - 1
                problem = f"expected a state of variable {variable} from 0 to {last}, found {state}"
            elif state != states[variable]:
                problem = f"variable {variable} is given two states"
            else:
                continue
            yield f"sample {sample}: {problem}"

"""Match a table's columns to a model's variables, and turn its cells into states."""

import struct
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.cells import Line, Lookup, folded, marker_keys, state_lookup, unprotect
from anympe_lightning.core.coded import Coded
from anympe_lightning.core.errors import InputError, hint, listing, located
from anympe_lightning.core.partial import cell_weights
from anympe_lightning.core.queries import SUMMED, UNKNOWN, Queries
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array

RESULT_COLUMNS = ("log_score", "upper_bound", "status")
ID_NAMES = ("id", "unnamed: 0")
UNSEEN = ("error", "unknown")  # what a cell may be that names no state


def result_names(
    variables: Variables, carried: Iterable[str], wanted: Iterable[str] = RESULT_COLUMNS
) -> list[str]:
    """A result column whose name another column has taken gets the prefix `mpe_`."""
    taken, names = set(map(folded, (*variables.names, *carried))), []
    for name in wanted:
        while folded(name) in taken:
            name = "mpe_" + name
        names.append(name)
    return names


def result_columns(
    answers: Answers, variables: Variables, carried: Iterable[str]
) -> dict[str, Array]:
    """All that follows the cells in a table of answers. Queries are numbered from 1 there."""
    columns = {name: getattr(answers, name) for name in RESULT_COLUMNS}
    if answers.query is not None:
        columns.update(query=answers.query + 1, rank=answers.rank)
    if answers.confidence is not None:
        columns["probability"] = answers.probability
        columns.update(zip(_confidence_names(variables), answers.confidence.T, strict=True))
    return dict(zip(result_names(variables, carried, columns), columns.values(), strict=True))


def _confidence_names(variables: Variables) -> list[str]:
    return [f"{name}_confidence" for name in variables.names]


class Cells(NamedTuple):
    states: Array  # [rows, variables]; UNKNOWN in a hole, and SUMMED where a text names no state
    numbers: Array  # [rows, binned variables] before they were binned; NaN where there is none


class Columns:
    """A header, checked. `place` is what rows are called in messages: "line" or "row".

    A column that is no variable must be one to `carry`. If that is None, all such are ignored.
    With `partial`, a cell may give partial evidence.
    """

    def __init__(
        self,
        header: Sequence[str],
        variables: Variables,
        carry: Sequence[str] | None,
        place: str,
        unseen: str = "error",
        partial: bool = False,
    ) -> None:
        if unseen not in UNSEEN:
            raise InputError(f"unseen: expected one of {listing(UNSEEN)}, found {unseen!r}")
        self.variables, self.place, self.width = variables, place, len(header)
        self._refuses, self._is_partial = unseen == "error", partial
        self._weights: dict[int, Array] = {}  # of the lines being read, by their numbers
        self.unseen: dict[int, str] = {}  # by variable, the first text that named no state
        self.positions: dict[int, int] = {}  # by variable
        self.carried: dict[str, int] = {}
        self.unnamed: list[int] = []
        names, wanted = Lookup(variables.names), {folded(name): name for name in carry or ()}
        passing = {*wanted, *ID_NAMES, *map(folded, variables.reading.passed)}
        results: set[str] = set()  # unless these are earlier answers, `status` is the user's own
        if result_names(variables, wanted)[0] in map(folded, header):
            added = *RESULT_COLUMNS, "query", "rank", "probability", *_confidence_names(variables)
            results = set(map(folded, result_names(variables, wanted, added)))
        for position, name in enumerate(header):
            variable = names.find(name)
            if variable in self.positions or (
                name.strip() and unprotect(name.strip()) in self.carried
            ):
                raise InputError(f"the column {name!r} occurs twice")
            if variable is not None:
                self.positions[variable] = position
            elif carry is None:
                continue
            elif folded(name) in passing or (position == 0 and not name.strip()):
                self.carried[unprotect(name.strip())] = position
            elif not name.strip():
                self.unnamed.append(position)
            elif folded(name) not in results:
                raise InputError(
                    f"column {position + 1}: expected a variable of the model "
                    f"({listing(variables.names)}), found {name!r}{hint(name, variables.names)}; "
                    "if it is not a variable, name it with --id_column"
                )
        if absent := wanted.keys() - set(map(folded, self.carried)):
            raise InputError(f"there is no id column {wanted[min(absent)]!r} beside the variables")
        self._binned = variables.binned
        self._labelled = [variable for variable in self.positions if variable not in self._binned]
        self._lookups = [state_lookup(variables, variable) for variable in self._labelled]
        # Two spare slices make itemgetter return a tuple however few columns there are.
        self._pick = itemgetter(*map(self.positions.get, self._labelled), slice(0), slice(0))
        self._pack = struct.Struct(f"{len(self._labelled)}h").pack

    def read(self, lines: Sequence[Line]) -> Cells:
        states = np.full((len(lines), len(self.variables)), UNKNOWN, np.int16)
        labelled = np.frombuffer(b"".join(map(self._states, lines)), np.int16)
        states[:, self._labelled] = labelled.reshape(len(lines), len(self._labelled))
        numbers = np.full((len(lines), len(self._binned)), np.nan)
        for column, variable in enumerate(self._binned):
            if variable in self.positions:
                states[:, variable], numbers[:, column] = self._numbers(variable, lines)
        return Cells(states, numbers)

    def queries(self, lines: Sequence[Line]) -> Queries:
        reported, states = len(self.unseen), self.read(lines).states
        for variable, text in list(self.unseen.items())[reported:]:
            warnings.warn(
                f"column {self.variables.names[variable]}: {text[:40]!r}, and any other text that "
                "names no state, is read as unknown",
                stacklevel=2,
            )
        carried = {name: _texts(lines, position) for name, position in self.carried.items()}
        weights = {}
        if self._weights:
            numbers = (line.number for line in lines)
            weights = {
                at: self._weights.pop(n) for at, n in enumerate(numbers) if n in self._weights
            }
        return Queries(
            np.maximum(states, UNKNOWN), carried | self._as_typed(lines, states), weights
        )

    def plain_queries(self, coded: Coded) -> Queries | None:
        """As `queries`, if every cell is simply a label, empty or carried."""
        if self._binned or self.variables.reading.spellings or self.unnamed:
            return None
        codes, texts = coded
        positions, states = np.empty(len(texts), np.int32), np.zeros(len(texts), np.int16)
        positions[codes] = np.arange(self.width, dtype=np.int32)
        lookups = dict(
            zip(map(self.positions.__getitem__, self._labelled), self._lookups, strict=True)
        )
        for code, position in enumerate(positions.tolist()):
            try:
                states[code] = lookups[position][texts[code]] if position in lookups else 0
            except KeyError:
                return None
        evidence = np.full((len(codes), len(self.variables)), UNKNOWN, np.int16)
        evidence[:, self._labelled] = states.take(codes)[:, list(lookups)]
        carried = {
            name: np.array([unprotect(texts[c].lstrip(" ")) for c in codes[:, at].tolist()], object)
            for name, at in self.carried.items()
        }
        return Queries(evidence, carried, {})

    def _as_typed(self, lines: Sequence[Line], states: Array) -> dict[str, Array]:
        """The given cells that a label would rewrite: numbers, and spellings that were merged."""
        reading, typed = self.variables.reading, {}
        for variable, position in self.positions.items() if reading else ():
            name = self.variables.names[variable]
            if name in reading.bins or name in reading.spellings:
                texts = np.array([text.strip() for text in _texts(lines, position)], object)
                is_own = name in reading.bins or np.isin(texts, reading.spellings[name])
                typed[name] = np.where((states[:, variable] >= 0) & is_own, texts, "")
        return typed

    def _states(self, line: Line) -> bytes:
        number, cells = line
        if len(cells) != self.width or self.unnamed:
            self._check_width(line)
        texts = self._pick(cells)
        try:  # three times as quick as indexing, which must look for `__missing__`
            return self._pack(*map(dict.get, self._lookups, texts))
        except struct.error:
            return self._pack(
                *map(self._state, self._labelled, self._lookups, texts, repeat(number))
            )

    def _numbers(self, variable: int, lines: Sequence[Line]) -> tuple[Array, Array]:
        bins, position = self._binned[variable], self.positions[variable]
        texts = [line.cells[position] for line in lines]
        numbers = np.array([bins.style.read(text) if text else np.nan for text in texts], float)
        states, lookup = bins.states(numbers), state_lookup(self.variables, variable)
        for row in np.flatnonzero(np.isnan(numbers)).tolist():
            states[row] = self._state(variable, lookup, texts[row], lines[row].number)
        markers = [k for k in marker_keys(self.variables.reading.unknown) if not isinstance(k, str)]
        marked = np.isin(numbers, markers)
        return np.where(marked, UNKNOWN, states), np.where(marked, np.nan, numbers)

    def _state(self, variable: int, lookup: Lookup, text: str, number: int) -> int:
        with suppress(KeyError):
            return lookup[text]
        variables, labels = self.variables, self.variables.labels[variable]
        name = variables.names[variable]
        with located(f"{self.place} {number}, column {name}" if self.place else name):
            try:
                weights = cell_weights(text, lookup, labels) if self._is_partial else None
            except InputError:
                if self._refuses:
                    raise
                weights = None
            if weights is not None:
                row = self._weights.setdefault(number, np.ones(variables.total_states))
                row[variables.offsets[variable] : variables.offsets[variable + 1]] = weights
                return UNKNOWN
            if not self._refuses:
                self.unseen.setdefault(variable, text)
                return SUMMED
            expected = "a number" if variable in self._binned else f"one of {listing(labels)}"
            found = f"{text[:40]!r}{hint(text, labels)}"
            raise InputError(f"expected {expected}, or an empty cell for unknown, found {found}")

    def _check_width(self, line: Line) -> None:
        number, cells = line
        needed = max([*self.positions.values(), *self.carried.values()], default=0) + 1
        if len(cells) < needed or any(cell.strip() for cell in cells[self.width :]):
            raise InputError(
                f"{self.place} {number}: expected {self.width} cells, found {len(cells)}"
            )
        for position in self.unnamed:
            if position < len(cells) and cells[position].strip():
                raise InputError(
                    f"{self.place} {number}: column {position + 1} has no name, "
                    f"yet holds {cells[position][:40]!r}"
                )


def _texts(lines: Sequence[Line], position: int) -> Array:
    return np.array([unprotect(line.cells[position]) for line in lines], object)

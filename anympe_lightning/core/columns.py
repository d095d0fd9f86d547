"""Match a table's columns to a model's variables, and turn its cells into states."""

from collections.abc import Iterable, Sequence
from operator import getitem, itemgetter

import numpy as np

from anympe_lightning.core.cells import Line, Lookup, folded, state_lookup, unprotect
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.queries import UNKNOWN, Queries
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array

RESULT_COLUMNS = ("log_score", "upper_bound", "status")
ID_NAMES = ("id", "unnamed: 0")


def result_names(variables: Variables, carried: Iterable[str]) -> list[str]:
    """A result column whose name another column has taken gets the prefix `mpe_`."""
    taken, names = set(map(folded, (*variables.names, *carried))), []
    for name in RESULT_COLUMNS:
        while name in taken:
            name = "mpe_" + name
        names.append(name)
    return names


class Columns:
    """A header, checked. `place` is what rows are called in messages: "line" or "row"."""

    def __init__(
        self, header: Sequence[str], variables: Variables, carry: Sequence[str], place: str
    ) -> None:
        self.variables, self.place, self.width = variables, place, len(header)
        self.positions: dict[int, int] = {}  # by variable
        self.carried: dict[str, int] = {}
        self.unnamed: list[int] = []
        names, wanted = Lookup(variables.names), {folded(name): name for name in carry}
        results = result_names(variables, carry)
        if results[0] not in map(folded, header):  # not earlier answers: `status` is the user's
            results = []
        for position, name in enumerate(header):
            variable = names.find(name)
            if variable in self.positions or (
                name.strip() and unprotect(name.strip()) in self.carried
            ):
                raise InputError(f"the column {name!r} occurs twice")
            if variable is not None:
                self.positions[variable] = position
            elif folded(name) in (*wanted, *ID_NAMES) or (position == 0 and not name.strip()):
                self.carried[unprotect(name.strip())] = position
            elif not name.strip():
                self.unnamed.append(position)
            elif folded(name) not in results:
                raise InputError(
                    f"column {position + 1}: expected a variable of the model "
                    f"({listing(variables.names)}), found {name!r}; "
                    "if it is not a variable, name it with --id_column"
                )
        if absent := wanted.keys() - set(map(folded, self.carried)):
            raise InputError(f"there is no id column {wanted[min(absent)]!r} beside the variables")
        self._lookups = [state_lookup(variables.labels[variable]) for variable in self.positions]
        # Two spare slices make itemgetter return a tuple however few columns there are.
        self._pick = itemgetter(*self.positions.values(), slice(0), slice(0))

    def queries(self, lines: Sequence[Line]) -> Queries:
        evidence = np.full((len(lines), len(self.variables)), UNKNOWN, np.int16)
        states = np.empty((len(lines), len(self.positions)), np.int16)
        for row, line in enumerate(lines):
            states[row] = self._states(line)
        evidence[:, list(self.positions)] = states
        carried: dict[str, Array] = {
            name: np.array([unprotect(line.cells[position]) for line in lines], object)
            for name, position in self.carried.items()
        }
        return Queries(evidence, carried)

    def _states(self, line: Line) -> list[int]:
        number, cells = line
        if len(cells) != self.width or self.unnamed:
            self._check_width(line)
        try:
            return list(map(getitem, self._lookups, self._pick(cells)))
        except KeyError:
            for (variable, position), lookup in zip(
                self.positions.items(), self._lookups, strict=True
            ):
                if cells[position] not in lookup:
                    raise InputError(
                        f"{self.place} {number}, column {self.variables.names[variable]}: expected "
                        f"one of {listing(self.variables.labels[variable])}, or an empty cell for "
                        f"unknown, found {cells[position][:40]!r}"
                    ) from None
            raise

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

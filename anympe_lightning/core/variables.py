"""The variables of a model: their state counts, names and state labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from anympe_lightning.core import limits
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.numbers import Bins
from anympe_lightning.core.reading import Reading
from anympe_lightning.runtime.compiled import Array


@cache
def _numbered(size: int) -> tuple[str, ...]:
    return tuple(map(str, range(size)))


def _require_distinct(texts: Sequence[str], what: str) -> None:
    if len(set(texts)) < len(texts):
        raise InputError(f"{what} {Counter(texts).most_common(1)[0][0]!r} occurs more than once")


class Variables:
    """Discrete variables, named `x0`, `x1`, ... with states `0`, `1`, ... unless told otherwise.

    Per-state arrays lay the states of all variables end to end, starting at `offsets`.

    Args:
        sizes: [variables] the number of states of each.
        names: [variables] distinct names.
        labels: for each variable, a distinct label for each state. A state's index is its place here.
        reading: for a model that was learned from a table, how its cells were read.

    Example:
        >>> variables = Variables([2, 3], ["wet", "wind"], [["no", "yes"], ["low", "mid", "high"]])
        >>> variables.labels[1][2], variables.offsets.tolist()
        ('high', [0, 2, 5])
        >>> Variables([2, 3]).names
        ('x0', 'x1')
    """

    def __init__(
        self,
        sizes: Iterable[int],
        names: Sequence[str] | None = None,
        labels: Sequence[Sequence[str]] | None = None,
        reading: Reading | None = None,
    ) -> None:
        counts = [int(size) for size in sizes]
        if not counts or min(counts) < 1:
            raise InputError("expected at least one variable, each with at least one state")
        limits.require_at_most(len(counts), limits.VARIABLES, "variables")
        limits.require_at_most(max(counts), limits.STATES, "states of one variable")
        limits.require_at_most(sum(counts), limits.TOTAL_STATES, "states in all")
        self.sizes: Array = np.array(counts, np.int64)
        self.offsets: Array = np.concatenate([[0], np.cumsum(self.sizes)])
        self.names = tuple(map(str, names or (f"x{index}" for index in range(len(counts)))))
        self.labels = tuple(
            [tuple(map(str, states)) for states in labels] if labels else map(_numbered, counts)
        )
        if len(self.names) != len(counts) or list(map(len, self.labels)) != counts:
            raise InputError("expected one name for each variable and one label for each state")
        _require_distinct(self.names, "the variable name")
        for name, states in zip(self.names, self.labels, strict=True):
            _require_distinct(states, f"in {name}, the state")
        self.reading, sizes_of = reading or Reading(), dict(zip(self.names, counts, strict=True))
        for name, bins in self.reading.bins.items():
            if len(bins.lows) != sizes_of.get(name):
                raise InputError(f"expected a variable {name!r} with a state for each of its bins")

    def __len__(self) -> int:
        return len(self.sizes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variables) and self.state() == other.state()

    def __repr__(self) -> str:
        return f"Variables({len(self)} with {self.total_states} states in all)"

    @property
    def total_states(self) -> int:
        return int(self.offsets[-1])

    @property
    def owners(self) -> Array:
        """The variable of each entry of a per-state array."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def states(self) -> Array:
        """The state of each entry of a per-state array."""
        return np.arange(self.total_states) - self.offsets[self.owners]

    @property
    def binned(self) -> dict[int, Bins]:
        """The variables that are numbers, in order."""
        bins = self.reading.bins
        return {variable: bins[name] for variable, name in enumerate(self.names) if name in bins}

    def stored(self) -> dict[str, Any]:
        """Plain values for a file, from which `restored` rebuilds them."""
        return self.state() | ({"reading": self.reading.stored()} if self.reading else {})

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        reading = Reading.restored(stored.get("reading"))
        return cls(stored["sizes"], stored["names"], stored["labels"], reading)

    def state(self) -> dict[str, Any]:
        """What makes two sets of variables the same, as plain values."""
        labels = [list(states) for states in self.labels]
        return {"sizes": self.sizes.tolist(), "names": list(self.names), "labels": labels}

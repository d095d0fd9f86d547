"""What a model remembers of its table, so that later tables are read as that one was."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import require_version
from anympe_lightning.core.numbers import Bins, NumberStyle

VERSION = 1
_ARRAYS = ("lows", "highs", "means", "medians")


@dataclass(frozen=True)
class Reading:
    exact: bool = False  # whether texts that differ in case or number format are different labels
    unknown: tuple[str, ...] | None = None  # the texts that mean unknown, if not the usual ones
    passed: tuple[str, ...] = ()  # columns that are no variables, and pass to the answers
    spellings: dict[str, list[str]] = field(default_factory=dict)  # merged into a variable's labels
    bins: dict[str, Bins] = field(default_factory=dict)  # of the variables that are numbers

    def __bool__(self) -> bool:
        return any([self.exact, self.unknown is not None, self.passed, self.spellings, self.bins])

    def stored(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "exact": self.exact,
            "unknown": None if self.unknown is None else list(self.unknown),
            "passed": list(self.passed),
            "spellings": self.spellings,
            "bins": {
                name: {key: getattr(bins, key).tolist() for key in _ARRAYS}
                | {"style": bins.style._asdict()}
                for name, bins in self.bins.items()
            },
        }

    @classmethod
    def restored(cls, stored: Any) -> Self:
        if stored is None:
            return cls()
        require_version(stored.get("version") if isinstance(stored, dict) else None, VERSION)
        try:
            return cls(
                bool(stored["exact"]),
                None if stored["unknown"] is None else tuple(map(str, stored["unknown"])),
                tuple(map(str, stored["passed"])),
                {name: list(map(str, texts)) for name, texts in stored["spellings"].items()},
                {name: _bins(bins) for name, bins in stored["bins"].items()},
            )
        except (LookupError, TypeError, ValueError, AttributeError):
            raise InputError("the 'reading' of its variables is damaged") from None


def _bins(stored: dict[str, Any]) -> Bins:
    lows, highs, means, medians = arrays = np.array([stored[key] for key in _ARRAYS], float)
    style = NumberStyle(**stored["style"])
    is_typed = list(map(type, style)) == list(map(type, NumberStyle()))
    if not (is_typed and 0 <= style.padded <= 2000 and np.isfinite(arrays).all()):
        raise ValueError
    if (lows > highs).any() or (highs[:-1] >= lows[1:]).any():
        raise ValueError
    return Bins(lows, highs, means, medians, style)

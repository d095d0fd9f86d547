"""What a cell or a column name means, however a person or a spreadsheet wrote it."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from anympe_lightning.core.queries import UNKNOWN

UNKNOWN_TEXTS = frozenset({"", "?", "na", "nan", "n/a", "#n/a", "<na>", "null"})
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")  # or a decimal comma, so it stays text
_TRUTHS = {"false": 0.0, "true": 1.0}


class Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def as_number(text: str) -> float | None:
    """The finite number in a cell, with a decimal point or a decimal comma."""
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def _runs_as_formula(text: str) -> bool:
    return text.lstrip("'").startswith(_FORMULA_STARTS) and as_number(text) is None


def protect(text: str) -> str:
    """Keep a spreadsheet from running a text as a formula.

    >>> protect("=1+1"), protect("-3"), unprotect(protect("'=x"))
    ("'=1+1", '-3', "'=x")
    """
    return "'" + text if _runs_as_formula(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and _runs_as_formula(text[1:]) else text


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def is_words(text: str) -> bool:
    return folded(text) not in UNKNOWN_TEXTS and as_number(text) is None


def loose_key(text: str) -> str | float:
    """Equal for texts that differ only in case, spacing or the spelling of a number."""
    plain = folded(text)
    number = _TRUTHS.get(plain, as_number(plain))
    if number is None or _THOUSANDS.fullmatch(plain):
        return plain
    return int(plain) if abs(number) >= 2**53 and plain.isdecimal() else number


class Lookup(dict[str, int]):
    """Texts to their places: exactly if possible, else loosely where that is unambiguous."""

    def __init__(self, texts: Sequence[str]) -> None:
        super().__init__((text, place) for place, text in enumerate(texts))
        self.update((protect(text), place) for place, text in enumerate(texts))
        self._loose: dict[str | float, int | None] = {}
        for place, key in enumerate(map(loose_key, texts)):
            self._loose[key] = None if key in self._loose else place

    def find(self, text: str) -> int | None:
        exact = self.get(text, self.get(text.strip()))
        return self._loose.get(loose_key(unprotect(text.strip()))) if exact is None else exact

    def __missing__(self, text: str) -> int:
        """As a state: a label, or else a mark for unknown."""
        place = self.find(text)
        if place is None and folded(text) not in UNKNOWN_TEXTS:
            raise KeyError(text)
        self[text] = UNKNOWN if place is None else place
        return self[text]


@lru_cache(maxsize=1024)
def state_lookup(labels: tuple[str, ...]) -> Lookup:
    return Lookup(labels)

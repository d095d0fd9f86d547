"""What a cell or a column name means, however a person or a spreadsheet wrote it."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from anympe_lightning.core.numbers import Bins
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.core.variables import Variables

UNKNOWN_TEXTS = frozenset({"", "?", "na", "nan", "n/a", "#n/a", "<na>", "null"})
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")  # or a decimal comma, so it stays text
_SIGNS = re.compile(r"[-+/]+")  # as in a test's result; there is nothing in them to run
_CODE = re.compile(r"[-+]?(0\d+|[\d.,]+e[-+]?\d+)")
_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]0+$")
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
    >>> protect("+"), unprotect("'+")
    ('+', '+')
    """
    return "'" + text if _runs_as_formula(text) and not _SIGNS.fullmatch(text) else text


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


def _text_key(text: str) -> str | float:
    return plain if _CODE.fullmatch(plain := folded(text)) else loose_key(text)


def label_key(texts: Collection[str]) -> Callable[[str], str | float]:
    """`loose_key`, except that in a column with words `1E2` and `007` are codes and no numbers."""
    return _text_key if any(isinstance(loose_key(text), str) for text in texts) else loose_key


def without_zero_decimals(text: str) -> str:
    """A frame's column of whole numbers turns 1 into 1.0 as soon as it has a hole."""
    return text if isinstance(loose_key(text), str) else _ZERO_DECIMALS.sub("", text)


def marker_keys(unknown: Collection[str] | None) -> frozenset[str | float]:
    """The loose keys of the texts that mean unknown. An empty cell always does."""
    return frozenset(map(loose_key, UNKNOWN_TEXTS if unknown is None else ["", *unknown]))


class Lookup(dict[str, int]):
    """Texts to their places: exactly if possible, else loosely where that is unambiguous."""

    def __init__(
        self, texts: Sequence[str], exact: bool = False, unknown: Collection[str] | None = None
    ) -> None:
        super().__init__((text, place) for place, text in enumerate(texts))
        self.update((protect(text), place) for place, text in enumerate(texts))
        self._keys = [without_zero_decimals] if exact else [label_key(texts), loose_key]
        self._markers = marker_keys(unknown)
        self._loose: dict[str | float, int | None] = {}
        for place, key in enumerate(map(self._keys[0], texts)):
            self._loose[key] = None if key in self._loose else place

    def find(self, text: str) -> int | None:
        plain = unprotect(text.strip())
        place = self.get(text, self.get(text.strip(), self.get(plain)))
        for key_of in self._keys:
            place = self._loose.get(key_of(plain)) if place is None else place
        return None if place == UNKNOWN else place

    def __missing__(self, text: str) -> int:
        """As a state: a label, or else a mark for unknown."""
        place = self.find(text)
        if place is None and loose_key(text) not in self._markers:
            raise KeyError(text)
        self[text] = UNKNOWN if place is None else place
        return self[text]


class _NumberLookup(Lookup):
    """Numbers to their bins. It keeps none of them, since they seldom come again."""

    def __init__(self, bins: Bins, unknown: Collection[str] | None) -> None:
        super().__init__([], unknown=unknown)
        self.bins = bins

    def find(self, text: str) -> int | None:
        number = self.bins.style.read(text)
        return None if math.isnan(number) else int(self.bins.states(np.array(number)))

    def __missing__(self, text: str) -> int:
        place = self.find(text)
        return super().__missing__(text) if place is None else place


_label_lookup = lru_cache(maxsize=1024)(Lookup)


def state_lookup(variables: Variables, variable: int) -> Lookup:
    reading = variables.reading
    if bins := reading.bins.get(variables.names[variable]):
        return _NumberLookup(bins, reading.unknown)
    return _label_lookup(variables.labels[variable], reading.exact, reading.unknown)

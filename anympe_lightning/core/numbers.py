"""Columns of measurements: how their numbers are written, and the bins that are their states."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Self

import numpy as np

from anympe_lightning.runtime.compiled import Array

BINS = 16
BY_WIDTH = 0.25  # of a bin's size; the rest is its share of the rows. A long tail gets its own bins

_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_MARKS = ",.'" + _SPACES
_NUMBER = re.compile(
    rf"(?P<sign>[-+−]?)(?P<prefix>[$€£¥]\s?|)(?P<late_sign>-?)(?P<digits>[\d{_MARKS}]*\d\.?)"
    r"(?P<exponent>[eE][-+]?\d{1,3}|)(?P<suffix>\s?[%$€£¥]|(?P<unit>\s?°?[^\W\d_][^\d\s]{0,5})|)"
)
_GROUPED = {
    mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+((?!\{mark})[.,]\d+)?") for mark in _MARKS
}


class NumberStyle(NamedTuple):
    """How one column writes its numbers.

    >>> style = NumberStyle.of(["$1,250.25", "$3.00"])
    >>> style.read("$12,000"), style.write(-1234.567)
    (12000.0, '-$1,234.57')
    """

    decimals: int = 0  # that a number can have
    padded: int = 0  # that it is written with even if they are zeros
    point: str = "."
    thousands: str = ""
    prefix: str = ""
    suffix: str = ""

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        """The style of those texts that are numbers."""
        found = [match for text in texts if (match := _NUMBER.fullmatch(text.strip()))]
        suffix = Counter(match["suffix"] for match in found).most_common(1)[0][0] if found else ""
        found = [match for match in found if match["unit"] in (None, suffix)]
        digits = [match["digits"] for match in found]
        thousands = next((mark for mark in _MARKS if _groups(mark, digits)), "")
        style = cls(decimals=1, thousands=thousands, suffix=suffix)
        numbers = [Decimal(plain) for match in found if (plain := style._plain(match))]
        if not numbers:
            return cls()
        has_comma = style.thousands != "," and any("," in text for text in digits)
        return style._replace(
            decimals=max(_decimals(number.normalize()) for number in numbers),
            padded=min(map(_decimals, numbers)),
            point="," if has_comma or style.thousands == "." else ".",
            prefix=min((match["prefix"] for match in found), key=len),
        )

    def read(self, text: str) -> float:
        """NaN if the text is no finite number."""
        try:
            if self.thousands == "." or "_" in text:
                raise ValueError
            number = float(text)
        except ValueError:
            match = _NUMBER.fullmatch(text.strip())
            number = float((match and self._plain(match)) or "nan")
        return number if math.isfinite(number) else math.nan

    def write(self, number: float) -> str:
        number = round(float(number), self.decimals)
        whole, _, fraction = np.format_float_positional(abs(number)).partition(".")
        if self.thousands:
            whole = f"{int(whole):,}".replace(",", self.thousands)
        fraction = fraction.ljust(self.padded, "0")
        digits = whole + (fraction and self.point + fraction)
        return "-" * (number < 0) + self.prefix + digits + self.suffix

    def _plain(self, match: re.Match[str]) -> str | None:
        digits = match["digits"]
        # A lone point or comma may be the decimal one, unless the style or whole numbers rule that out.
        for mark, pattern in _GROUPED.items():
            is_sure = (
                mark == self.thousands
                or (mark, self.decimals) == (",", 0)
                or mark not in ".,"
                or _mark_count(digits) > 1
            )
            if mark in digits and is_sure and pattern.fullmatch(digits):
                digits = digits.replace(mark, "")
                break
        digits = digits.replace(",", ".")
        is_other_unit = match["unit"] and match["unit"].strip() != self.suffix.strip()
        if is_other_unit or not digits.replace(".", "", 1).isdecimal():
            return None
        is_negative = match["late_sign"] or match["sign"] in ("-", "−")
        return "-" * bool(is_negative) + digits + match["exponent"]


def _decimals(number: Decimal) -> int:
    return max(0, -int(number.as_tuple().exponent))


def _mark_count(digits: str) -> int:
    return len(digits) - sum(map(str.isdecimal, digits))


def _groups(mark: str, digits: list[str]) -> bool:
    """Whether a mark separates thousands. Beside 950, 1.230 does: decimals would drop its zero."""
    marked = [text for text in digits if mark in text]
    if not marked or not all(map(_GROUPED[mark].fullmatch, marked)):
        return False
    if mark not in ".," or any(_mark_count(text) > 1 for text in marked):
        return True
    return len(marked) < len(digits) and (mark == "," or any(text[-1] == "0" for text in marked))


@dataclass(frozen=True)
class Bins:
    """Ranges of a column's numbers, in rising order. Each array has an entry for each bin."""

    lows: Array
    highs: Array
    means: Array
    medians: Array  # numbers that occurred, and the bins' labels
    style: NumberStyle

    @classmethod
    def of(cls, numbers: Array, counts: Array, style: NumberStyle) -> Self:
        """About `BINS` of them. A number that fills one by itself, such as a common 0, is alone."""
        numbers, places = np.unique(numbers, return_inverse=True)
        counts = np.bincount(places, counts)
        weights = counts
        for _ in range(BINS):  # or a common number would use up the bins of the others
            weights = np.minimum(counts, weights.sum() / BINS)
        ranks = (np.cumsum(weights) - weights / 2) / weights.sum()
        spans = (numbers - numbers[0]) / (np.ptp(numbers) or 1)
        slots = np.floor(BINS * ((1 - BY_WIDTH) * ranks + BY_WIDTH * spans))
        common = (counts * BINS >= counts.sum()) & (counts > 1)
        starts = np.flatnonzero(np.r_[True, (np.diff(slots) > 0) | common[1:] | common[:-1]])
        sizes, below = np.add.reduceat(counts, starts), np.cumsum(counts)
        return cls(
            lows=numbers[starts],
            highs=numbers[np.r_[starts[1:], len(numbers)] - 1],
            means=np.add.reduceat(numbers * counts, starts) / sizes,
            medians=numbers[np.searchsorted(below, np.cumsum(sizes) - sizes / 2)],
            style=style,
        )

    @property
    def labels(self) -> list[str]:
        return list(map(self.style.write, self.medians))

    def states(self, numbers: Array) -> Array:
        """The nearest bin of each number."""
        return np.searchsorted(self.highs[:-1] / 2 + self.lows[1:] / 2, numbers)

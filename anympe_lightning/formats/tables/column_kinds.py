"""Decide what each column of a table holds: labels, numbers, or something to keep as it is."""

import math
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from anympe_lightning.core import cells, limits
from anympe_lightning.core.columns import ID_NAMES
from anympe_lightning.core.errors import InputError, listing, located
from anympe_lightning.core.numbers import Bins, NumberStyle
from anympe_lightning.core.reading import Reading
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.sheets import Sheet
from anympe_lightning.formats.tables.tallies import Tally

KINDS = LABEL, NUMBER, KEEP = "label", "number", "keep"
FEW = 20  # distinct numbers, which are labels, as ratings and years are
PREFERRED_LABELS = 256
NEARLY_ALL = 0.9

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid))$|[a-z]I[dD]$")
_CODE = re.compile(r"0\d+|\d{16,}")  # a leading zero, or more digits than a float holds
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{{2,4}}|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})([ T]\d\d?:.*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Rules:
    """What the user says about a table."""

    id_columns: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)  # by column
    exact_labels: bool = False
    unknown: tuple[str, ...] | None = None
    prefer_labels: bool = False  # for numbers and dates too, up to `PREFERRED_LABELS` of them

    @classmethod
    def of(cls, id_columns: Any, columns: Any, exact_labels: bool, unknown: Any) -> Self:
        """From the keywords of `learn` and `Imputer`, where one name or marker needs no list."""
        if not isinstance(columns, Mapping | None):
            raise InputError(f"columns: expected names with their kinds, found {columns!r}")
        kinds = {str(name): kind for name, kind in (columns or {}).items()}
        markers = None if unknown is None else tuple(as_texts(unknown))
        return cls(as_texts(id_columns), kinds, bool(exact_labels), markers)


def as_texts(values: Any) -> list[str]:
    """One name or several; a frame's may be numbers."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(map(str, values))
    return [] if values is None else [str(values)]


class Column(NamedTuple):
    name: str
    kind: str
    note: str  # what a person would check: how many labels, or why it is kept
    labels: Sequence[str] = ()
    bins: Bins | None = None
    spellings: Sequence[str] = ()
    markers: Sequence[str] = ()  # that it has among its labels, and that might be labels too


def read_columns(sheet: Sheet, rules: Rules) -> tuple[Variables, list[Column]]:
    """The variables that a table's columns become, and how each column was read."""
    ids, columns = {"", *ID_NAMES, *map(cells.folded, rules.id_columns)}, []
    with located(sheet.name):
        told = _told_kinds(sheet, rules)
        for place, (name, tally) in enumerate(zip(sheet.names, sheet.tallies, strict=True)):
            if cells.folded(name) in ids and place not in told:
                is_stray = place > 0 and not name and bool("".join(tally).strip())
                columns.append(Column(name, KEEP, "no name" * is_stray))
                continue
            if name in sheet.objects and not rules.prefer_labels:
                columns.append(Column(name, KEEP, "lists or bytes"))
                continue
            with located(f"column {name}"):
                texts = _Texts(name, tally, rules, name in sheet.categories)
                columns.append(texts.column(told.get(place)))
        used = [column for column in columns if column.kind != KEEP]
        if not used:
            if not any(sheet.tallies):
                raise InputError("expected rows, found none")
            found = listing(f"{column.name} ({column.note or 'an id'})" for column in columns)
            raise InputError(f"expected a column of labels or numbers, found {found}")
        reading = Reading(
            rules.exact_labels,
            rules.unknown,
            tuple(c.name for c in columns if c.kind == KEEP and c.note and c.name),
            {column.name: list(column.spellings) for column in used if column.spellings},
            {column.name: column.bins for column in used if column.bins},
        )
        labels = [column.labels for column in used]
        return Variables(map(len, labels), [c.name for c in used], labels, reading), columns


def _told_kinds(sheet: Sheet, rules: Rules) -> dict[int, str]:
    names, told = cells.Lookup(sheet.names), {}
    if absent := set(map(cells.folded, rules.id_columns)) - set(map(cells.folded, sheet.names)):
        raise InputError(f"there is no id column {min(absent)!r} among {listing(sheet.names)}")
    for name, kind in rules.kinds.items():
        if (place := names.find(str(name))) is None:
            raise InputError(f"expected a column among {listing(sheet.names)}, found {name!r}")
        if (kind := str(kind).lower().removesuffix("s")) not in KINDS:
            raise InputError(f"column {name}: expected one of {listing(KINDS)}, found {kind!r}")
        told[place] = kind
    return told


class _Texts:
    """The known cells of one column."""

    def __init__(self, name: str, tally: Tally, rules: Rules, is_category: bool) -> None:
        self.name, self.rules, self.is_category = name, rules, is_category
        self.counts: Counter[str] = Counter()
        self.markers, markers = list[str](), cells.marker_keys(rules.unknown)
        for text, count in tally.items():
            if cells.loose_key(text) not in markers:
                self.counts[cells.unprotect(text.strip())] += count
            elif rules.unknown is None and text.strip():
                self.markers.append(text.strip())
        self.rows, self.known = tally.total() * tally.stride, self.counts.total()
        self.style = NumberStyle.of(self.counts)
        read = {text: self.style.read(text) for text in self.counts}
        self.numbers = {text: number for text, number in read.items() if not math.isnan(number)}

    def column(self, told: str | None) -> Column:
        kind, why = (told, "as asked") if told else self._kind()
        if kind == KEEP:
            return Column(self.name, KEEP, why)
        if not self.counts:
            raise InputError("it has no values")
        if kind == NUMBER and not told:
            self._refuse_total()
        return self._as_numbers() if kind == NUMBER else self._as_labels()

    def _kind(self) -> tuple[str, str]:
        """And why, if it is to be kept."""
        distinct, prefer_labels = len(self.counts), self.rules.prefer_labels
        if distinct == 0:
            return KEEP, "empty"
        all_differ = distinct == self.known >= (FEW if prefer_labels else FEW // 2)
        mostly_differ = distinct > max(self.known // 2, FEW // 4)
        if mostly_differ and _ID_NAME.search(self.name) and (all_differ or not prefer_labels):
            return KEEP, "ids"
        is_numbers = self._share(self.numbers) >= NEARLY_ALL and not self.is_category
        is_numbers = is_numbers and not any(map(_CODE.fullmatch, self.counts))
        if prefer_labels and distinct <= PREFERRED_LABELS and (is_numbers or not all_differ):
            return LABEL, ""
        if is_numbers:
            numbers = set(self.numbers.values())
            is_dense = self.style.decimals == 0 and max(numbers) - min(numbers) < 1.1 * self.rows
            if all_differ and is_dense:
                return KEEP, "row numbers"
            # Each number that occurs once hints at another that the holes hide.
            likely = len(numbers) + sum(self.counts[text] == 1 for text in self.numbers) // 2
            return (NUMBER if likely > FEW or mostly_differ else LABEL), ""
        if self._share(list(filter(_DATE.fullmatch, self.counts))) >= NEARLY_ALL:
            return KEEP, "dates"
        if all_differ or (mostly_differ and distinct > FEW):
            return KEEP, "ids or free text"
        if distinct > limits.LABELS:
            return KEEP, f"over {limits.LABELS:,} labels"
        return LABEL, ""

    def _share(self, texts: Sequence[str] | Mapping[str, float]) -> float:
        return sum(self.counts[text] for text in texts) / self.known

    def _refuse_total(self) -> None:
        """A row of totals would pass for a huge measurement, and bend every guess."""
        text = max(self.numbers, key=self.numbers.__getitem__)
        rest = sum(self.counts[other] * n for other, n in self.numbers.items() if other != text)
        is_sum = min(self.numbers.values()) >= 0 and math.isclose(
            rest, self.numbers[text], rel_tol=1e-6
        )
        if is_sum and self.counts[text] == 1 and len(self.numbers) > FEW // 2:
            raise InputError(
                f"{text} is the sum of its other numbers. Delete the row of totals, or if it is "
                f"none, add --column {self.name}=number"
            )

    def _as_numbers(self) -> Column:
        if not self.numbers:
            raise InputError(f"expected numbers, found {listing(map(repr, self.counts), 3)}")
        counts = np.array([self.counts[text] for text in self.numbers])
        bins = Bins.of(np.array(list(self.numbers.values())), counts, self.style)
        if others := [repr(text) for text in self.counts if text not in self.numbers]:
            warnings.warn(
                f"column {self.name}: nothing is learned from {listing(others, 3)} among its "
                "numbers; if such a text means unknown, name it with --unknown",
                stacklevel=2,
            )
        low, high = map(self.style.write, (bins.lows[0], bins.highs[-1]))
        note = f"{'whole, ' * (self.style.decimals == 0)}from {low} to {high}"
        return Column(self.name, NUMBER, note, bins.labels, bins)

    def _as_labels(self) -> Column:
        """Spellings that differ only in case or number format are one label, as it is commonest."""
        key_of, groups = cells.label_key(self.counts), defaultdict[str | float, list[str]](list)
        for text, _ in self.counts.most_common():
            groups[key_of(text)].append(text)
        limits.require_at_most(len(groups), limits.LABELS, "labels")
        labels, spellings = [], []
        for key in sorted(groups, key=lambda key: (isinstance(key, str), key)):
            texts = groups[key]
            if self.rules.exact_labels:
                labels += sorted(texts)
                continue
            labels.append(cells.without_zero_decimals(texts[0]))
            if len(texts) > 1:
                spellings += [text for text in texts if text != labels[-1]]
                warnings.warn(
                    f"column {self.name}: {listing(texts)} were read as one label; "
                    "--exact_labels keeps them apart",
                    stacklevel=2,
                )
        note = f"{len(labels)}: {listing(labels[:4])}{', ...' * (len(labels) > 4)}"
        if len(labels) == 1:
            note = f"always {labels[0]}"
        if labels in (["0"], ["1"]):
            labels = ["0", "1"]
        return Column(self.name, LABEL, note, labels, None, spellings, self.markers)

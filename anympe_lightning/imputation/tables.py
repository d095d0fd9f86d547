"""A table that is to be filled: its cells under some model's variables."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anympe_lightning.core.columns import Cells
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.numbers import Bins, NumberStyle
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.sheets import Sheet
from anympe_lightning.formats.tables.training_rows import read_cells


class Holey(NamedTuple):
    sheet: Sheet
    variables: Variables
    cells: Cells
    positions: dict[int, int]  # in the sheet, by variable


def learned_table(sheet: Sheet, variables: Variables) -> Holey:
    """`variables` were made from this sheet."""
    cells, columns = read_cells(sheet, variables)
    return Holey(sheet, variables, cells, columns.positions)


def later_table(
    sheet: Sheet, variables: Variables, unknown: tuple[str, ...] | None = None, exact: bool = False
) -> Holey:
    """Under an earlier model. Its numbers may be written in another style than that model's were."""
    reading, tallies = variables.reading, dict(zip(sheet.names, sheet.tallies, strict=True))
    bins = dict(reading.bins)
    for name in bins.keys() & tallies.keys():
        bins[name] = replace(bins[name], style=_later_style(list(tallies[name])[:1024], bins[name]))
    unknown = reading.unknown if unknown is None else unknown
    reading = replace(reading, bins=bins, unknown=unknown, exact=reading.exact or exact)
    variables = Variables(variables.sizes, variables.names, variables.labels, reading)
    cells, columns = read_cells(sheet, variables)
    if not columns.positions:
        raise InputError(
            f"{sheet.name}: expected columns of the model ({listing(variables.names)}), "
            f"found {listing(sheet.names)}"
        )
    if absent := [name for at, name in enumerate(variables.names) if at not in columns.positions]:
        warnings.warn(f"{sheet.name} lacks the model's columns {listing(absent)}", stacklevel=2)
    for variable, text in columns.unseen.items():
        warnings.warn(
            f"column {variables.names[variable]}: the model has not seen {text[:40]!r}. Such cells "
            "stay as they are, and say nothing about their rows",
            stacklevel=2,
        )
    return Holey(sheet, variables, cells, columns.positions)


def _later_style(texts: list[str], bins: Bins) -> NumberStyle:
    """A few texts may not show whether 5,500 has decimals or thousands; the learned range does."""
    own, learned = NumberStyle.of(texts), bins.style

    def misfit(style: NumberStyle) -> tuple[int, float]:
        numbers = np.array(list(map(style.read, texts)))
        outside = numbers - numbers.clip(bins.lows[0], bins.highs[-1])
        return int(np.isnan(numbers).sum()), np.nansum(np.abs(outside))

    shows_a_style = own.point == "," or own.thousands or own.decimals
    styles = [own._replace(decimals=max(own.decimals, learned.decimals))] * bool(shows_a_style)
    for point, thousands in ((learned.point, learned.thousands), (".", ","), (",", ".")):
        styles.append(learned._replace(point=point, thousands=thousands))
    return min(styles, key=misfit)

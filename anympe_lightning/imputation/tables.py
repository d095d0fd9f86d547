"""A table that is to be filled: its cells under some model's variables."""

import warnings
from dataclasses import replace
from typing import NamedTuple

from anympe_lightning.core.columns import Cells
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.numbers import NumberStyle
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
        own, learned = NumberStyle.of(tallies[name]), bins[name].style
        if own.point == "," or own.thousands or (own.decimals and learned.thousands != "."):
            style = own._replace(decimals=max(own.decimals, learned.decimals))
            bins[name] = replace(bins[name], style=style)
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

"""Which variables marginal MAP sums out, from names or a UAI `.query` file."""

from collections.abc import Sequence

import numpy as np

from anympe_lightning.core.cells import Lookup
from anympe_lightning.core.errors import InputError, hint, listing
from anympe_lightning.core.files import format_suffix
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.uai_queries import read_query_variables
from anympe_lightning.runtime.compiled import Array

Names = str | Sequence[str] | None


def find_variables(names: str | Sequence[str], variables: Variables) -> list[int]:
    """`names` is a list, a text with commas, or the path of a `.query` file."""
    lookup = Lookup(variables.names)
    if isinstance(names, str) and lookup.find(names) is None:
        if format_suffix(names) == ".query":
            return read_query_variables(names, variables)
        names = names.split(",")
    places = []
    for name in names if isinstance(names, list | tuple) else [names]:
        place = lookup.find(str(name))
        if place is None:
            found = f"{name!r}{hint(str(name), variables.names)}"
            raise InputError(f"expected variables among {listing(variables.names)}, found {found}")
        places.append(place)
    return places


def summed_columns(variables: Variables, sum_out: Names, map_variables: Names) -> Array:
    """True for the variables in `sum_out`, or for those not in `map_variables`."""
    if sum_out is not None and map_variables is not None:
        raise InputError("expected sum_out or map_variables, found both")
    summed = np.full(len(variables), map_variables is not None)
    for names in (sum_out, map_variables):
        if names is not None:
            summed[find_variables(names, variables)] = names is sum_out
    return summed

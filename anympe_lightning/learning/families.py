"""The families of models that can be learned. Each imports only what it needs."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.variables import Variables
from anympe_lightning.learning.hidden_trees import complete_by_drawing, learn_hidden_trees
from anympe_lightning.models.base import Model
from anympe_lightning.models.cutset import require_binary
from anympe_lightning.runtime.compiled import Array

OPTIONS = {
    "circuit": ("states", "trees", "steps"),
    "spn": ("min_rows",),
    "made": ("hidden", "max_epochs", "validation"),
    "clt": (),
    "cn": ("depth",),
    "mcn": ("depth", "components"),
}
_RANGES = {
    "states": (1, 1024),
    "trees": (1, 1024),
    "depth": (0, 16),
    "seed": (0, 2**32 - 1),
    "header": (0, 2**32 - 1),
}
_COUNT = 1, 2**31 - 1  # the range of any other option


def model_suffix(family: str) -> str:
    return ".safetensors" if family == "made" else ".json"


def family_named(name: str) -> str:
    if str(name).lower() not in OPTIONS:
        found = repr(name) if isinstance(name, str) else f"a {type(name).__name__}"
        raise InputError(f"expected a family among {listing(OPTIONS)}, found {found}")
    return name.lower()


def checked_options(family: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, with numbers as plain integers. None stands for the default."""
    checked = {name: value for name, value in options.items() if value is not None}
    for name, value in checked.items():
        if name not in OPTIONS[family]:
            taken = listing(OPTIONS[family]) or "none"
            raise InputError(f"{family} has no option {name!r}; it takes {taken}")
        if name == "hidden":
            layers = value if isinstance(value, Iterable) else [value]
            checked[name] = [whole_number(name, units) for units in layers]
        elif name != "validation":
            checked[name] = whole_number(name, value)
    return checked


def whole_number(name: str, value: Any) -> int:
    least, most = _RANGES.get(name, _COUNT)
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(f"{name}: expected a whole number from {least} to {most}, found {value!r}")
    return int(value)


def learn_family(
    family: str, variables: Variables, rows: Array, show_progress: bool = False, **options: Any
) -> Model:
    """`rows` are [rows, variables] state indices with UNKNOWN in the holes, as is `validation`."""
    if family == "circuit":
        return learn_hidden_trees(rows, variables, show_progress=show_progress, **options)
    if family in ("clt", "cn", "mcn"):
        require_binary(variables)
    if "validation" in options:
        tables = complete_by_drawing(rows, variables, options["seed"], options["validation"])
        rows, options["validation"] = tables
    else:
        (rows,) = complete_by_drawing(rows, variables, options["seed"])
    if family == "spn":
        from anympe_lightning.learning.spn import learn_spn

        return learn_spn(rows, variables, **options)
    if family == "made":
        from anympe_lightning.learning.made import learn_made

        return learn_made(rows, variables, show_progress=show_progress, **options)
    from anympe_lightning.learning.cutset import learn_cutset

    return learn_cutset(family, rows, variables, **options)

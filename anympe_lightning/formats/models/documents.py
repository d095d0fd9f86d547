"""JSON model files: parsing, and checked access to their fields."""

import json
from typing import Any

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array

SUM_TOLERANCE = 1e-2  # rounded probabilities miss 1 slightly


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError("the JSON nests too deeply or holds too long a number") from None


def field(holder: Any, key: str, kind: type) -> Any:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, kind):
        found = "none" if value is None else repr(value)[:40]
        raise InputError(f"expected {key!r} of type {kind.__name__}, found {found}")
    return value


def integers(holder: Any, key: str) -> list[int]:
    values = field(holder, key, list)
    if not all(type(value) is int for value in values):
        raise InputError(f"expected whole numbers in {key!r}, found {repr(values)[:40]}")
    return values


def numbers(holder: Any, key: str, shape: tuple[int, ...]) -> Array:
    found = holder.get(key) if isinstance(holder, dict) else None
    try:
        values = np.array(found, float)
        if values.shape == shape and not np.isnan(values).any():
            return values
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"expected numbers of the shape {shape} in {key!r}, found {repr(found)[:40]}")


def require_distributions(values: Array, what: str) -> Array:
    if (values < 0).any() or not (np.abs(values.sum(-1) - 1) <= SUM_TOLERANCE).all():
        raise InputError(
            f"expected {what} that are not negative and sum to 1, found {str(values.tolist())[:80]}"
        )
    return values


def stored_variables(holder: Any) -> Variables:
    stored = field(holder, "variables", dict)
    labels = field(stored, "labels", list)
    if not all(isinstance(states, list) for states in labels):
        raise InputError("expected a list of labels for each variable")
    integers(stored, "sizes")
    field(stored, "names", list)
    return Variables.restored(stored)

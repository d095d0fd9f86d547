"""Cells that give partial evidence: `low|mid` for one of these, or `yes:0.8|no:0.2` for weights."""

import numpy as np
import numpy.typing as npt

from anympe_lightning.core.cells import Lookup, as_number, unprotect
from anympe_lightning.core.errors import InputError, hint, listing
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array


def cell_weights(text: str, lookup: Lookup, labels: tuple[str, ...]) -> Array | None:
    """A weight for each state; None if the text has neither `|` nor `:`."""
    if "|" not in text and ":" not in text:
        return None
    weights = np.full(len(labels), np.nan)
    for part in unprotect(text.strip()).split("|"):
        state, weight, label = lookup.find(part), 1.0, part
        if state is None and ":" in part:
            label, _, number = part.rpartition(":")
            if (read := as_number(number.strip())) is None or read < 0:
                raise InputError(f"expected a weight from 0 up after ':', found {part[:40]!r}")
            state, weight = lookup.find(label), read
        if state is None:
            found = f"{label.strip()[:40]!r} in {text[:40]!r}{hint(label, labels)}"
            raise InputError(f"expected one of {listing(labels)}, found {found}")
        if not np.isnan(weights[state]):
            raise InputError(f"{text[:40]!r} names one state, {labels[state]}, twice")
        weights[state] = weight
    if not np.nansum(weights):
        raise InputError(f"{text[:40]!r} rules out every state")
    return np.nan_to_num(weights)


def checked_weights(
    values: npt.ArrayLike, evidence: Array, variables: Variables
) -> dict[int, Array]:
    """From [rows, total states], or one row for all, to the rows that have a weight other than 1."""
    shape = len(evidence), variables.total_states
    try:
        weights = np.broadcast_to(np.asarray(values, float), shape)
    except (TypeError, ValueError):
        raise InputError(f"weights: expected numbers of the shape {shape}") from None
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("weights: expected finite numbers from 0 up")
    if len(weights) and not np.maximum.reduceat(weights, variables.offsets[:-1], 1).all():
        raise InputError("weights: expected each variable to have a state of positive weight")
    return {int(row): weights[row].copy() for row in np.flatnonzero((weights != 1).any(1))}

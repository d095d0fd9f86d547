"""Partial evidence, for every family: a query is put to the model times its states' weights."""

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.models.weighted import Weighted
from anympe_lightning.runtime.compiled import Array

# A student has learned the model without the weights, and a beam reads its conditionals.
BLIND_METHODS = ("single_pass", "itself", "itself_per_query", "beam")


def require_takes_weights(*methods: object) -> None:
    for method in methods:
        if isinstance(method, str) and method in BLIND_METHODS:
            raise InputError(f"the method {method} cannot take partial evidence; auto can")


def weighted(model: Model, weights: Array) -> tuple[Model, float]:
    """The model times [total states] weights, but for a constant, whose log is given beside it."""
    variables = model.variables
    tops = np.maximum.reduceat(weights, variables.offsets[:-1])
    weights, form = weights / tops[variables.owners], model.factors or model.circuit
    return form.weighted(weights) if form else Weighted(model, weights), float(np.log(tops).sum())


def alike(weights: dict[int, Array], count: int) -> list[tuple[Array, Array | None]]:
    """The places of the queries that share their weights, and those; None for the plain ones."""
    groups: dict[bytes, list[int]] = {}
    for place in range(count):
        groups.setdefault(weights[place].tobytes() if place in weights else b"", []).append(place)
    return [(np.array(places), weights.get(places[0])) for places in groups.values()]

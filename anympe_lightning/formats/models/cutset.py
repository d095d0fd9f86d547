"""Our JSON format for Chow-Liu trees, cutset networks and their mixtures."""

import json
from typing import Any

import numpy as np

from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike, require_version, writing
from anympe_lightning.formats.models import documents
from anympe_lightning.formats.models.documents import field, integers, numbers
from anympe_lightning.models.cutset import Cut, CutsetNetwork, Node, Tree, plain
from anympe_lightning.runtime.compiled import Array

FORMAT, VERSION = "anympe-cutset-network", 1
DEEPEST = 64


def write_cutset(path: PathLike, model: CutsetNetwork) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "variables": model.variables.stored(),
        "weights": model.weights,
        "components": list(map(plain, model.components)),
    }
    with writing(path) as file:
        json.dump(document, file)


def cutset_from_document(document: dict[str, Any]) -> CutsetNetwork:
    require_version(field(document, "version", int), VERSION)
    variables, components = documents.stored_variables(document), []
    for index, stored in enumerate(field(document, "components", list)):
        with located(f"component {index}"):
            components.append(_node(stored, set(range(len(variables))), 0))
    weights = documents.require_distributions(
        numbers(document, "weights", (len(components),)), "weights"
    )
    return CutsetNetwork(variables, weights.tolist(), components)


def _chances(holder: Any, key: str, shape: tuple[int, ...]) -> Array:
    values = numbers(holder, key, shape)
    if (values < 0).any() or (values > 1).any():
        raise InputError(f"expected probabilities in {key!r}")
    return values


def _node(stored: Any, remaining: set[int], depth: int) -> Node:
    if isinstance(stored, dict) and "branches" in stored:
        variable, branches = field(stored, "variable", int), field(stored, "branches", list)
        if variable not in remaining or len(branches) != 2 or depth >= DEEPEST:
            raise InputError(
                f"the cut on {variable}: expected a new variable, two branches "
                f"and a depth below {DEEPEST}"
            )
        low, high = (_node(branch, remaining - {variable}, depth + 1) for branch in branches)
        return Cut(variable, float(_chances(stored, "one", ())), (low, high))
    scope, parents = integers(stored, "scope"), integers(stored, "parents")
    if not scope or sorted(scope) != sorted(remaining):
        raise InputError("expected each tree to cover exactly the variables not cut above it")
    if len(parents) != len(scope) or not all(-1 <= p < place for place, p in enumerate(parents)):
        raise InputError("expected one parent for each variable of a tree, earlier in its scope")
    return Tree(np.array(scope), np.array(parents), _chances(stored, "ones", (len(scope), 2)))

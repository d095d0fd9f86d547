"""Our JSON format for mixtures of hidden trees. Tables are little-endian float32, in base64."""

import base64
import json
from typing import Any

import numpy as np

from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike, require_version, writing
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.models import documents
from anympe_lightning.formats.models.documents import field, integers
from anympe_lightning.models.hidden_trees.model import HiddenTrees
from anympe_lightning.models.hidden_trees.passes import FLOOR, Tree
from anympe_lightning.runtime.compiled import Array

FORMAT, VERSION = "anympe-hidden-trees", 1


def write_hidden_trees(path: PathLike, model: HiddenTrees, **sections: Any) -> None:
    """`sections` are kept beside the model, and `load_model` ignores them."""
    trees = [
        {
            "parents": list(tree.parents),
            "states": tree.emissions.shape[1],
            "transitions": _encoded(tree.transitions),
            "emissions": _encoded(tree.emissions),
        }
        for tree in model.trees
    ]
    document = {"format": FORMAT, "version": VERSION, "variables": model.variables.stored()}
    with writing(path) as file:
        json.dump({**document, **sections, "trees": trees}, file)


def hidden_trees_from_document(document: dict[str, Any]) -> HiddenTrees:
    require_version(field(document, "version", int), VERSION)
    variables, trees = documents.stored_variables(document), []
    for index, stored in enumerate(field(document, "trees", list)):
        with located(f"tree {index}"):
            trees.append(_tree(stored, variables))
    if not trees:
        raise InputError("expected at least one tree")
    return HiddenTrees(variables, trees)


def _tree(stored: Any, variables: Variables) -> Tree:
    parents, states = integers(stored, "parents"), field(stored, "states", int)
    if len(parents) != len(variables) or parents.count(-1) != 1 or states < 1:
        raise InputError("expected hidden states, one root, and a parent for every other variable")
    transitions = _decoded(stored, "transitions", (len(variables), states, states))
    emissions = _decoded(stored, "emissions", (variables.total_states, states))
    tree = Tree(parents, variables.offsets.tolist(), transitions, emissions)
    totals = np.r_[transitions.sum(2), np.add.reduceat(emissions, variables.offsets[:-1])]
    prior = transitions[tree.order[0]]
    if np.abs(totals - 1).max() > documents.SUM_TOLERANCE or (prior != prior[0]).any():
        raise InputError("expected probabilities that sum to 1, and one prior at the root")
    return tree


def _encoded(values: Array) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def _decoded(holder: Any, key: str, shape: tuple[int, ...]) -> Array:
    text = field(holder, key, str)
    try:
        values = np.frombuffer(base64.b64decode(text, validate=True), "<f4").reshape(shape)
    except ValueError:
        raise InputError(f"expected float32 of the shape {shape}, in base64, in {key!r}") from None
    if not (values >= np.float32(FLOOR)).all():
        raise InputError(f"expected probabilities of at least {FLOOR} in {key!r}")
    return values.astype(np.float32)

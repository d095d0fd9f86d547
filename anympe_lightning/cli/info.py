"""`info`: what a model holds."""

from argparse import Namespace

import numpy as np

from anympe_lightning.core.errors import listing
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.models.network_tables import is_bayesian
from anympe_lightning.formats.tables.terminal import print_table
from anympe_lightning.models.base import Model
from anympe_lightning.models.hidden_trees.model import HiddenTrees

MOST_STATES = 64


def info(arguments: Namespace) -> None:
    model = load_model(arguments.model)
    variables, kind = model.variables, model.kind
    if model.factors:
        kind = "Bayesian network" if is_bayesian(model.factors) else "Markov network"
    print(
        f"{kind}: {len(variables):,} variables, {variables.total_states:,} states, {_size(model)}"
    )
    rows = []
    for name, labels in zip(variables.names, variables.labels, strict=True):
        note = "numbers, in ranges around " * (name in variables.reading.bins)
        rows.append([name, str(len(labels)), note + listing(labels, MOST_STATES)])
    print_table(("variable", "states", ""), rows, numeric=[1])


def _size(model: Model) -> str:
    if model.factors:
        return (
            f"{len(model.factors.scopes):,} tables of {len(model.factors.tables.values):,} entries"
        )
    if isinstance(model, HiddenTrees):
        return f"{len(model.trees)} trees with {model.trees[0].emissions.shape[1]} hidden states"
    if model.circuit:
        return (
            f"{len(model.circuit.arrays.is_sum):,} nodes, {len(model.circuit.arrays.child):,} edges"
        )
    arrays = [value for value in model._parameters().values() if isinstance(value, np.ndarray)]
    return f"{sum(array.size for array in arrays):,} weights"

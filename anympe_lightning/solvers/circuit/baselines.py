"""The paper's polynomial-time baselines for circuits: MAX, ML and Seq."""

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.queries import SUMMED, UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.models.circuit.kernels import LANES
from anympe_lightning.models.circuit.model import Circuit
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_slices
from anympe_lightning.solvers.circuit import kernels
from anympe_lightning.solvers.circuit.search import tree_of
from anympe_lightning.solvers.options import Options, require, scored


def max_product(model: Model, evidence: Array, options: Options) -> Answers:
    """Sums become maxima on the way up, and the best tree is followed down."""
    circuit = require(model.circuit, "max", "circuit", model)
    rows, tree = evidence.copy(), tree_of(circuit)
    run_slices(lambda part: kernels.max_product(circuit.arrays, tree, rows[part]), len(rows))
    return scored(model, evidence, rows)


def max_deeprob(model: Model, evidence: Array, options: Options) -> Answers:
    """DeeProb-kit's `mpe`: sums stay sums on the way up, and the heaviest child is followed down."""
    circuit = require(model.circuit, "max_deeprob", "circuit", model)
    rows, tree = evidence.copy(), tree_of(circuit)
    summed = np.where(evidence == UNKNOWN, SUMMED, evidence).astype(evidence.dtype)
    run_slices(
        lambda part: kernels.heaviest_children(circuit.arrays, tree, rows[part], summed[part]),
        len(rows),
    )
    return scored(model, evidence, rows)


def ml(model: Model, evidence: Array, options: Options) -> Answers:
    """Each unknown takes its most probable state given the evidence alone."""
    circuit = require(model.circuit, "ml", "circuit", model)
    return scored(
        model, evidence, np.where(evidence == UNKNOWN, _likeliest(circuit, evidence), evidence)
    )


def seq(model: Model, evidence: Array, options: Options) -> Answers:
    """In the model's order, each unknown takes its most probable state given all before it."""
    circuit, rows = require(model.circuit, "seq", "circuit", model), evidence.copy()

    def fill(part: slice) -> None:
        block = rows[part]
        while len(active := np.flatnonzero((block == UNKNOWN).any(1))):
            first = (block[active] == UNKNOWN).argmax(1)
            block[active, first] = _likeliest(circuit, block[active])[np.arange(len(active)), first]

    run_slices(fill, len(rows), LANES)
    return scored(model, evidence, rows)


def _likeliest(circuit: Circuit, rows: Array) -> Array:
    variables = circuit.variables
    owners, firsts = variables.owners, variables.offsets[:-1]
    marginals = circuit.marginals(rows)
    is_best = marginals >= np.maximum.reduceat(marginals, firsts, 1)[:, owners]
    return np.maximum.reduceat(is_best * variables.states, firsts, 1).astype(np.int16)

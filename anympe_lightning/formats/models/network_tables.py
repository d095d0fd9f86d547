"""A network's tables as the UAI and BIF writers need them."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.formats.models.documents import SUM_TOLERANCE
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.runtime.compiled import Array


def log_tables(network: FactorNetwork) -> list[Array]:
    """For each scope, [states of the others, states of its last variable] log values."""
    sizes, starts = network.variables.sizes, network.tables.table_start
    return [
        network.tables.values[start:stop].reshape(-1, sizes[scope[-1]] if scope else 1)
        for scope, start, stop in zip(network.scopes, starts[:-1], starts[1:], strict=True)
    ]


def plain_table(logs: Array) -> Array:
    """The values themselves; 0.1 and not 0.10000000000000002, where both have the same log."""
    with np.errstate(over="ignore", divide="ignore"):
        values = np.exp(logs)
        short = np.reshape([float(f"{value:.15g}") for value in values.flat], logs.shape)
        values = np.where(np.log(short) == logs, short, values)
        lost = ~np.isclose(np.log(values), logs, rtol=1e-14, atol=1e-14)
    if lost.any():
        raise InputError(
            f"the entry exp({logs[lost][0]:g}) is outside the range of float64; "
            "save the network as .LG, which holds logarithms"
        )
    return values


def is_bayesian(network: FactorNetwork) -> bool:
    """Whether each variable has one table, of its distributions given its parents, with no cycle."""
    parents = {scope[-1]: scope[:-1] for scope in network.scopes if scope}
    if not len(parents) == len(network.scopes) == len(network.variables):
        return False
    try:
        TopologicalSorter(parents).prepare()
    except CycleError:
        return False
    totals = (np.logaddexp.reduce(table, axis=1) for table in log_tables(network))
    return all(np.abs(total).max() <= SUM_TOLERANCE for total in totals)

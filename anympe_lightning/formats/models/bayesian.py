"""What the files of Bayesian networks share: named tables, and the checks on them."""

import math
import warnings
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from anympe_lightning.core import limits
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.files import PathLike
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.models.network_tables import log_tables
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.runtime.compiled import Array

ROUNDING, MOST_ROUNDING = 0.00501, 0.05  # of an entry with two decimals, and of a whole row


class NamedNetwork:
    """A network as it is read: first each variable's states, and then its table."""

    def __init__(self) -> None:
        self.labels: dict[str, Sequence[str]] = {}
        self._tables: dict[str, tuple[list[str], Array]] = {}
        self._entries = 0

    def add_variable(self, name: str, labels: Sequence[str]) -> None:
        if name in self.labels:
            raise InputError(f"the variable {name!r} is declared twice")
        if not name or not labels:
            raise InputError(
                f"expected a name and states for each variable, found {name!r} without"
            )
        self.labels[name] = labels

    def shape(self, child: str, parents: Sequence[str]) -> list[int]:
        """That of a new table, with the child last. Call it once, before the table is read."""
        names = [*parents, child]
        if len(set(names)) < len(names) or not set(names) <= self.labels.keys():
            raise InputError(
                f"expected distinct declared variables, found {listing([child, *parents])}"
            )
        if child in self._tables:
            raise InputError(f"{child} has two probability blocks")
        shape = [len(self.labels[name]) for name in names]
        self._entries += math.prod(shape)
        if self._entries > limits.TABLE_ENTRIES or len(shape) > 64:
            raise InputError(f"the tables are past the limit of {limits.TABLE_ENTRIES:,} entries")
        return shape

    def add_table(self, child: str, parents: Sequence[str], table: Array) -> None:
        self._tables[child] = [*parents, child], table

    def add_listed(self, child: str, parents: Sequence[str], words: Sequence[str]) -> None:
        """A table as a list of numbers, with the child changing fastest, then its last parent."""
        size = math.prod(self.shape(child, parents))
        try:
            table = np.array(words, float)
        except ValueError as error:
            raise InputError(f"the table of {child}: {error}") from None
        if len(table) != size:
            raise InputError(f"expected {size} probabilities of {child}, found {len(table)}")
        if not (np.isfinite(table) & (table >= 0)).all():
            raise InputError(f"expected finite, non-negative probabilities of {child}")
        self.add_table(child, parents, table)

    def built(self, path: PathLike) -> FactorNetwork:
        if missing := [name for name in self.labels if name not in self._tables]:
            raise InputError(f"expected a probability block for {listing(missing)}")
        labels, place = list(self.labels.values()), {name: i for i, name in enumerate(self.labels)}
        variables = Variables(map(len, labels), list(self.labels), labels)
        scopes = [[place[name] for name in scope] for scope, _ in self._tables.values()]
        values = np.concatenate([table.ravel() for _, table in self._tables.values()])
        with np.errstate(divide="ignore"):
            network = FactorNetwork(variables, scopes, np.log(values))
        warn_unless_bayesian(path, network)
        return network


def warn_unless_bayesian(path: PathLike, network: FactorNetwork) -> None:
    """For a file that claims to hold a Bayesian network. Its tables are used as written anyway."""
    names, faults, all_turned = network.variables.names, {}, True
    for scope, logs in zip(network.scopes, log_tables(network), strict=True):
        with np.errstate(over="ignore"):
            table = np.exp(logs)
        totals, slack = table.sum(1), min(ROUNDING * max(table.shape[1], 2), MOST_ROUNDING)
        if scope and np.abs(totals - 1).max() > slack:
            faults[names[scope[-1]]] = totals[np.abs(totals - 1).argmax()]
            all_turned &= np.abs(table.reshape(table.shape[::-1]).sum(0) - 1).max() <= slack
    if faults:
        advice = (
            "They would with the child changing slowest, as pgmpy writes UAI, and then every answer "
            "is wrong: export the network as BIF instead"
            if all_turned
            else "The tables are used as written"
        )
        found = listing((f"{name} ({total:.4g})" for name, total in faults.items()), 5)
        warnings.warn(
            f"{path}: rows do not sum to 1 in the table of {found}. {advice}", stacklevel=3
        )
    try:
        TopologicalSorter({scope[-1]: scope[:-1] for scope in network.scopes if scope}).prepare()
    except CycleError as error:
        cycle = " -> ".join(names[variable] for variable in error.args[1])
        warnings.warn(
            f"{path}: it has the cycle {cycle}, so scores are no probabilities", stacklevel=3
        )


def unsupported(kind: str, name: str) -> InputError:
    return InputError(
        f"the node {name!r} is of the kind {kind!r}; only discrete nodes with a table can be read"
    )

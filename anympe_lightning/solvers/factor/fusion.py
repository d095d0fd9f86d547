"""Fuse several answers exactly (Houdayer and Martin's genetic renormalisation, on any factor graph).

Neighbours that change together in every answer form a cluster. Choosing which clusters to switch
is a far smaller network, and solving it moves regions much wider than any block.
"""

import numpy as np

from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.models.factor.ordering import find_order
from anympe_lightning.models.factor.tables import assemble_tables
from anympe_lightning.runtime.compiled import Array, helper
from anympe_lightning.solvers.factor.components import eliminate

NO_CLUSTER = -1


def fuse(t: Tables, row: Array, others: Array, free: Array, bits: float, stream: Array) -> None:
    """Improve `row` with the help of up to 62 other answers."""
    differs = others != row
    switched = others[len(others) - 1 - differs[::-1].argmax(0), np.arange(len(row))]
    binary = free[t.sizes[free] == 2]
    switched[binary] = (
        1 - row[binary]
    )  # even where all agree: a region's mirror image may be better
    signature = np.where(switched != row, (1 << np.arange(len(others))) @ differs, -1)
    cluster = np.full(len(row), NO_CLUSTER)
    count = _number_clusters(t, signature, cluster, np.empty_like(cluster))
    if count:
        small = _contract(t, cluster, count, row, switched)
        order = find_order(small, np.arange(count), np.zeros(count, bool), bits, stream)
        choice = np.zeros(count + 1, np.int16)  # the last entry stands for NO_CLUSTER
        eliminate(small, choice, order.variables, np.inf)
        np.copyto(row, switched, where=choice[cluster] == 1)


@helper
def _number_clusters(t: Tables, signature: Array, cluster: Array, pending: Array) -> int:
    """Give neighbours with equal signatures, if not negative, one `cluster`; returns the count."""
    count = 0
    for first in range(len(signature)):
        if signature[first] < 0 or cluster[first] != NO_CLUSTER:
            continue
        cluster[first], pending[0], waiting = count, first, 1
        while waiting:
            waiting -= 1
            variable = pending[waiting]
            for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
                factor = t.touch_factor[touch]
                for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
                    other = t.scope_variable[slot]
                    if cluster[other] == NO_CLUSTER and signature[other] == signature[first]:
                        cluster[other], pending[waiting] = count, other
                        waiting += 1
        count += 1
    return count


def _contract(t: Tables, cluster: Array, count: int, row: Array, switched: Array) -> Tables:
    """Each table as a function of its clusters, whose states are "as in `row`" and "switched"."""
    arities, values = np.empty(len(t.table_start) - 1, np.int64), np.empty(len(t.values))
    members, strides, shifts = np.empty((3, len(t.scope_variable)), np.int64)
    slots, cells = _fill_contracted(
        t, cluster, row, switched, arities, members, strides, shifts, values
    )
    return assemble_tables(
        np.full(count, 2), arities, members[:slots], strides[:slots], values[:cells]
    )


@helper
def _fill_contracted(
    t: Tables, cluster: Array, row: Array, switched: Array,
    arities: Array, members: Array, strides: Array, shifts: Array, values: Array,
) -> tuple[int, int]:  # fmt: skip
    """Returns the slots and cells used. A slot's shift is how far switching moves in the old table."""
    slots, cells = 0, 0
    for factor in range(len(arities)):
        first, base = slots, t.table_start[factor]
        for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
            variable, at = t.scope_variable[slot], first
            base += t.scope_stride[slot] * row[variable]
            if cluster[variable] != NO_CLUSTER:
                while at < slots and members[at] != cluster[variable]:
                    at += 1
                if at == slots:
                    members[at], strides[at], shifts[at] = cluster[variable], 1 << (at - first), 0
                    slots += 1
                shifts[at] += t.scope_stride[slot] * (switched[variable] - row[variable])
        arities[factor] = slots - first
        for switches in range(1 << (slots - first)):
            cell = base
            for at in range(first, slots):
                cell += shifts[at] if switches & strides[at] else 0
            values[cells] = t.values[cell]
            cells += 1
    return slots, cells

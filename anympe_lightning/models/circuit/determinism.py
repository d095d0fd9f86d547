"""Find the sums of which at most one child can be positive at a time."""

import numpy as np

from anympe_lightning.models.circuit.kernels import CircuitArrays
from anympe_lightning.runtime.compiled import Array

NOT_DETERMINISTIC = -1


def deciding_variables(c: CircuitArrays) -> Array:
    """For each sum, a variable on whose states its children's supports are disjoint."""
    deciding = np.full(len(c.is_sum), NOT_DETERMINISTIC)
    if c.values.all():
        return deciding
    supports: list[dict[int, int]] = []  # by variable, a bit for each state allowed, if not all are
    for node, is_sum in enumerate(c.is_sum):
        below = [supports[child] for child in c.child[c.edge_start[node] : c.edge_start[node + 1]]]
        support: dict[int, int] = {}
        if is_sum:
            for variable in set(below[0]).intersection(*below[1:]):
                union, disjoint = 0, True
                for child in below:
                    disjoint &= not union & child[variable]
                    union |= child[variable]
                if disjoint:
                    deciding[node] = variable
                if union.bit_count() < c.offsets[variable + 1] - c.offsets[variable]:
                    support[variable] = union
        else:
            for child in below:
                support.update(child)
            for term in range(c.term_start[node], c.term_start[node + 1]):
                values = c.values[c.value_start[term] : c.value_start[term + 1]]
                if not values.all():
                    states = np.flatnonzero(values).tolist()
                    support[int(c.term_variable[term])] = sum(1 << state for state in states)
        supports.append(support)
    return deciding

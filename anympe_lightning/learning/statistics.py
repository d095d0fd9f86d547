"""How strongly pairs of variables depend on each other, and the tree of the strongest pairs."""

import numpy as np

from anympe_lightning.runtime.compiled import Array

ENTRIES = 2**22  # of any array on the way to the result


def g_statistics(rows: Array, sizes: Array) -> Array:
    """[variables, variables] G-test statistics: twice the row count times the mutual information.

    Each pair is counted over the rows that know both of its cells.
    """
    offsets, owners = np.r_[0, np.cumsum(sizes)], np.arange(len(sizes)).repeat(sizes)
    states, firsts = np.arange(offsets[-1]) - offsets[owners], offsets[:-1]
    height = max(1, ENTRIES // offsets[-1])
    chunks = [rows[at : at + height, owners] == states for at in range(0, len(rows), height)]
    statistics = np.empty((len(sizes), len(sizes)), np.float32)
    for band in np.array_split(np.arange(len(sizes)), min(len(sizes), offsets[-1] // height + 1)):
        own = slice(offsets[band[0]], offsets[band[-1] + 1])
        own_firsts, own_owners = firsts[band] - own.start, owners[own] - band[0]
        counts = np.zeros((own.stop - own.start, offsets[-1]), np.float32)
        for one_hot in (chunk.astype(np.float32) for chunk in chunks):
            counts += one_hot[:, own].T @ one_hot
        left, right = np.add.reduceat(counts, firsts, 1), np.add.reduceat(counts, own_firsts, 0)
        totals = np.add.reduceat(left, own_firsts, 0).clip(1)
        expected = (left / totals[own_owners])[:, owners] * right[own_owners]
        terms = counts * np.log(counts.clip(1) / expected.clip(1e-9))
        statistics[band] = 2 * np.add.reduceat(np.add.reduceat(terms, own_firsts, 0), firsts, 1)
    return statistics


def spanning_tree(gain: Array) -> tuple[Array, Array]:
    """Prim's algorithm: the variables in the order they join, and each one's parent's place."""
    count = len(gain)
    order, parents, nearest = np.zeros((3, count), np.int64)
    best, waiting, parents[0] = gain[0].copy(), np.ones(count, bool), -1
    for place in range(1, count):
        last = order[place - 1]
        waiting[last], best[last] = False, -np.inf
        closer = waiting & (gain[last] > best)
        best[closer], nearest[closer] = gain[last, closer], place - 1
        order[place] = best.argmax()
        parents[place] = nearest[order[place]]
    return order, parents

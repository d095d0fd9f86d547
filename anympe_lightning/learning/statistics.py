"""Pairwise counts and mutual information."""

import numpy as np

from anympe_lightning.runtime.compiled import Array

CHUNK = 8192


def pair_counts(rows: Array, sizes: Array) -> Array:
    """[total states, total states] counts of rows that hold both states."""
    offsets = np.r_[0, np.cumsum(sizes)]
    counts = np.zeros((offsets[-1], offsets[-1]), np.float32)
    for start in range(0, len(rows), CHUNK):
        part = rows[start : start + CHUNK]
        one_hot = np.zeros((len(part), offsets[-1]), np.float32)
        np.put_along_axis(one_hot, part + offsets[:-1], 1, axis=1)
        counts += one_hot.T @ one_hot
    return counts


def g_statistics(rows: Array, sizes: Array) -> Array:
    """[variables, variables] G-test statistics: twice the row count times the mutual information."""
    counts, firsts = pair_counts(rows, sizes), np.r_[0, np.cumsum(sizes)[:-1]]
    singles = np.maximum(counts.diagonal(), 1)
    terms = counts * np.log(np.maximum(counts, 1) * len(rows) / np.outer(singles, singles))
    return 2 * np.add.reduceat(np.add.reduceat(terms, firsts, 0), firsts, 1)

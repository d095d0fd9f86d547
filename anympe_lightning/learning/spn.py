"""LearnSPN, by DeeProb-kit."""

import io
import json
import warnings
from collections import deque
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.sparse.csgraph import connected_components

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.models.deeprob import circuit_from_document
from anympe_lightning.learning.statistics import g_statistics
from anympe_lightning.models.circuit.model import Circuit
from anympe_lightning.runtime.compiled import Array

G_PER_DEGREE_OF_FREEDOM = 15.0  # for two binary variables, a significance of 1e-4
INSTALL = (
    "pip install --no-deps deeprob-kit==1.1.0 && pip install joblib networkx scikit-learn tqdm"
)


class _Tasks(deque[Any]):
    """DeeProb-kit's queue, with a slice that is tried again put first.

    Put last, it joins its sum after its sibling, and the two get each other's weights.
    """

    def append(self, task: Any) -> None:
        is_retry = task.no_cols_split or task.no_rows_split
        self.appendleft(task) if is_retry else super().append(task)


def learn_spn(
    rows: Array, variables: Variables, seed: int = 0, min_rows: int | None = None
) -> Circuit:
    """Slices of fewer than `min_rows` rows are fully factorised."""
    try:
        from deeprob.spn.algorithms.structure import prune
        from deeprob.spn.learning import learnspn
        from deeprob.spn.structure.io import save_spn_json
        from deeprob.spn.structure.leaf import Bernoulli, Categorical
    except ImportError:
        raise InputError(
            f"learning an SPN needs deeprob-kit: run `{INSTALL}`. A plain `pip install deeprob-kit` "
            "also works, but brings torchvision, which may replace your torch"
        ) from None
    with warnings.catch_warnings(), patch.object(learnspn, "deque", _Tasks):
        warnings.simplefilter("ignore")  # k-means complains of slices whose rows are all alike
        root = learnspn.learn_spn(
            rows.astype(np.float32),
            [Bernoulli if size == 2 else Categorical for size in variables.sizes],
            [list(range(size)) for size in variables.sizes],
            split_cols=_independent_groups,
            min_rows_slice=min_rows or max(min(64, len(rows) // 8 + 2), len(rows) // 100),
            random_state=seed,
            verbose=False,
        )
    text = io.StringIO()
    save_spn_json(prune(root, copy=False), text)
    return circuit_from_document(json.loads(text.getvalue()), variables)


def _independent_groups(data: Array, leaves: Any, domains: list[list[int]], *_: Any) -> Array:
    """All G-tests in one matrix product; DeeProb-kit's own splits test a pair at a time."""
    sizes = np.array([len(domain) for domain in domains])
    further = (np.diff(np.sort(data, 0), axis=0) > 0).sum(0)  # states that occur, after the first
    freedom = np.maximum(np.outer(further, further), 1)
    critical = freedom + (G_PER_DEGREE_OF_FREEDOM - 1) * np.sqrt(freedom)
    dependent = g_statistics(data.astype(np.int64), sizes) > critical
    return connected_components(dependent, directed=False)[1]

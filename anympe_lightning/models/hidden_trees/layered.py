"""Hidden trees on any device: the same passes, on tensors."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from anympe_lightning.core.queries import one_hot
from anympe_lightning.models.hidden_trees import passes
from anympe_lightning.models.hidden_trees.passes import Tree
from anympe_lightning.models.relaxation import CpuKernels, TwoPathRelaxation, by_state

_TABLES = ("transitions", "emissions")


class HiddenTreesRelaxation(TwoPathRelaxation):
    def __init__(self, kernels: CpuKernels, trees: Sequence[Tree]) -> None:
        super().__init__(kernels)
        self._trees = trees
        self.keep(owners=kernels.variables.owners, states=kernels.variables.states)
        for index, tree in enumerate(trees):
            self.keep(**{f"{name}_{index}": getattr(tree, name) for name in _TABLES})
        largest = max(tree.transitions[:, 0].size for tree in trees)
        self.row_bytes = 8 * (4 * largest + len(trees) * kernels.variables.total_states)

    def _on_device(self, dtype: torch.dtype) -> list[Tree]:
        return [
            replace(tree, **{name: getattr(self, f"{name}_{index}").to(dtype) for name in _TABLES})
            for index, tree in enumerate(self._trees)
        ]

    def layered_value_and_gradient(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        given = by_state(probabilities)
        with torch.autocast("cuda" if given.is_cuda else "cpu", enabled=False):
            trees = self._on_device(given.dtype)
            value, gradient = passes.mixed_value_and_gradient(trees, given, torch)
        return value.double(), gradient.T.to(probabilities.dtype)

    def layered_log_score(self, rows: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        owners, states = self.get_buffer("owners"), self.get_buffer("states")
        given = one_hot(rows, owners, states, sum_unknown=True).T.to(dtype)
        with torch.autocast("cuda" if given.is_cuda else "cpu", enabled=False):
            scores = [
                passes.upward(tree, given, torch).log_score for tree in self._on_device(dtype)
            ]
        return passes.mixed(scores, torch)[0]

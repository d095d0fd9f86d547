"""A circuit as a few tensor operations for each level of depth, in logarithms."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from anympe_lightning.core.queries import one_hot
from anympe_lightning.models.circuit.kernels import GRADIENT_EXPONENT, LOG_2, CircuitArrays
from anympe_lightning.models.relaxation import CpuKernels, TwoPathRelaxation, by_state
from anympe_lightning.runtime.compiled import Array


class Graph(NamedTuple):
    """Terms, then nodes by depth, as one list of vertices. Edges are sorted by parent."""

    parent: Array
    child: Array
    log_weight: Array
    level_start: Array  # level 0 is the terms; each later level is all products or all sums
    level_is_sum: Array


def layered_graph(c: CircuitArrays, depths: Array) -> Graph:
    terms, nodes = len(c.term_variable), np.arange(len(c.is_sum))
    key = 2 * depths + c.is_sum
    vertex = terms + np.argsort(np.argsort(key, kind="stable"))
    keys, counts = np.unique(key, return_counts=True)
    parent = vertex[
        np.r_[np.repeat(nodes, np.diff(c.term_start)), nodes.repeat(np.diff(c.edge_start))]
    ]
    order = np.argsort(parent, kind="stable")
    return Graph(
        parent=parent[order],
        child=np.r_[np.arange(terms), vertex[c.child]][order],
        log_weight=np.r_[np.zeros(terms), c.log_weight][order],
        level_start=np.cumsum([0, terms, *counts]),
        level_is_sum=np.r_[False, keys % 2 == 1],
    )


def _log_sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """Log-sum-exp of the rows of `values` within each group."""
    top = values.new_full((groups, values.shape[1]), -torch.inf)
    top.scatter_reduce_(0, group[:, None].expand_as(values), values, "amax")
    return top + torch.zeros_like(top).index_add_(0, group, (values - top[group]).exp()).log()


class CircuitRelaxation(TwoPathRelaxation):
    """Tensors inside are [vertices or edges, rows]."""

    parent: Tensor
    child: Tensor
    log_weight: Tensor
    from_product: Tensor
    by_child: Tensor
    entry_term: Tensor
    entry_state: Tensor
    entry_log: Tensor
    owners: Tensor
    states: Tensor

    def __init__(self, kernels: CpuKernels, c: CircuitArrays, depths: Array) -> None:
        super().__init__(kernels)
        graph = layered_graph(c, depths)
        by_child = np.argsort(graph.child, kind="stable")
        entry_term = np.repeat(np.arange(len(c.term_variable)), np.diff(c.value_start))
        entry_place = np.arange(len(c.values)) - c.value_start[entry_term]
        self.keep(
            parent=graph.parent,
            child=graph.child,
            log_weight=graph.log_weight[:, None],
            from_product=~np.repeat(graph.level_is_sum, np.diff(graph.level_start))[graph.parent],
            by_child=by_child,
            entry_term=entry_term,
            entry_state=c.offsets[c.term_variable[entry_term]] + entry_place,
            entry_log=torch.tensor(c.values[:, None]).log().numpy(),
            owners=kernels.variables.owners,
            states=kernels.variables.states,
        )
        self.row_bytes = 4 * (6 * len(c.values) + 12 * len(graph.child))
        self.log_zero = c.zero_exponent * LOG_2
        self.level_is_sum = graph.level_is_sum.tolist()
        self.level_start = graph.level_start.tolist()
        self.edges_in = np.searchsorted(graph.parent, graph.level_start).tolist()
        self.edges_out = np.searchsorted(graph.child[by_child], graph.level_start).tolist()

    def state_scores(self, probabilities: Tensor) -> Tensor:
        # The circuit's value, not its logarithm, is linear in each variable.
        return self.value_and_gradient(probabilities)[1].clamp_(min=1e-30).log_()

    def layered_log_score(self, rows: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        given = one_hot(rows, self.owners, self.states, sum_unknown=True)
        root = self._upward(given.T.to(dtype))[-1]
        return root.masked_fill(root < self.log_zero / 2, -torch.inf)

    def layered_value_and_gradient(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        value = self._upward(by_state(probabilities))
        local, slope = self._edge_slopes(value), torch.empty_like(value)
        slope[-1] = -value[-1]  # the log of d log(root) / d vertex
        for level in range(len(self.level_is_sum) - 2, -1, -1):
            start, stop = self.level_start[level : level + 2]
            edges = self.by_child[self.edges_out[level] : self.edges_out[level + 1]]
            sent = slope[self.parent[edges]] + local[edges]
            slope[start:stop] = _log_sums(sent, self.child[edges] - start, stop - start)
        terms = slope[: self.level_start[1]].clamp_(max=GRADIENT_EXPONENT * LOG_2)
        entries = terms[self.entry_term].add_(self.entry_log.to(value.dtype)).exp_()
        gradient = value.new_zeros(probabilities.shape[::-1])
        gradient.index_add_(0, self.entry_state, entries)
        return value[-1].to(torch.float64, copy=True), gradient.T.to(
            probabilities.dtype
        ).contiguous()

    def _edge_slopes(self, value: Tensor) -> Tensor:
        """The log of d parent / d child. In a product that is the sum of the child's siblings.

        Zeros are added up apart, since in float32 their huge logarithms would swallow the others.
        """
        below = value[self.child]
        zeros = below * (below < self.log_zero / 2)
        of_others, of_zeros = (
            torch.zeros_like(value).index_add_(0, self.parent, part)[self.parent].sub_(part)
            for part in (below - zeros, zeros)
        )
        weights = self.log_weight.to(value.dtype)
        return torch.where(self.from_product[:, None], of_others.add_(of_zeros), weights)

    def _upward(self, inputs: Tensor) -> Tensor:
        entries = inputs.log()[self.entry_state].add_(self.entry_log.to(inputs.dtype))
        value, terms = (
            entries.new_zeros((self.level_start[-1], inputs.shape[1])),
            self.level_start[1],
        )
        value[:terms] = _log_sums(entries.clamp_(min=self.log_zero), self.entry_term, terms)
        weights = self.log_weight.to(inputs.dtype)
        for level in range(1, len(self.level_is_sum)):
            start, stop = self.level_start[level : level + 2]
            edges = slice(self.edges_in[level], self.edges_in[level + 1])
            below, parent = value[self.child[edges]], self.parent[edges]
            if self.level_is_sum[level]:
                below += weights[edges]
                value[start:stop] = _log_sums(below, parent - start, stop - start)
            else:
                value.index_add_(0, parent, below)
        return value

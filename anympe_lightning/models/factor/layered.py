"""A factor network as a few tensor operations for each arity."""

import numpy as np
import torch
from torch import Tensor

from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.models.factor.tables import table_cells
from anympe_lightning.models.relaxation import CpuKernels, TwoPathRelaxation

CHUNK_ELEMENTS = 2**26  # bounds the [arity, cells, rows] tensors of a large network


class FactorRelaxation(TwoPathRelaxation):
    """Each table cell adds its log value times the product of its states' probabilities."""

    scope_factor: Tensor
    scope_variable: Tensor
    scope_stride: Tensor
    table_start: Tensor
    log_values: Tensor

    def __init__(self, kernels: CpuKernels, tables: Tables, softened: Tables) -> None:
        super().__init__(kernels)
        arities = np.diff(tables.scope_start)
        self.keep(
            scope_factor=np.repeat(np.arange(len(arities)), arities),
            scope_variable=tables.scope_variable,
            scope_stride=tables.scope_stride[:, None],
            table_start=tables.table_start[:-1, None],
            log_values=tables.values,
        )
        self.row_bytes = 8 * (4 * len(tables.scope_variable) + 8 * min(len(tables.values), 2**17))
        self.arities = np.unique(arities).tolist()
        for arity in self.arities:
            states, values = table_cells(softened, arity)
            self.keep(**{f"states_{arity}": states, f"values_{arity}": values[:, None]})

    def layered_log_score(self, rows: Tensor) -> Tensor:
        steps = rows.T[self.scope_variable] * self.scope_stride
        cells = self.table_start.repeat(1, len(rows)).index_add_(0, self.scope_factor, steps)
        return self.log_values[cells].sum(0)

    def layered_value_and_gradient(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        inputs = probabilities.T.double().contiguous()
        value, gradient = inputs.new_zeros(len(probabilities)), torch.zeros_like(inputs)
        for arity in self.arities:
            chunk = max(1, CHUNK_ELEMENTS // max(1, arity * len(probabilities)))
            all_states = self.get_buffer(f"states_{arity}").split(chunk, dim=1)
            all_values = self.get_buffer(f"values_{arity}").split(chunk)
            for states, values in zip(all_states, all_values, strict=True):
                chances, before = inputs[states], [values.expand(-1, len(probabilities))]
                for chance in chances:
                    before.append(before[-1] * chance)
                value += before.pop().sum(0)
                after: Tensor | float = 1.0
                for place in reversed(range(arity)):
                    gradient.index_add_(0, states[place], before[place] * after)
                    after = after * chances[place]
        return value, gradient.T.to(probabilities.dtype).contiguous()

"""A factor network as a few tensor operations for each arity."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from anympe_lightning.models.factor import max_product
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.models.factor.tables import table_cells
from anympe_lightning.models.relaxation import CpuKernels, TwoPathRelaxation, by_state

CHUNK_ELEMENTS = 2**26  # bounds the [arity, cells, rows] tensors of a large network


class FactorRelaxation(TwoPathRelaxation):
    """Each table cell adds its log value times the product of its states' probabilities."""

    scope_factor: Tensor
    scope_variable: Tensor
    scope_stride: Tensor
    table_start: Tensor
    log_values: Tensor
    entry_slot: Tensor
    entry_state: Tensor
    own_score: Tensor  # of each state, from the factors of one variable
    noise: Tensor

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
        self._softened, self._entries = softened, max_product.lay_out_entries(softened)
        (states,), values = table_cells(softened, 1)
        self.keep(
            entry_slot=self._entries.slot,
            entry_state=self._entries.state,
            own_score=np.bincount(states, values, minlength=tables.offsets[-1]),
            noise=np.random.default_rng(0).random(tables.offsets[-1]),
        )
        self.exclusion = max_product.exclusion(softened)
        self.row_bytes = 8 * (4 * len(self.entry_slot) + 8 * min(len(tables.values), 2**17))
        self.arities = np.unique(arities).tolist()
        for arity in self.arities:
            states, values = table_cells(softened, arity)
            self.keep(**{f"states_{arity}": states, f"values_{arity}": values[:, None]})
            if arity > 1:
                entries = table_cells(softened, arity, self._entries.slot_start)[0]
                self.keep(**{f"entries_{arity}": entries})

    def layered_log_score(self, rows: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        steps = rows.T[self.scope_variable] * self.scope_stride
        cells = self.table_start.repeat(1, len(rows)).index_add_(0, self.scope_factor, steps)
        return self.log_values.to(dtype)[cells].sum(0)

    def layered_value_and_gradient(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        inputs = by_state(probabilities)
        value, gradient = inputs.new_zeros(len(probabilities)), torch.zeros_like(inputs)
        for arity in self.arities:
            for states, values in self._cells("states", arity, len(probabilities)):
                chances, before = (
                    inputs[states],
                    [values.to(inputs.dtype).expand(-1, len(probabilities))],
                )
                for chance in chances:
                    before.append(before[-1] * chance)
                value += before.pop().sum(0)
                after: Tensor | float = 1.0
                for place in reversed(range(arity)):
                    gradient.index_add_(0, states[place], before[place] * after)
                    after = after * chances[place]
        return value.double(), gradient.T.to(probabilities.dtype).contiguous()

    def start_messages(self, allowed: Tensor, nudge: float) -> tuple[Tensor, Tensor]:
        """Max-product's field and first messages, for [rows, total states] that are 1 if allowed.

        Each state's field gains a fixed random amount of up to `nudge`.
        """
        field = (allowed.T.float().contiguous() - 1) * self.exclusion
        field += (self.own_score + nudge * self.noise).float()[:, None]
        return field, field.new_zeros(len(self.entry_state), len(allowed))

    def update_messages(
        self, beliefs: Tensor, messages: Tensor, damping: float, received: Tensor
    ) -> None:
        """One round of max-product, in place. `received` becomes each state's sum of messages."""
        received.zero_()
        if not beliefs.is_cpu:
            return self.layered_update_messages(beliefs, messages, damping, received)
        arrays = beliefs.contiguous().numpy(), messages.numpy(), received.numpy()
        return max_product.update_messages(self._softened, self._entries, damping, *arrays)

    def layered_update_messages(
        self, beliefs: Tensor, messages: Tensor, damping: float, received: Tensor
    ) -> None:
        rows, incoming = beliefs.shape[1], beliefs[self.entry_state] - messages
        best = torch.full_like(messages, -torch.inf)
        for arity in (arity for arity in self.arities if arity > 1):
            for entries, values in self._cells("entries", arity, rows):
                totals = incoming[entries].sum(0).add_(values.float())
                for entry in entries:
                    best.scatter_reduce_(0, entry[:, None].expand_as(totals), totals, "amax")
        best -= incoming
        top = best.new_full((len(self.scope_variable), rows), -torch.inf)
        top.scatter_reduce_(0, self.entry_slot[:, None].expand_as(best), best, "amax")
        messages.lerp_(best.sub_(top[self.entry_slot]), 1 - damping)
        received.index_add_(0, self.entry_state, messages)

    def _cells(self, index: str, arity: int, rows: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Chunks of one arity's cells: their [arity, cells] states or entries, and their values."""
        chunk = max(1, CHUNK_ELEMENTS // max(1, arity * rows))
        indices = self.get_buffer(f"{index}_{arity}").split(chunk, dim=1)
        return zip(indices, self.get_buffer(f"values_{arity}").split(chunk), strict=True)

"""A Gibbs chain that keeps every state's local score up to date. Tables must be finite."""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.factor.kernels import Tables, table_index
from anympe_lightning.runtime.compiled import Array, as_int, draw, inner, kernel, uniform

NEGLIGIBLE = 20.0  # a state this far below the best, in log odds, is never drawn


class Chain(NamedTuple):
    row: Array
    cells: Array  # each factor's current cell
    field: Array  # for each state, the sum of its variable's factors if it were taken


@kernel
def start_chain(t: Tables, row: Array) -> Chain:
    cells, field = np.empty(len(t.table_start) - 1, np.int64), np.zeros(t.offsets[-1])
    for factor in range(len(cells)):
        cells[factor] = table_index(t, factor, row)
        for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
            variable, stride = t.scope_variable[slot], t.scope_stride[slot]
            base = cells[factor] - stride * row[variable]
            for state in range(t.sizes[variable]):
                field[t.offsets[variable] + state] += t.values[base + stride * state]
    return Chain(row, cells, field)


@inner
def move(t: Tables, chain: Chain, variable: int, state: int) -> None:
    row, cells, field = chain
    for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
        factor, shift = t.touch_factor[touch], t.touch_stride[touch] * (state - row[variable])
        for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
            other, stride = t.scope_variable[slot], t.scope_stride[slot]
            if other != variable:
                cell = cells[factor] - stride * row[other]
                for at in range(t.offsets[other], t.offsets[other + 1]):
                    field[at] += t.values[cell + shift] - t.values[cell]
                    cell += stride
        cells[factor] += shift
    row[variable] = state


@kernel
def run_chain(t: Tables, row: Array, free: Array, temperatures: Array, stream: Array) -> None:
    """Resample each free variable of `row` once for each temperature."""
    chain, weights = start_chain(t, row), np.empty(t.offsets[-1])
    field = chain.field
    for temperature in temperatures:
        coldness = 1.0 / temperature
        for variable in free:
            first, size, state = t.offsets[variable], t.sizes[variable], as_int(row[variable])
            if size == 2:
                loss = (field[first + state] - field[first + 1 - state]) * coldness
                if loss < NEGLIGIBLE:
                    # exp(x) >= 1 + x rejects most moves before any exp is taken.
                    chance, quarter = uniform(stream), max(1.0 + 0.25 * loss, 0.0) ** 2
                    if chance * quarter * quarter < 1.0 and chance * (1.0 + np.exp(loss)) < 1.0:
                        state = 1 - state
            else:
                best = -np.inf
                for k in range(size):
                    best = max(best, field[first + k])
                for k in range(size):
                    loss = (best - field[first + k]) * coldness
                    weights[k] = np.exp(-loss) if loss < NEGLIGIBLE else 0.0
                state = draw(stream, weights, 0, size)
            if state != row[variable]:
                move(t, chain, variable, state)

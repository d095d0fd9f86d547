"""Exact and relaxed scores of a factor network on CPU."""

from typing import NamedTuple

import numpy as np

from anympe_lightning.runtime.compiled import Array, helper, inner, kernel

LANES = 32
UNROLL = 4


class Tables(NamedTuple):
    """Log tables laid end to end, the last variable of a scope changing fastest.

    `scope_*` list each factor's variables and `touch_*` each variable's factors, both with the
    step through the table that one state of the variable makes.
    """

    sizes: Array
    offsets: Array
    scope_start: Array
    scope_variable: Array
    scope_stride: Array
    touch_start: Array
    touch_factor: Array
    touch_stride: Array
    table_start: Array
    values: Array


class Polynomial(NamedTuple):
    """The relaxed score: constant + linear·p + p·Wp / 2 + the factors of three or more variables.

    W is symmetric and sparse, each of its rows padded with zeros to a multiple of UNROLL.
    """

    constant: float
    linear: Array
    row_start: Array
    column: Array
    coupling: Array
    large_factors: Array


@inner
def table_index(t: Tables, factor: int, row: Array) -> int:
    index = t.table_start[factor]
    for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
        index += t.scope_stride[slot] * row[t.scope_variable[slot]]
    return index


@helper
def row_score(t: Tables, row: Array) -> float:
    total = 0.0
    for factor in range(len(t.table_start) - 1):
        total += t.values[table_index(t, factor, row)]
    return total


@kernel
def log_score(t: Tables, rows: Array, out: Array) -> None:
    cells = np.empty((rows.shape[1], LANES), np.uint32)
    index, total = np.empty(LANES, np.uint32), np.empty(LANES)
    for start in range(0, len(rows), LANES):
        lanes = min(LANES, len(rows) - start)
        for variable in range(rows.shape[1]):
            for lane in range(lanes):
                cells[variable, lane] = rows[start + lane, variable]
        total[:] = 0.0
        for factor in range(len(t.table_start) - 1):
            first = np.uint32(t.table_start[factor])
            for lane in range(lanes):
                index[lane] = first
            for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
                variable, stride = t.scope_variable[slot], np.uint32(t.scope_stride[slot])
                for lane in range(lanes):
                    index[lane] += stride * cells[variable, lane]
            for lane in range(lanes):
                total[lane] += t.values[index[lane]]
        for lane in range(lanes):
            out[start + lane] = total[lane]


@kernel
def _add_large_factor(
    t: Tables, factor: int, inputs: Array, work: Array, value: Array, gradient: Array
) -> None:
    """Grow the joint probability of the scope one variable at a time, then contract it back."""
    lanes = inputs.shape[1]
    first, last = t.scope_start[factor], t.scope_start[factor + 1]
    start, size = 0, 1
    for lane in range(lanes):
        work[0, lane] = 1.0
    for slot in range(first, last - 1):
        state, count = t.offsets[t.scope_variable[slot]], t.sizes[t.scope_variable[slot]]
        for prefix in range(size):
            for k in range(count):
                longer = start + size + prefix * count + k
                for lane in range(lanes):
                    work[longer, lane] = work[start + prefix, lane] * inputs[state + k, lane]
        start, size = start + size, size * count
    expected = np.empty(lanes)
    for slot in range(last - 1, first - 1, -1):
        state, count = t.offsets[t.scope_variable[slot]], t.sizes[t.scope_variable[slot]]
        if slot < last - 1:
            size //= count
            start -= size
        for prefix in range(size):
            expected[:] = 0.0
            for k in range(count):
                if slot == last - 1:
                    entry = t.values[t.table_start[factor] + prefix * count + k]
                    for lane in range(lanes):
                        gradient[state + k, lane] += entry * work[start + prefix, lane]
                        expected[lane] += entry * inputs[state + k, lane]
                else:
                    longer = start + size + prefix * count + k
                    for lane in range(lanes):
                        gradient[state + k, lane] += work[longer, lane] * work[start + prefix, lane]
                        expected[lane] += work[longer, lane] * inputs[state + k, lane]
            for lane in range(lanes):
                work[start + prefix, lane] = expected[lane]
    for lane in range(lanes):
        value[lane] += work[0, lane]


@kernel
def value_and_gradient(
    t: Tables, q: Polynomial, probabilities: Array, value: Array, out: Array
) -> None:
    rows, states = probabilities.shape
    lanes, largest = min(LANES, rows), 1
    for factor in q.large_factors:
        largest = max(largest, t.table_start[factor + 1] - t.table_start[factor])
    inputs, gradient = np.empty((states, lanes)), np.empty((states, lanes))
    work, total = np.empty((largest, lanes)), np.empty(lanes)
    for start in range(0, rows, lanes):
        used = min(lanes, rows - start)
        for state in range(states):
            for lane in range(used):
                inputs[state, lane] = probabilities[start + lane, state]
        total[:] = q.constant
        for state in range(states):
            linear = q.linear[state]
            for lane in range(lanes):
                gradient[state, lane] = linear
            for at in range(q.row_start[state], q.row_start[state + 1], UNROLL):
                a, b, c, d = q.column[at], q.column[at + 1], q.column[at + 2], q.column[at + 3]
                wa, wb = q.coupling[at], q.coupling[at + 1]
                wc, wd = q.coupling[at + 2], q.coupling[at + 3]
                for lane in range(lanes):
                    near = wa * inputs[a, lane] + wb * inputs[b, lane]
                    gradient[state, lane] += near + (wc * inputs[c, lane] + wd * inputs[d, lane])
            for lane in range(lanes):
                total[lane] += 0.5 * inputs[state, lane] * (gradient[state, lane] + linear)
        for factor in q.large_factors:
            _add_large_factor(t, factor, inputs, work, total, gradient)
        for lane in range(used):
            value[start + lane] = total[lane]
            for state in range(states):
                out[start + lane, state] = gradient[state, lane]

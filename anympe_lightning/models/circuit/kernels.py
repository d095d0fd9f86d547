"""Circuit scores, gradients and samples on CPU.

A block of rows is the inner, vectorised loop. Node values are a float64 mantissa with an int64
exponent of their own, which cannot underflow and needs no exp or log. A zero is held as
2 ** zero_exponent, too small to show beside any positive value of the circuit, so that dividing
by it gives the true derivative.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from anympe_lightning.runtime.compiled import Array, draw, inner, kernel, new_stream

LANES = 64
TERM_RANGE = 1e18  # terms that share a node lie within [1 / TERM_RANGE, TERM_RANGE] ...
TERMS_PER_RESCALE = 16  # ... so this many multiply without leaving float64
GRADIENT_EXPONENT = 100  # gradients stop at 2 ** 100, inside float32
SMALLEST = np.finfo(np.float64).tiny
LOG_2 = np.log(2.0)
NO_FLOW = -(2**61)


class CircuitArrays(NamedTuple):
    """Nodes in topological order, the root last.

    A sum has weighted children. A product has children and terms; a term is a leaf, one value for
    each state of its variable. A term that can be zero is alone in its node.
    """

    offsets: Array
    is_sum: Array
    edge_start: Array
    child: Array
    weight: Array
    log_weight: Array
    term_start: Array
    term_variable: Array
    value_start: Array
    values: Array
    zero_exponent: int


def _reinterpret(source: Any, target: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(source), lower


@intrinsic
def _bits(context: Any, value: Any = None) -> Any:
    return _reinterpret(types.float64, types.int64)


@intrinsic
def _from_bits(context: Any, bits: Any = None) -> Any:
    return _reinterpret(types.int64, types.float64)


@inner
def _power_of_two(exponent: int) -> float:
    return _from_bits((max(exponent, -1023) + 1023) << 52)


@inner
def _split(value: float) -> tuple[float, int]:
    """A mantissa in [1, 2) and an exponent. Unlike frexp, this vectorises."""
    bits: int = _bits(value)
    return _from_bits((bits & ((1 << 52) - 1)) | (1023 << 52)), (bits >> 52) - 1023


@inner
def _split_any(value: float) -> tuple[float, int]:
    """`_split` for a weight or a leaf, which may be denormal."""
    is_denormal = value < SMALLEST
    mantissa, exponent = _split(value * 2.0**64 if is_denormal else value)
    return mantissa, exponent - 64 if is_denormal else exponent


@inner
def _join(is_max: bool, first: float, second: float) -> float:
    return (first if first > second else second) if is_max else first + second


@inner
def is_lone_term(c: CircuitArrays, node: int) -> bool:
    return (
        c.term_start[node + 1] - c.term_start[node] == 1
        and c.edge_start[node + 1] == c.edge_start[node]
    )


@kernel
def _upward(
    c: CircuitArrays, maximised: Array, inputs: Array, mantissa: Array, exponent: Array
) -> None:
    lanes = inputs.shape[1]
    total, scale, term_value = np.empty(lanes), np.empty(lanes, np.int64), np.empty(lanes)
    for node in range(len(c.is_sum)):
        first, last = c.edge_start[node], c.edge_start[node + 1]
        if c.is_sum[node]:
            for lane in range(lanes):
                total[lane], scale[lane] = 0.0, NO_FLOW
            for edge in range(first, last):
                child, (factor, shift) = c.child[edge], _split_any(c.weight[edge])
                for lane in range(lanes):
                    incoming = exponent[child, lane] + shift
                    top = max(scale[lane], incoming)
                    kept = total[lane] * _power_of_two(scale[lane] - top)
                    added = factor * mantissa[child, lane] * _power_of_two(incoming - top)
                    total[lane], scale[lane] = kept + added, top
        else:
            for lane in range(lanes):
                total[lane], scale[lane] = 1.0, 0
            first_term = c.term_start[node]
            for term in range(first_term, c.term_start[node + 1]):
                state, at = c.offsets[c.term_variable[term]], c.value_start[term]
                is_max = maximised[c.term_variable[term]]
                if c.value_start[term + 1] - at == 2:
                    low, high = c.values[at], c.values[at + 1]
                    for lane in range(lanes):
                        total[lane] *= _join(
                            is_max, low * inputs[state, lane], high * inputs[state + 1, lane]
                        )
                else:
                    term_value[:] = 0.0
                    for k in range(c.value_start[term + 1] - at):
                        value = c.values[at + k]
                        for lane in range(lanes):
                            term_value[lane] = _join(
                                is_max, term_value[lane], value * inputs[state + k, lane]
                            )
                    for lane in range(lanes):
                        total[lane] *= term_value[lane]
                if (term - first_term) % TERMS_PER_RESCALE == TERMS_PER_RESCALE - 1:
                    for lane in range(lanes):
                        total[lane], shift = _split(total[lane])
                        scale[lane] += shift
            for edge in range(first, last):
                child = c.child[edge]
                for lane in range(lanes):
                    total[lane], shift = _split(total[lane] * mantissa[child, lane])
                    scale[lane] += shift + exponent[child, lane]
        zero = c.zero_exponent
        for lane in range(lanes):
            mantissa[node, lane], shift = _split_any(total[lane])
            exponent[node, lane] = scale[lane] + shift if total[lane] > 0 else zero


@kernel
def _downward(
    c: CircuitArrays,
    maximised: Array,
    steepest: int,
    inputs: Array,
    mantissa: Array,
    exponent: Array,
    flow: Array,
    flow_exponent: Array,
    gradient: Array,
) -> None:
    """Add d log(root) / d inputs to `gradient`. A node's flow is its share of the root's value."""
    lanes, root = inputs.shape[1], len(c.is_sum) - 1
    share, scale, ratio = np.empty(lanes), np.empty(lanes, np.int64), np.empty(lanes)
    passed, passed_scale = np.empty(lanes), np.empty(lanes, np.int64)
    reached = np.zeros(root + 1, np.bool_)
    for lane in range(lanes):
        flow[root, lane], flow_exponent[root, lane] = 1.0, 0
    for node in range(root, -1, -1):
        is_sum, lone = c.is_sum[node], is_lone_term(c, node)
        if is_sum or lone:
            for lane in range(lanes):
                share[lane], shift = _split(flow[node, lane] / mantissa[node, lane])
                scale[lane] = flow_exponent[node, lane] - exponent[node, lane] + shift
        else:
            for lane in range(lanes):
                share[lane], scale[lane] = flow[node, lane], flow_exponent[node, lane]
        for edge in range(c.edge_start[node], c.edge_start[node + 1]):
            child, sent, sent_scale = c.child[edge], share, scale
            if is_sum:
                factor, shift = _split_any(c.weight[edge])
                for lane in range(lanes):
                    passed[lane] = share[lane] * factor * mantissa[child, lane]
                    passed_scale[lane] = scale[lane] + shift + exponent[child, lane]
                sent, sent_scale = passed, passed_scale
            if reached[child]:
                for lane in range(lanes):
                    top = max(flow_exponent[child, lane], sent_scale[lane])
                    kept = flow[child, lane] * _power_of_two(flow_exponent[child, lane] - top)
                    flow[child, lane] = kept + sent[lane] * _power_of_two(sent_scale[lane] - top)
                    flow_exponent[child, lane] = top
            else:
                reached[child] = True
                for lane in range(lanes):
                    flow[child, lane], flow_exponent[child, lane] = sent[lane], sent_scale[lane]
        if c.term_start[node] == c.term_start[node + 1]:
            continue
        for lane in range(lanes):
            share[lane] *= _power_of_two(min(scale[lane], steepest))
        for term in range(c.term_start[node], c.term_start[node + 1]):
            state, at = c.offsets[c.term_variable[term]], c.value_start[term]
            size, is_max = c.value_start[term + 1] - at, maximised[c.term_variable[term]]
            if size == 2 and not lone:
                low, high = c.values[at], c.values[at + 1]
                for lane in range(lanes):
                    part = share[lane] / _join(
                        is_max, low * inputs[state, lane], high * inputs[state + 1, lane]
                    )
                    gradient[state, lane] += low * part
                    gradient[state + 1, lane] += high * part
                continue
            ratio[:] = 1.0 if lone else 0.0
            for k in range(0 if lone else size):
                value = c.values[at + k]
                for lane in range(lanes):
                    ratio[lane] = _join(is_max, ratio[lane], value * inputs[state + k, lane])
            for lane in range(lanes):
                ratio[lane] = share[lane] / ratio[lane]
            for k in range(size):
                value = c.values[at + k]
                for lane in range(lanes):
                    gradient[state + k, lane] += value * ratio[lane]


@kernel
def value_and_gradient(
    c: CircuitArrays,
    maximised: Array,
    steepest: int,
    probabilities: Array,
    value: Array,
    out: Array,
) -> None:
    """A term takes its best state, and not their sum, where `maximised` [variables] is set.

    Gradients stop near 2 ** steepest.
    """
    rows, states = probabilities.shape
    lanes = min(LANES, rows)
    shape = (len(c.is_sum), lanes)
    mantissa, exponent = np.empty(shape), np.empty(shape, np.int64)
    flow, flow_exponent = np.empty(shape), np.empty(shape, np.int64)
    inputs, gradient = np.empty((states, lanes)), np.empty((states, lanes))
    for start in range(0, rows, lanes):
        used = min(lanes, rows - start)
        for state in range(states):
            for lane in range(used):
                inputs[state, lane] = probabilities[start + lane, state]
        gradient[:] = 0.0
        _upward(c, maximised, inputs, mantissa, exponent)
        _downward(c, maximised, steepest, inputs, mantissa, exponent, flow, flow_exponent, gradient)
        for lane in range(used):
            value[start + lane] = np.log(mantissa[-1, lane]) + LOG_2 * exponent[-1, lane]
            for state in range(states):
                out[start + lane, state] = gradient[state, lane]


@kernel
def log_score(c: CircuitArrays, rows: Array, out: Array) -> None:
    """Exact scores; a negative cell is summed out."""
    lanes = min(LANES, len(rows))
    shape = (len(c.is_sum), lanes)
    mantissa, exponent = np.empty(shape), np.empty(shape, np.int64)
    inputs, maximised = np.empty((c.offsets[-1], lanes)), np.zeros(rows.shape[1], np.bool_)
    for start in range(0, len(rows), lanes):
        used = min(lanes, len(rows) - start)
        for variable in range(rows.shape[1]):
            first = c.offsets[variable]
            for state in range(c.offsets[variable + 1] - first):
                for lane in range(used):
                    cell = rows[start + lane, variable]
                    inputs[first + state, lane] = (cell == state) | (cell < 0)
        _upward(c, maximised, inputs, mantissa, exponent)
        for lane in range(used):
            score = np.log(mantissa[-1, lane]) + LOG_2 * exponent[-1, lane]
            out[start + lane] = score if exponent[-1, lane] > c.zero_exponent // 2 else -np.inf


@kernel
def sample(c: CircuitArrays, seed: int, first_row: int, out: Array) -> None:
    pending = np.empty(len(c.child) + 1, np.int64)
    for row in range(len(out)):
        stream = new_stream(seed, first_row + row)
        pending[0], count = len(c.is_sum) - 1, 1
        while count:
            count -= 1
            node = pending[count]
            first, last = c.edge_start[node], c.edge_start[node + 1]
            if c.is_sum[node]:
                first += draw(stream, c.weight, first, last)
                last = first + 1
            for edge in range(first, last):
                pending[count] = c.child[edge]
                count += 1
            for term in range(c.term_start[node], c.term_start[node + 1]):
                state = draw(stream, c.values, c.value_start[term], c.value_start[term + 1])
                out[row, c.term_variable[term]] = state

"""A masked perceptron on CPU, run one variable at a time so that each unit is computed once.

Its inputs and logits leave out each variable's first state. A hidden unit of *degree* d sees the
variables up to d, and units are sorted by degree. A row's *state* is a vector with a section for each
hidden layer and then one for the logits. States lie end to end in one float32 array, and a row is
known by the offset of its state.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array, inner, kernel, shared
from anympe_lightning.runtime.vectors import LANES, add_products, add_span, padded, sum_of_exps

ROWS_AT_ONCE = 32


class Masked(NamedTuple):
    """Sections and the rows of matrices are padded with zeros to whole vectors."""

    start: Array  # [sections + 1] where each section begins in a state
    ready: Array  # [sections, variables + 1] at t + 1, the units known before variable t is chosen
    bias: Array  # [state] the state of a row with no variable chosen
    from_inputs: Array  # [inputs, first section + logits] what each input adds
    direct_width: int  # the part of that for the logits: all of them, or 0 if it has none
    weights: Array  # for each later section, [its units, the section before], end to end
    transposed: Array  # the same matrices, transposed
    weight_start: Array  # [sections] where each section's matrix begins


def degrees(variables: Variables, units: int) -> Array:
    return np.arange(units) * max(len(variables) - 1, 1) // units


def ready_units(variables: Variables, hidden: Sequence[int]) -> Array:
    steps = np.arange(-1, len(variables))
    ready = [np.searchsorted(degrees(variables, units), steps) for units in hidden]
    return np.array([*ready, variables.offsets - np.arange(len(variables) + 1)])


def masked_arrays(
    variables: Variables, weights: Sequence[Array], biases: Sequence[Array], direct: Array | None
) -> Masked:
    """`weights` are [outputs, inputs], already masked, of at least one hidden layer and the logits."""
    widths, inputs = [padded(len(bias)) for bias in biases], len(biases[-1])
    later = [_grown(w, *shape) for w, *shape in zip(weights[1:], widths[1:], widths, strict=False)]
    first = [_grown(weights[0].T, inputs, widths[0])]
    if direct is not None:
        first.append(_grown(direct.T, inputs, widths[-1]))
    return Masked(
        start=np.cumsum([0, *widths]),
        ready=ready_units(variables, [len(bias) for bias in biases[:-1]]),
        bias=np.concatenate(
            [_grown(b[None], 1, w)[0] for b, w in zip(biases, widths, strict=True)]
        ),
        from_inputs=np.hstack(first).ravel(),
        direct_width=0 if direct is None else widths[-1],
        weights=np.concatenate([matrix.ravel() for matrix in later]),
        transposed=np.concatenate([matrix.T.ravel() for matrix in later]),
        weight_start=np.cumsum([0, 0, *(matrix.size for matrix in later[:-1])]),
    )


def _grown(matrix: Array, rows: int, columns: int) -> Array:
    grown = np.zeros((rows, columns), np.float32)
    grown[: len(matrix), : matrix.shape[1]] = matrix
    return grown


@shared
def advance(net: Masked, variable: int, states: Array, rows: Array) -> None:
    """Compute the units that have just become known, ending with this variable's logits."""
    logit_section = len(net.ready) - 1
    for section in range(logit_section + 1):
        first, last = net.ready[section, variable], net.ready[section, variable + 1]
        target = net.start[section] + first
        if section > 0:
            source, known = net.start[section - 1], net.ready[section - 1, variable + 1]
            stride = net.start[section] - source
            at = net.weight_start[section] + first * stride
            add_products(states, rows, target, last - first, source, known, net.weights, at, stride)
        if section < logit_section:
            for row in rows:
                for unit in range(row + target, row + target + last - first):
                    states[np.uint64(unit)] = max(states[np.uint64(unit)], np.float32(0))


@inner
def choose(net: Masked, variable: int, state: int, states: Array, row: int) -> None:
    """Add a chosen state's input to the first section and to the logits, where they see it."""
    if state > 0:
        hidden, logits = net.start[1], net.direct_width
        at = (net.ready[-1, variable] + state - 1) * (hidden + logits)
        seen = net.ready[0, variable + 1] // LANES * LANES
        add_span(states, row + seen, net.from_inputs, at + seen, hidden - seen)
        seen = net.ready[-1, variable + 1] // LANES * LANES
        add_span(
            states, row + net.start[-2] + seen, net.from_inputs, at + hidden + seen, logits - seen
        )


@inner
def log_normaliser(states: Array, first: int, count: int) -> float:
    """Of `count` logits from `first` on, and the first state's logit of 0."""
    if count == 1:
        logit = states[first]
        return max(logit, np.float32(0)) + np.log(np.float32(1) + np.exp(-abs(logit)))
    top = np.float32(0)
    for at in range(first, first + count):
        top = max(top, states[np.uint64(at)])
    return top + np.log(np.exp(-top) + sum_of_exps(states, first, count, top))


@kernel
def evaluate(net: Masked, cells: Array, scores: Array, slopes: Array) -> None:
    """The log scores of complete rows and, unless `slopes` is empty, their gradients in the inputs.

    Shapes: cells [rows, variables], scores [rows], slopes [rows, total states]. A first state's
    slope is 0. Behind each state lie its gradient, and then the inputs' gradient.
    """
    size, logits, inputs = net.start[-1], net.start[-2], net.ready[-1, -1]
    stride = 2 * size + inputs if len(slopes) else size
    states, rows = np.zeros(len(cells) * stride + LANES, np.float32), np.empty(len(cells), np.int64)
    for index in range(len(cells)):
        rows[index], scores[index] = index * stride, 0.0
        add_span(states, rows[index], net.bias, 0, size)
    for variable in range(cells.shape[1]):
        advance(net, variable, states, rows)
        first = logits + net.ready[-1, variable]
        count = net.ready[-1, variable + 1] - net.ready[-1, variable]
        for index in range(len(rows)):
            row = rows[index]
            state, normaliser = cells[index, variable], log_normaliser(states, row + first, count)
            scores[index] += (states[row + first + state - 1] if state else 0.0) - normaliser
            choose(net, variable, state, states, row)
            for k in range(count if len(slopes) else 0):
                chance = np.exp(states[row + first + k] - normaliser)
                states[row + size + first + k] = (k + 1 == state) - chance
    for variable in range(cells.shape[1] - 1 if len(slopes) else -1, -1, -1):
        _retreat(net, variable, states, rows)
        first, last = net.ready[-1, variable], net.ready[-1, variable + 1]
        for index, row in enumerate(rows):
            slopes[index, first + variable] = 0.0
            for at in range(first, last):
                slopes[index, at + variable + 1] = (
                    states[row + logits + at] + states[row + 2 * size + at]
                )


@inner
def _retreat(net: Masked, variable: int, states: Array, rows: Array) -> None:
    """`advance` backwards: the gradients of this variable's inputs, and of the units before them."""
    size, logit_section, hidden = net.start[-1], len(net.ready) - 1, net.start[1]
    first, last = net.ready[-1, variable], net.ready[-1, variable + 1]
    stride = hidden + size - net.start[-2]
    for direct in range(2):
        section, column = direct * logit_section, direct * hidden
        seen = net.ready[section, variable + 1] // LANES * LANES
        source, length = (
            net.start[section] + seen,
            net.start[section + 1] - net.start[section] - seen,
        )
        at, target = first * stride + column + seen, 2 * size + first
        add_products(
            states, rows, target, last - first, size + source, length, net.from_inputs, at, stride
        )
    for above in range(logit_section, 0, -1):
        first, last = net.ready[above - 1, variable], net.ready[above - 1, variable + 1]
        seen, stride = (
            net.ready[above, variable] // LANES * LANES,
            net.start[above + 1] - net.start[above],
        )
        source, unit = size + net.start[above] + seen, net.start[above - 1] + first
        at = net.weight_start[above] + first * stride + seen
        add_products(
            states,
            rows,
            size + unit,
            last - first,
            source,
            stride - seen,
            net.transposed,
            at,
            stride,
        )
        for row in rows:
            for at in range(row + unit, row + unit + last - first):
                states[np.uint64(at + size)] *= states[np.uint64(at)] > 0


class MaskedScorer:
    """A `Scorer` for a MADE. Unlike torch's, a row's result does not depend on the rows beside it."""

    def __init__(self, net: Masked, variables: Variables) -> None:
        self._net, self._states = net, variables.total_states

    def scores(self, rows: Array) -> Array:
        return self._evaluate(rows, np.empty((0, 0), np.float32))

    def scores_and_slopes(self, rows: Array) -> tuple[Array, Array]:
        slopes = np.empty((len(rows), self._states), np.float32)
        return self._evaluate(rows, slopes), slopes

    def _evaluate(self, rows: Array, slopes: Array) -> Array:
        rows, scores = np.ascontiguousarray(rows, np.int16), np.empty(len(rows))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            evaluate(self._net, rows[part], scores[part], slopes[part])
        return scores

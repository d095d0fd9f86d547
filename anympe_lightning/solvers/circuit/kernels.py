"""Max-product, hill climbing, restarts, and branch and bound on one query."""

import numpy as np

from anympe_lightning.core.answers import ROUNDING
from anympe_lightning.models.circuit.kernels import CircuitArrays
from anympe_lightning.runtime.compiled import (
    Array,
    as_int,
    below,
    inner,
    kernel,
    row_stream,
    uniform,
)
from anympe_lightning.solvers.circuit import passes
from anympe_lightning.solvers.circuit.passes import Tree, Work

RESTART_NOISE = 12.0  # the widest shake of a log weight
UNDERFLOW = 1e-280


@inner
def _evaluate(c: CircuitArrays, tree: Tree, w: Work, with_ratios: bool, stream: Array) -> float:
    passes.load_terms(c, tree, w)
    value = passes.upward(c, w, False, 0.0, stream)
    if with_ratios:
        passes.downward(c, tree, w)
    return value


@inner
def _best_trees(
    c: CircuitArrays, tree: Tree, w: Work, rows: Array, noise: float, stream: Array
) -> None:
    """Fill each row by max-product, under weights shaken by up to `noise`."""
    passes.allow_all(w)
    passes.load_terms(c, tree, w)
    for row in rows:
        passes.upward(c, w, True, noise * uniform(stream), stream)
        passes.trace(c, w, row)


@kernel
def max_product(c: CircuitArrays, tree: Tree, rows: Array) -> None:
    for index in range(len(rows)):
        w = passes.prepare(c, tree, rows[index])
        _best_trees(c, tree, w, rows[index : index + 1], 0.0, row_stream(as_int(0), rows[index]))


@kernel
def heaviest_children(c: CircuitArrays, tree: Tree, rows: Array, summed: Array) -> None:
    """`summed` is `rows` with the unknowns summed out, which decides each sum's child."""
    for index in range(len(rows)):
        sums, w = passes.prepare(c, tree, summed[index]), passes.prepare(c, tree, rows[index])
        passes.load_terms(c, tree, sums)
        passes.upward(c, sums, False, 0.0, row_stream(as_int(0), rows[index]))
        for node in range(len(w.choice)):
            w.choice[node] = sums.choice[node]
        passes.allow_all(w)
        passes.load_terms(c, tree, w)
        passes.trace(c, w, rows[index])


@inner
def _copy(w: Work, source: Array, target: Array) -> None:
    for variable in w.free:
        target[variable] = source[variable]


@kernel
def climb(
    c: CircuitArrays, tree: Tree, w: Work, row: Array, best: Array, top: float,
    steps: int, noise: float, stream: Array,
) -> float:  # fmt: skip
    """Hill climbing from `row`, which stops at a peak unless there is `noise`.

    `best` gets any row that scores above `top`; the new top is returned.
    """
    for _ in range(steps):
        passes.allow_only(c, w, row)
        score = _evaluate(c, tree, w, True, stream)
        if score > top:
            top = score
            _copy(w, row, best)
        chosen, state, gain = -1, 0, 1 + 1e-9
        for variable in w.free:
            for k in range(c.offsets[variable + 1] - c.offsets[variable]):
                if w.ratio[c.offsets[variable] + k] > gain and k != row[variable]:
                    chosen, state, gain = variable, k, w.ratio[c.offsets[variable] + k]
        if chosen < 0 and (noise == 0 or len(w.free) == 0):
            break
        if chosen < 0 or uniform(stream) < noise:
            chosen = w.free[below(stream, len(w.free))]
            size = c.offsets[chosen + 1] - c.offsets[chosen]
            state = (row[chosen] + 1 + below(stream, size - 1)) % size
        row[chosen] = state
    return top


@kernel
def restart(
    c: CircuitArrays,
    tree: Tree,
    w: Work,
    best: Array,
    top: float,
    count: int,
    noise: float,
    stream: Array,
) -> float:
    """Climb from each distinct one of `count` max-product answers."""
    rows, keys = np.empty((count, len(best)), np.int16), np.empty(count, np.uint64)
    for index in range(count):
        for variable in range(len(best)):
            rows[index, variable] = best[variable]
    _best_trees(c, tree, w, rows, noise, stream)
    for index in range(count):
        keys[index], is_new = row_stream(as_int(0), rows[index])[0], True
        for earlier in range(index):
            is_new &= keys[earlier] != keys[index]
        if is_new:
            top = climb(c, tree, w, rows[index], best, top, len(best) + 1, 0.0, stream)
    return top


@inner
def _forward_check(
    c: CircuitArrays, w: Work, threshold: float, guess: Array, trail: Array, length: int
) -> tuple[int, int, float, float]:
    """Forbid the states whose ratio is at most `threshold`, and put the likeliest in `guess`.

    Returns the trail's length, the variable to branch on (-1 if none has a choice), and the ratios
    of its best two states (0 if some variable has no state left).
    """
    branch, lowest, runner_up = -1, np.inf, 0.0
    for variable in w.free:
        first, second, remaining = 0.0, 0.0, 0
        for state in range(c.offsets[variable], c.offsets[variable + 1]):
            remaining += w.allowed[state]
        for state in range(c.offsets[variable], c.offsets[variable + 1]):
            ratio = w.ratio[state] + UNDERFLOW
            if not w.allowed[state]:
                continue
            if ratio <= threshold and remaining > 1:
                w.allowed[state], trail[length] = False, state
                length, remaining = length + 1, remaining - 1
            elif ratio > first:
                first, second, guess[variable] = ratio, first, state - c.offsets[variable]
            else:
                second = max(second, ratio)
        if first <= threshold:
            return length, -1, 0.0, 0.0
        if second > 0 and first / (1 + 1e-3 * second) < lowest:
            branch, lowest, runner_up = variable, first / (1 + 1e-3 * second), second
    return length, branch, lowest if branch >= 0 else 1.0, runner_up


@kernel
def branch_and_bound(
    c: CircuitArrays, tree: Tree, w: Work, best: Array, top: float, budget: int, stream: Array,
    stop: Array,
) -> tuple[float, float]:  # fmt: skip
    """Depth-first search with forward checking. Returns the best score and a bound on any score."""
    states, impossible = len(w.allowed), passes.log_zero(c) / 2
    trail, length, depth = np.empty(states, np.int64), 0, 0
    marks, taken, bounds = np.empty(states, np.int64), np.empty(states, np.int64), np.empty(states)
    guess, saved = best.copy(), np.empty(states, np.bool_)
    passes.allow_all(w)
    current = np.inf
    for _ in range(budget):
        if stop[0]:
            break
        value = _evaluate(c, tree, w, True, stream)
        current, enough = (
            min(current, value),
            max(top + 0.5 * ROUNDING * (1 + abs(top)), impossible),
        )
        if current > enough:
            before = length
            length, variable, first, second = _forward_check(
                c, w, np.exp(enough - value), guess, trail, length
            )
            if first > 0.99 and (variable < 0 or length == before):  # the guess may meet the bound
                for state in range(states):
                    saved[state] = w.allowed[state]
                passes.allow_only(c, w, guess)
                score = _evaluate(c, tree, w, False, stream)
                for state in range(states):
                    w.allowed[state] = saved[state]
                if score > top:
                    top = score
                    _copy(w, guess, best)
                    continue
            if variable >= 0:
                if length == before:
                    marks[depth], taken[depth] = length, c.offsets[variable] + guess[variable]
                    bounds[depth] = min(current, value + np.log(second))
                    for state in range(c.offsets[variable], c.offsets[variable + 1]):
                        if w.allowed[state] and state != taken[depth]:
                            w.allowed[state], trail[length] = False, state
                            length += 1
                    depth += 1
                continue
        while depth and bounds[depth - 1] <= enough:
            depth -= 1
        if depth == 0:
            return top, top
        depth -= 1
        for undone in range(marks[depth], length):
            w.allowed[trail[undone]] = True
        w.allowed[taken[depth]], trail[marks[depth]] = False, taken[depth]
        length, current = marks[depth] + 1, bounds[depth]
    for level in range(depth):
        current = max(current, bounds[level])
    return top, max(top, current)


@kernel
def prove_each(c: CircuitArrays, tree: Tree, rows: Array, budget: int, stop: Array) -> None:
    """Fill the rows whose optimum max-product, a climb and a short search can prove."""
    starts = rows.copy()
    for index in range(len(rows)):
        row = rows[index]
        w, best, stream = passes.prepare(c, tree, row), row.copy(), row_stream(as_int(0), row)
        _best_trees(c, tree, w, starts[index : index + 1], 0.0, stream)
        score = climb(c, tree, w, starts[index], best, -np.inf, len(row) + 1, 0.0, stream)
        score, bound = branch_and_bound(c, tree, w, best, score, budget, stream, stop)
        if score >= bound:
            _copy(w, best, row)

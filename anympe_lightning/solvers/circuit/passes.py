"""Passes over a circuit for one query, in logarithms.

Each unknown has a set of allowed states, and a term takes its best allowed value. Keeping the sums
then bounds every completion from above; with one state each, the bound is the exact score.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.core.queries import SUMMED, UNKNOWN
from anympe_lightning.models.circuit.kernels import LOG_2, CircuitArrays
from anympe_lightning.runtime.compiled import Array, inner, kernel, uniform

NEGLIGIBLE = -45.0  # below rounding, even added up over many children


class Tree(NamedTuple):
    """What the passes need of a circuit, beyond its arrays."""

    log_values: Array
    deciding: Array


class Work(NamedTuple):
    free: Array
    allowed: Array  # [states]
    is_max: Array  # [nodes], the sums that one child decides
    only_sums: Array  # [nodes], those above summed variables and no unknown one
    fixed: Array  # [nodes], the log of the terms that the query settles
    base: Array  # [nodes], the log of all terms
    value: Array  # [nodes]
    slope: Array  # [nodes], log of d log(root) / d node
    choice: Array  # [nodes], the edge that max-product takes
    open_start: Array  # [nodes + 1], into open_term
    open_term: Array
    open_cell: Array  # the best allowed value of each open term
    ratio: Array  # [states], the bound with one variable set, over the bound


@inner
def log_zero(c: CircuitArrays) -> float:
    return c.zero_exponent * LOG_2


@kernel
def prepare(c: CircuitArrays, tree: Tree, query: Array) -> Work:
    nodes, terms, states = len(c.is_sum), len(c.term_variable), c.offsets[-1]
    free, count = np.empty(len(query), np.int64), 0
    for variable in range(len(query)):
        free[count] = variable
        count += query[variable] == UNKNOWN
    w = Work(
        free=free[:count],
        allowed=np.empty(states, np.bool_),
        is_max=np.empty(nodes, np.bool_),
        only_sums=np.empty(nodes, np.bool_),
        fixed=np.empty(nodes),
        base=np.empty(nodes),
        value=np.empty(nodes),
        slope=np.empty(nodes),
        choice=np.empty(nodes, np.int64),
        open_start=np.empty(nodes + 1, np.int64),
        open_term=np.empty(terms, np.int64),
        open_cell=np.empty(terms, np.int64),
        ratio=np.empty(states),
    )
    _settle(c, tree, query, w, np.empty(nodes, np.bool_), np.empty(nodes, np.bool_))
    return w


@inner
def _settle(
    c: CircuitArrays, tree: Tree, query: Array, w: Work, unknown: Array, summed: Array
) -> None:
    """`unknown` and `summed` [nodes] come to say whether a node is above such a variable."""
    count = 0
    for node in range(len(c.is_sum)):
        w.open_start[node], w.fixed[node] = count, 0.0
        unknown[node] = summed[node] = False
        for term in range(c.term_start[node], c.term_start[node + 1]):
            state, first = query[c.term_variable[term]], c.value_start[term]
            if state == UNKNOWN:
                w.open_term[count], unknown[node] = term, True
                count += 1
            elif state == SUMMED:
                total = 0.0
                for cell in range(first, c.value_start[term + 1]):
                    total += c.values[cell]
                w.fixed[node] += np.log(total)
                summed[node] = True
            else:
                w.fixed[node] += tree.log_values[first + state]
        for edge in range(c.edge_start[node], c.edge_start[node + 1]):
            unknown[node] |= unknown[c.child[edge]]
            summed[node] |= summed[c.child[edge]]
        w.only_sums[node] = summed[node] and not unknown[node]
        w.is_max[node] = tree.deciding[node] >= 0 and query[tree.deciding[node]] != SUMMED
    w.open_start[-1] = count


@inner
def allow_all(w: Work) -> None:
    for state in range(len(w.allowed)):
        w.allowed[state] = True


@inner
def allow_only(c: CircuitArrays, w: Work, row: Array) -> None:
    for variable in w.free:
        for state in range(c.offsets[variable], c.offsets[variable + 1]):
            w.allowed[state] = state - c.offsets[variable] == row[variable]


@inner
def load_terms(c: CircuitArrays, tree: Tree, w: Work) -> None:
    """Call after changing `allowed`."""
    for node in range(len(c.is_sum)):
        total = w.fixed[node]
        for slot in range(w.open_start[node], w.open_start[node + 1]):
            term = w.open_term[slot]
            state, best, chosen = c.offsets[c.term_variable[term]], -np.inf, 0
            for cell in range(c.value_start[term], c.value_start[term + 1]):
                value = tree.log_values[cell] if w.allowed[state] else -np.inf
                chosen, best, state = cell if value > best else chosen, max(best, value), state + 1
            w.open_cell[slot] = chosen
            total += best
        w.base[node] = total


@inner
def upward(c: CircuitArrays, w: Work, maximise: bool, noise: float, stream: Array) -> float:
    """The root's value. With `maximise` sums become maxima, their weights shaken by `noise`."""
    for node in range(len(c.is_sum)):
        first, last = c.edge_start[node], c.edge_start[node + 1]
        if not c.is_sum[node]:
            total = w.base[node]
            for edge in range(first, last):
                total += w.value[c.child[edge]]
            w.value[node] = total
            continue
        top, chosen = -np.inf, first
        for edge in range(first, last):
            value = c.log_weight[edge] + w.value[c.child[edge]]
            if noise > 0:
                value += noise * (uniform(stream) - 0.5)
            if value > top:
                top, chosen = value, edge
        rest = 0.0
        if not (w.is_max[node] or (maximise and not w.only_sums[node])):
            for edge in range(first, last):
                value = c.log_weight[edge] + w.value[c.child[edge]] - top
                if edge != chosen and value > NEGLIGIBLE:
                    rest += np.exp(value)
        w.value[node], w.choice[node] = top + (np.log1p(rest) if rest else 0.0), chosen
    return w.value[-1]


@inner
def trace(c: CircuitArrays, w: Work, row: Array) -> None:
    """After `upward`, set the unknowns as the best tree of the circuit wants them."""
    on_tree = w.slope
    for node in range(len(on_tree)):
        on_tree[node] = 0.0
    on_tree[-1] = 1.0
    for node in range(len(c.is_sum) - 1, -1, -1):
        if on_tree[node]:
            for edge in range(c.edge_start[node], c.edge_start[node + 1]):
                if not c.is_sum[node] or edge == w.choice[node]:
                    on_tree[c.child[edge]] = 1.0
            for slot in range(w.open_start[node], w.open_start[node + 1]):
                term = w.open_term[slot]
                row[c.term_variable[term]] = w.open_cell[slot] - c.value_start[term]


@inner
def downward(c: CircuitArrays, tree: Tree, w: Work) -> None:
    """After `upward`, fill `ratio`: one pass bounds, or scores, every single change."""
    for state in range(len(w.ratio)):
        w.ratio[state] = 0.0
    for node in range(len(w.slope)):
        w.slope[node] = -np.inf
    w.slope[-1] = -w.value[-1]
    for node in range(len(c.is_sum) - 1, -1, -1):
        slope = w.slope[node]
        for edge in range(c.edge_start[node], c.edge_start[node + 1]):
            child = c.child[edge]
            sent = slope + (
                c.log_weight[edge] if c.is_sum[node] else w.value[node] - w.value[child]
            )
            w.slope[child] = (
                sent if w.slope[child] == -np.inf else np.logaddexp(w.slope[child], sent)
            )
        first, last = w.open_start[node], w.open_start[node + 1]
        if first == last:
            continue
        flow = np.exp(min(slope + w.value[node], 600.0))
        for slot in range(first, last):
            term, held = w.open_term[slot], c.values[w.open_cell[slot]]
            state = c.offsets[c.term_variable[term]]
            if held > 1e-20:
                share = flow / held
                for cell in range(c.value_start[term], c.value_start[term + 1]):
                    w.ratio[state] += share * c.values[cell]
                    state += 1
            else:  # a term that can be this small is alone in its node
                for cell in range(c.value_start[term], c.value_start[term + 1]):
                    w.ratio[state] += np.exp(min(slope + tree.log_values[cell], 600.0))
                    state += 1

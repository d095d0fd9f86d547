"""Belief propagation in one hidden tree, on NumPy arrays or on tensors.

Each variable hangs from a hidden variable of K states, and the hidden ones form a tree. Rows are
the last axis throughout, so every step is one matrix product.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from anympe_lightning.models.circuit.builder import tree_children, tree_order

Matrix = Any  # a NumPy array or a tensor
FLOOR = 1e-9  # no probability in a tree is smaller, which bounds how far a product can fall


@dataclass(frozen=True)
class Tree:
    parents: Sequence[int]  # [variables]; -1 for the root
    offsets: Sequence[int]  # of `Variables`
    transitions: Matrix  # [variables, the parent's K, K]; the root's rows are all its prior
    emissions: Matrix  # [total states, K] the probability of a state given its hidden variable

    @cached_property
    def children(self) -> list[list[int]]:
        return tree_children(self.parents)

    @cached_property
    def order(self) -> list[int]:
        return tree_order(self.parents)

    @cached_property
    def spans(self) -> list[slice]:
        """Each variable's place in a per-state array."""
        return [slice(*ends) for ends in pairwise(self.offsets)]


class Upward(NamedTuple):
    """The dictionaries hold a [K, rows] matrix for each variable."""

    log_score: Matrix  # [rows]
    emitted: dict[int, Matrix]  # the probability of the variable's own cell
    below: dict[int, Matrix]  # that of all cells in its subtree, scaled to sum to 1
    messages: dict[int, Matrix]  # the same, given its parent's state


def upward(tree: Tree, indicators: Matrix, xp: Any = np) -> Upward:
    """`indicators` is [total states, rows], with all of an unknown cell's set. `xp` may be torch."""
    up, log_score = Upward(0, {}, {}, {}), 0
    emitted, below, messages = up.emitted, up.below, up.messages
    safe_factors = math.log(xp.finfo(indicators.dtype).tiny) // math.log(FLOOR)
    for variable in reversed(tree.order):
        span, children = tree.spans[variable], tree.children[variable]
        emitted[variable] = product = tree.emissions[span].T @ indicators[span]
        if len(children) < safe_factors:
            for child in children:
                product = product * messages[child]
        else:
            logs = sum((xp.log(messages[child]) for child in children), xp.log(product))
            top = xp.amax(logs, 0)
            product, log_score = xp.exp(logs - top), log_score + top
        total = product.sum(0)
        below[variable], log_score = product * (1 / total), log_score + xp.log(total)
        messages[variable] = tree.transitions[variable] @ below[variable]
    return up._replace(log_score=log_score + xp.log(messages[tree.order[0]][0]))


def downward(tree: Tree, up: Upward) -> Iterator[tuple[int, Matrix, Matrix]]:
    """Each variable, the posterior of its hidden state, and its parent's without this subtree."""
    posteriors = {-1: 1 / tree.emissions.shape[1]}
    for variable in tree.order:
        above = posteriors[tree.parents[variable]] / up.messages[variable]
        posteriors[variable] = up.below[variable] * (tree.transitions[variable].T @ above)
        yield variable, posteriors[variable], above


def value_and_gradient(tree: Tree, indicators: Matrix, xp: Any = np) -> tuple[Matrix, Matrix]:
    """The log score and its gradient, which for an unknown cell is the posterior of its states."""
    up, gradient = upward(tree, indicators, xp), xp.empty_like(indicators)
    for variable, posterior, _ in downward(tree, up):
        span = tree.spans[variable]
        gradient[span] = tree.emissions[span] @ (posterior / up.emitted[variable])
    return up.log_score, gradient


def mixed(log_scores: Sequence[Matrix], xp: Any = np) -> tuple[Matrix, Matrix]:
    """The log score of an even mixture of trees, and [trees, rows] each one's share of it."""
    logs = xp.stack(list(log_scores))
    top = xp.amax(logs, 0)
    shares = xp.exp(logs - top)
    return top + xp.log(shares.mean(0)), shares / shares.sum(0)


def mixed_value_and_gradient(
    trees: Sequence[Tree], indicators: Matrix, xp: Any = np
) -> tuple[Matrix, Matrix]:
    values, gradients = zip(*(value_and_gradient(t, indicators, xp) for t in trees), strict=True)
    value, shares = mixed(values, xp)
    return value, sum(share * slope for share, slope in zip(shares, gradients, strict=True))

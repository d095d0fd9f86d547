"""The pseudo tree of an elimination order.

Its nodes are places in the order, and a node's ancestors come later in it. The variables of any
table lie on one path to a root, so once a node and its ancestors are set, the subtrees of its
children are independent problems.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.factor.buckets import FIRST_SLOT, LAST_SLOT, NONE, SOURCE, Plan
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import Array, inner, kernel

KEY_BITS = 62  # the states of a context are numbered in an int64


class PseudoTree(NamedTuple):
    """A node's context is those of its ancestors that share a table with its subtree."""

    full: Plan  # with no bucket split, so that the scope of a node's message is its context
    context: Array  # [nodes], that message; NONE if its states are too many to number
    parent: Array  # [nodes], NONE at a root
    first_child: Array  # [nodes], NONE at a leaf
    sibling: Array  # [nodes], the parent's next child, or NONE
    preorder: Array  # [nodes], the variables, with each subtree's side by side
    start: Array  # [nodes], where the subtree begins in `preorder`
    size: Array  # [nodes], of the subtree


class Heuristic(NamedTuple):
    """The mini-bucket messages that leave a subtree add up to an upper bound on its score."""

    plan: Plan
    messages: Array  # [plan.entries]
    leaving_start: Array  # [nodes + 1], into `leaving`
    leaving: Array  # the messages sent from inside each node's subtree to outside it


def build_tree(t: Tables, full: Plan) -> PseudoTree:
    count = len(full.order)
    tree = PseudoTree(
        full=full,
        context=np.full(count, NONE),
        parent=np.full(count, NONE),
        first_child=np.full(count, NONE),
        sibling=np.full(count, NONE),
        preorder=np.empty(count, np.int64),
        start=np.empty(count, np.int64),
        size=np.ones(count, np.int64),
    )
    _fill_tree(tree, np.log2(t.sizes[full.order]))
    return tree


def build_heuristic(tree: PseudoTree, plan: Plan, messages: Array) -> Heuristic:
    counts = np.zeros(len(plan.order) + 1, np.int64)
    _count_leaving(plan, tree.parent, counts)
    edges = np.cumsum(counts)
    leaving = np.empty(edges[-1], np.int64)
    _list_leaving(plan, tree.parent, edges, leaving)
    return Heuristic(plan, messages, leaving_start=edges, leaving=leaving)


@inner
def _destination(plan: Plan, message: int) -> int:
    """The node whose bucket takes the message; NONE for a constant."""
    first = plan.functions[message, FIRST_SLOT]
    return plan.slot_place[first] if first < plan.functions[message, LAST_SLOT] else NONE


@kernel
def _fill_tree(tree: PseudoTree, bits: Array) -> None:
    _read_messages(tree, bits)
    _link_children(tree)
    _lay_out_preorder(tree)


@inner
def _read_messages(tree: PseudoTree, bits: Array) -> None:
    """Fill `parent` and `context`. `bits` is the log2 of each node's state count."""
    full = tree.full
    for message in range(full.table_count, len(full.functions)):
        node, width = full.functions[message, SOURCE], 0.0
        tree.parent[node] = _destination(full, message)
        for slot in range(full.functions[message, FIRST_SLOT], full.functions[message, LAST_SLOT]):
            width += bits[full.slot_place[slot]]
        if width < KEY_BITS:
            tree.context[node] = message


@inner
def _link_children(tree: PseudoTree) -> None:
    """Fill `size`, `first_child` and `sibling`."""
    for node in range(len(tree.parent)):
        if tree.parent[node] != NONE:
            tree.size[tree.parent[node]] += tree.size[node]
    for node in range(len(tree.parent) - 1, -1, -1):
        parent = tree.parent[node]
        if parent != NONE:
            tree.sibling[node] = tree.first_child[parent]
            tree.first_child[parent] = node


@inner
def _lay_out_preorder(tree: PseudoTree) -> None:
    """Fill `start` and `preorder`, parents first."""
    next_root = 0
    for node in range(len(tree.parent) - 1, -1, -1):
        if tree.parent[node] == NONE:
            tree.start[node] = next_root
            next_root += tree.size[node]
        tree.preorder[tree.start[node]] = tree.full.order[node]
        child, at = tree.first_child[node], tree.start[node] + 1
        while child != NONE:
            tree.start[child] = at
            at += tree.size[child]
            child = tree.sibling[child]


@kernel
def _count_leaving(plan: Plan, parent: Array, counts: Array) -> None:
    """A message leaves the subtree of each node from its source up to below its destination."""
    for message in range(plan.table_count, len(plan.functions)):
        node, destination = plan.functions[message, SOURCE], _destination(plan, message)
        while node != destination:
            counts[node] += 1
            node = parent[node]


@kernel
def _list_leaving(plan: Plan, parent: Array, edges: Array, leaving: Array) -> None:
    """Fill each node's list backwards, which moves `edges` from the lists' ends to their starts."""
    for message in range(plan.table_count, len(plan.functions)):
        node, destination = plan.functions[message, SOURCE], _destination(plan, message)
        while node != destination:
            edges[node] -= 1
            leaving[edges[node]] = message
            node = parent[node]

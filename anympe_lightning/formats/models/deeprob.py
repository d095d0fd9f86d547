"""DeeProb-kit's node-link JSON. Our names and labels ride in `graph`, which DeeProb-kit ignores."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from anympe_lightning.core import limits
from anympe_lightning.core.errors import InputError, listing, located
from anympe_lightning.core.files import require_version
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.models import documents
from anympe_lightning.formats.models.documents import (
    field,
    integers,
    numbers,
    require_distributions,
)
from anympe_lightning.models.circuit.builder import CircuitBuilder, Leaf, Part
from anympe_lightning.models.circuit.model import Circuit

NAMES_KEY, NAMES_VERSION = "anympe", 1
ROOT = 0
_INNER, _LEAVES = ("Sum", "Product"), ("Bernoulli", "Categorical", "BinaryCLT")

Node = dict[str, Any]


def circuit_from_document(document: Any) -> Circuit:
    nodes = _nodes(document)
    children = _children(document, nodes)
    order = _children_first(children)
    for name in order:
        with located(f"node {name}"):
            _check_structure(nodes[name], [nodes[child] for child in children[name]])
    builder = CircuitBuilder(_variables(document, [nodes[name] for name in order]))
    parts: dict[int, Part] = {}
    for name in order:
        with located(f"node {name}"):
            parts[name] = _build(builder, nodes[name], [parts[child] for child in children[name]])
    return builder.build(parts[ROOT])


def with_names(document: dict[str, Any], variables: Variables) -> dict[str, Any]:
    names = {"version": NAMES_VERSION, "variables": variables.state()}
    return {**document, "graph": {NAMES_KEY: names}}


def _nodes(document: Any) -> dict[int, Node]:
    nodes = {}
    for place, node in enumerate(field(document, "nodes", list)):
        with located(f"entry {place} of 'nodes'"):
            name = field(node, "id", int)
        with located(f"node {name}"):
            if name in nodes:
                raise InputError("two nodes have this id")
            if field(node, "class", str) not in _INNER + _LEAVES:
                raise InputError(f"expected {listing(_INNER + _LEAVES)}, found {node['class']!r}")
            scope = integers(node, "scope")
            if not scope or min(scope) < 0 or len(set(scope)) < len(scope):
                raise InputError(
                    f"expected distinct variables in its scope, found {listing(scope)}"
                )
        nodes[name] = node
    if ROOT not in nodes:
        raise InputError(f"expected a root node with id {ROOT}")
    return nodes


def _children(document: dict[str, Any], nodes: dict[int, Node]) -> dict[int, list[int]]:
    key = "links" if "links" in document else "edges"
    slots: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for place, edge in enumerate(field(document, key, list)):
        with located(f"entry {place} of {key!r}"):
            child, parent = field(edge, "source", int), field(edge, "target", int)
            for end in (child, parent):
                if end not in nodes:
                    raise InputError(f"there is no node {end}")
            slots[parent].append((field(edge, "idx", int), child))
    for name, edges in slots.items():
        edges.sort()
        if [slot for slot, _ in edges] != list(range(len(edges))):
            raise InputError(f"node {name}: expected edges with 'idx' from 0 to {len(edges) - 1}")
    return {name: [child for _, child in slots[name]] for name in nodes}


def _children_first(children: dict[int, list[int]]) -> list[int]:
    """The nodes under the root, which comes last."""
    try:
        order = list(TopologicalSorter(children).static_order())
    except CycleError as error:
        cycle = error.args[1]
        raise InputError(f"node {cycle[0]}: it lies on a cycle: {listing(cycle)}") from None
    used = {ROOT}
    for name in reversed(order):
        if name in used:
            used.update(children[name])
    return [name for name in order if name in used]


def _check_structure(node: Node, children: list[Node]) -> None:
    kind, scope = node["class"], set(node["scope"])
    if bool(children) != (kind in _INNER):
        raise InputError(f"a {kind} node cannot have {len(children)} children")
    if kind == "Sum":
        for child in children:
            if differing := scope.symmetric_difference(child["scope"]):
                raise InputError(
                    f"the sum is not smooth: it and its child {child['id']} "
                    f"differ in the variables {listing(sorted(differing))}"
                )
    elif kind == "Product":
        covered: set[int] = set()
        for child in children:
            if shared := covered.intersection(child["scope"]):
                raise InputError(
                    "the product is not decomposable: its children share the variables "
                    + listing(sorted(shared))
                )
            covered.update(child["scope"])
        if differing := covered ^ scope:
            raise InputError(f"its scope and its children's differ in {listing(sorted(differing))}")
    elif kind != "BinaryCLT" and len(scope) != 1:
        raise InputError(f"expected one variable in the scope of a {kind}, found {len(scope)}")


def _variables(document: dict[str, Any], nodes: list[Node]) -> Variables:
    count = len(nodes[-1]["scope"])
    if max(nodes[-1]["scope"]) >= count:
        raise InputError(f"node {ROOT}: expected the variables 0 to {count - 1} in its scope")
    sizes = [1] * count
    for node in nodes:
        if node["class"] in _LEAVES:
            with located(f"node {node['id']}"):
                size = max(_categories(node)) + 1
            for variable in node["scope"]:
                sizes[variable] = max(sizes[variable], size)
    graph = document.get("graph")
    if not isinstance(graph, dict) or NAMES_KEY not in graph:
        return Variables(sizes)
    require_version(field(graph[NAMES_KEY], "version", int), NAMES_VERSION)
    variables = documents.stored_variables(graph[NAMES_KEY])
    if variables.sizes.tolist() != sizes:
        raise InputError("the names and labels under 'graph' do not match the leaves")
    return variables


def _categories(node: Node) -> list[int]:
    if node["class"] != "Categorical":
        return [0, 1]
    found = integers(field(node, "params", dict), "categories")
    if not found or min(found) < 0 or len(set(found)) < len(found):
        raise InputError(f"expected distinct categories from 0 up, found {listing(found)}")
    limits.require_at_most(max(found) + 1, limits.STATES, "states of one variable")
    return found


def _build(builder: CircuitBuilder, node: Node, children: list[Part]) -> Part:
    kind, scope = node["class"], node["scope"]
    if kind == "Product":
        return builder.product(children)
    if kind == "Sum":
        weights = require_distributions(numbers(node, "weights", (len(children),)), "weights")
        return builder.sum(children, weights.tolist())
    parameters = field(node, "params", dict)
    if kind == "BinaryCLT":
        parents = integers(parameters, "tree")
        if len(parents) != len(scope) or (builder.variables.sizes[scope] != 2).any():
            raise InputError("expected a binary variable for each entry of 'tree'")
        with np.errstate(over="ignore"):
            tables = np.exp(numbers(parameters, "params", (len(scope), 2, 2)))
        return builder.tree(scope, parents, require_distributions(tables, "table rows").tolist())
    values = np.zeros(builder.variables.sizes[scope[0]])
    if kind == "Bernoulli":
        chance = float(numbers(parameters, "p", ()))
        if not 0 <= chance <= 1:
            raise InputError(f"expected 'p' from 0 to 1, found {chance}")
        values[:2] = 1 - chance, chance
    else:
        categories = _categories(node)
        chances = numbers(parameters, "probabilities", (len(categories),))
        values[categories] = require_distributions(chances, "probabilities")
    return Leaf(scope[0], tuple(values.tolist()))

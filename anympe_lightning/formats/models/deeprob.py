"""DeeProb-kit's node-link JSON. Our names and labels ride in `graph`, which DeeProb-kit ignores."""

import json
import warnings
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from anympe_lightning.core import limits
from anympe_lightning.core.errors import InputError, listing, located
from anympe_lightning.core.files import PathLike, require_version, writing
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
PEER_TOLERANCE = 1e-5  # DeeProb-kit refuses probabilities that miss 1 by more
_INNER, _LEAVES = ("Sum", "Product"), ("Bernoulli", "Categorical", "BinaryCLT")

Node = dict[str, Any]


def circuit_from_document(document: Any, variables: Variables | None = None) -> Circuit:
    """The variables are the document's own, unless the caller knows them."""
    nodes = _nodes(document)
    children = _children(document, nodes)
    order = _children_first(children)
    for name in order:
        with located(f"node {name}"):
            _check_structure(nodes[name], [nodes[child] for child in children[name]])
    builder = CircuitBuilder(variables or _variables(document, [nodes[name] for name in order]))
    parts: dict[int, Part] = {}
    for name in order:
        with located(f"node {name}"):
            parts[name] = _build(builder, nodes[name], [parts[child] for child in children[name]])
    return builder.build(parts[ROOT])


def write_circuit(path: PathLike, circuit: Circuit) -> None:
    nodes, children = _file_nodes(circuit)
    with located(path):
        _check_totals(nodes)
    last = len(nodes) - 1  # the root, whose id must be 0
    document = {
        "directed": True,
        "multigraph": False,
        "graph": {NAMES_KEY: {"version": NAMES_VERSION, "variables": circuit.variables.stored()}},
        "nodes": [{**node, "id": name} for name, node in enumerate(reversed(nodes))],
        "edges": [
            {"source": last - child, "target": last - parent, "idx": slot}
            for parent, below in enumerate(children)
            for slot, child in enumerate(below)
        ],
    }
    with writing(path) as file:
        file.write(json.dumps(document))


def _file_nodes(circuit: Circuit) -> tuple[list[Node], list[list[int]]]:
    """Nodes with each term as a leaf of its own, the root last, and the places of their children."""
    arrays = circuit.arrays
    nodes: list[Node] = []
    children: list[list[int]] = []

    def add(node: Node, below: list[int]) -> int:
        nodes.append(node)
        children.append(below)
        return len(nodes) - 1

    places: list[int] = []  # of each of the circuit's nodes, in `nodes`
    for index, is_sum in enumerate(arrays.is_sum):
        edges = slice(*arrays.edge_start[index : index + 2])
        below = [places[child] for child in arrays.child[edges]]
        if is_sum:
            weights: dict[int, float] = defaultdict(float)  # a graph has one edge between two nodes
            for child, weight in zip(below, arrays.weight[edges].tolist(), strict=True):
                weights[child] += weight
            node = {
                "class": "Sum",
                "scope": nodes[below[0]]["scope"],
                "weights": [*weights.values()],
            }
            places.append(add(node, list(weights)))
            continue
        for term in range(*arrays.term_start[index : index + 2]):
            values = arrays.values[slice(*arrays.value_start[term : term + 2])].tolist()
            below.append(add(_leaf(int(arrays.term_variable[term]), values), []))
        if len(below) == 1:
            places.append(below[0])
        else:
            scope = sorted(variable for child in below for variable in nodes[child]["scope"])
            places.append(add({"class": "Product", "scope": scope}, below))
    return nodes, children


def _leaf(variable: int, values: list[float]) -> Node:
    if len(values) == 2 and values[0] == 1 - values[1]:  # or else `p` alone would lose digits
        return {"class": "Bernoulli", "scope": [variable], "params": {"p": values[1]}}
    parameters = {"categories": list(range(len(values))), "probabilities": values}
    return {"class": "Categorical", "scope": [variable], "params": parameters}


def _check_totals(nodes: list[Node]) -> None:
    tables = (node.get("weights") or node.get("params", {}).get("probabilities") for node in nodes)
    worst = max(filter(None, tables), key=lambda table: abs(sum(table) - 1), default=[1.0])
    require_distributions(np.array(worst), "weights and leaves")
    if abs(sum(worst) - 1) > PEER_TOLERANCE:
        warnings.warn(
            f"some of the circuit's probabilities sum to {sum(worst):g}. They are saved as they "
            "are, and DeeProb-kit itself will refuse the file",
            stacklevel=4,
        )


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

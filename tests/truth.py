"""Random small models, each beside its full table of values computed without the product."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.models.deeprob import circuit_from_document
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.models.hidden_trees.model import HiddenTrees
from anympe_lightning.models.hidden_trees.passes import Tree

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")


class Known(NamedTuple):
    model: object
    joint: np.ndarray  # the model's value at every assignment
    source: object  # the DeeProb-kit document or the UAI text

    def log_value(self, row):
        """Negative cells are summed out."""
        return log(self.joint[tuple(slice(None) if cell < 0 else cell for cell in row)].sum())

    def best(self, query):
        """-1 is maximised over, and -2 is summed out."""
        table = self.joint.sum(tuple(np.flatnonzero(query == -2)), keepdims=True)
        return log(table[tuple(slice(None) if cell < 0 else cell for cell in query)].max())

    def all_rows(self):
        return np.array(list(itertools.product(*map(range, self.joint.shape))), np.int16)

    def queries(self, count, seed=0, unknown=0.7):
        rng = np.random.default_rng(seed)
        rows = rng.integers(self.joint.shape, size=(count, self.joint.ndim))
        return np.where(rng.random(rows.shape) < unknown, -1, rows).astype(np.int16)


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def distribution(rng, size, zeros):
    weights = rng.random(size) ** 2 + 1e-3
    weights *= (rng.random(size) >= zeros) | (np.arange(size) == rng.integers(size))
    return weights / weights.sum()


def spread(table, scope, sizes):
    """A table over `scope` as an array that broadcasts over all variables."""
    shape = [size if variable in scope else 1 for variable, size in enumerate(sizes)]
    return np.transpose(table, np.argsort(scope)).reshape(shape)


def network_from(sizes, scopes, tables, header="MARKOV"):
    joint = np.ones(sizes)
    lines = [header, str(len(sizes)), " ".join(map(str, sizes)), str(len(scopes))]
    lines += [" ".join(map(str, [len(scope), *scope])) for scope in scopes]
    for scope, table in zip(scopes, tables, strict=True):
        joint = joint * spread(table, scope, sizes)
        lines += [str(table.size), " ".join(map(repr, table.ravel().tolist()))]
    values = log(np.concatenate([table.ravel() for table in tables]))
    return Known(FactorNetwork(Variables(sizes), scopes, values), joint, "\n".join(lines) + "\n")


def random_network(seed, count=7, zeros=None, states=(1, 2, 2, 3, 4), factors=11):
    rng = np.random.default_rng(seed)
    zeros = rng.choice([0, 0.15, 0.5]) if zeros is None else zeros
    sizes = rng.choice(states, count).tolist()
    arities = rng.choice([0, 1, 2, 2, 2, 2, 3, 4], factors)
    scopes = [rng.permutation(count)[:arity].tolist() for arity in arities]
    shapes = [[sizes[variable] for variable in scope] for scope in scopes]
    tables = [7 * distribution(rng, int(np.prod(s)), zeros).reshape(s) for s in shapes]
    return network_from(sizes, scopes, tables)


def random_bayesian(seed, count=5):
    rng = np.random.default_rng(seed)
    sizes, order = rng.choice([2, 3], count).tolist(), rng.permutation(count).tolist()
    scopes = [order[max(0, place - 2) : place + 1] for place in rng.permutation(count)]
    tables = []
    for scope in scopes:
        shape = [sizes[variable] for variable in scope]
        rows = [distribution(rng, shape[-1], 0.2) for _ in range(int(np.prod(shape[:-1])))]
        tables.append(np.reshape(rows, shape))
    return network_from(sizes, scopes, tables, "BAYES")


def random_circuit(seed, count=6, zeros=None, states=(2, 2, 3, 4)):
    """With shared nodes, Bernoulli and Categorical leaves, and sometimes zeros."""
    rng = np.random.default_rng(seed)
    zeros = rng.choice([0, 0.2, 0.6]) if zeros is None else zeros
    sizes = rng.choice(states, count).tolist()
    nodes, edges, made = [], [], {}

    def grow(scope, is_sum):
        if (scope, is_sum) in made and rng.random() < 0.5:
            return made[scope, is_sum]
        node = {"id": len(nodes), "scope": list(scope)}
        nodes.append(node)
        children = []
        if len(scope) == 1:
            chances = distribution(rng, sizes[scope[0]], zeros)
            table = spread(chances, scope, sizes)
            listed = {"categories": list(range(len(chances))), "probabilities": chances.tolist()}
            binary = len(chances) == 2
            node["class"] = "Bernoulli" if binary else "Categorical"
            node["params"] = {"p": float(chances[1])} if binary else listed
        elif is_sum:
            children = [grow(scope, False) for _ in range(rng.integers(2, 4))]
            weights = distribution(rng, len(children), zeros / 4)
            node.update({"class": "Sum", "weights": weights.tolist()})
            table = sum(weight * child[1] for weight, child in zip(weights, children, strict=True))
        else:
            parts = np.array_split(rng.permutation(scope), rng.integers(2, len(scope) + 1))
            children = [grow(tuple(sorted(part.tolist())), True) for part in parts]
            node["class"], table = "Product", 1.0
            for child in children:
                table = table * child[1]
        edges.extend(
            {"source": c[0], "target": node["id"], "idx": i} for i, c in enumerate(children)
        )
        made[scope, is_sum] = node["id"], table
        return made[scope, is_sum]

    joint = grow(tuple(range(count)), True)[1]
    document = {"directed": True, "multigraph": False, "graph": {}, "nodes": nodes, "edges": edges}
    return Known(circuit_from_document(document), joint, document)


def random_hidden_trees(seed, count=5, zeros=0, states=(1, 2, 2, 3, 4)):
    assert not zeros
    rng, trees, joint = np.random.default_rng(seed), [], 0
    variables = Variables(rng.choice(states, count))

    def table(rows, size):
        return np.float32([distribution(rng, size, 0) for _ in range(rows)])

    def exact(chances):
        return chances / chances.sum(1, keepdims=True, dtype=float)

    for hidden in rng.integers(1, 5, rng.integers(1, 4)):
        order, parents = rng.permutation(count).tolist(), [-1] * count
        for place in range(1, count):
            parents[order[place]] = order[rng.integers(place)]
        transitions = np.array([table(hidden, hidden) for _ in order])
        transitions[order[0]] = transitions[order[0], 0]
        emissions, terms = [table(hidden, size) for size in variables.sizes], []
        for variable, parent in enumerate(parents):  # axis count + v is the hidden state of v
            own, moves = count + variable, exact(transitions[variable])
            terms += [moves[0], [own]] if parent < 0 else [moves, [count + parent, own]]
            terms += [exact(emissions[variable]), [own, variable]]
        joint = joint + np.einsum(*terms, list(range(count)), optimize=True)
        trees.append(Tree(parents, variables.offsets.tolist(), transitions, np.hstack(emissions).T))
    return Known(HiddenTrees(variables, trees), joint / len(trees), None)


def grid(side, seed=0, coupling=2.0):
    """An Ising grid too large to enumerate."""
    rng, count = np.random.default_rng(seed), side * side
    pairs = [[v, v + 1] for v in range(count) if (v + 1) % side]
    pairs += [[v, v + side] for v in range(count - side)]
    fields = np.outer(rng.uniform(-0.3, 0.3, count), [1, -1])
    bonds = np.outer(rng.uniform(-coupling, coupling, len(pairs)), [1, -1, -1, 1])
    scopes = [[v] for v in range(count)] + pairs
    return FactorNetwork(Variables([2] * count), scopes, np.r_[fields.ravel(), bonds.ravel()])


families = pytest.mark.parametrize("make", [random_circuit, random_network, random_hidden_trees])


def random_probabilities(variables, rows, seed=0):
    raw = np.random.default_rng(seed).random((rows, variables.total_states)) + 0.05
    return raw / np.add.reduceat(raw, variables.offsets[:-1], 1)[:, variables.owners]


def assert_sound(known, queries, answers):
    """What every answer of every method must satisfy."""
    for row, query in enumerate(queries):
        best, states = known.best(query), answers.states[row]
        score, bound, status = answers.log_score[row], answers.upper_bound[row], answers.status[row]
        assert (states == query)[query != -1].all()
        assert not bound < best - 1e-9
        if status in ("impossible", "not_found"):
            assert (states == query).all()
            assert score == -np.inf
            assert status == "not_found" or best == -np.inf
        else:
            assert (states[query == -1] >= 0).all()
            assert score == pytest.approx(known.log_value(states), abs=1e-9)
            assert status == "feasible" or score == pytest.approx(best, abs=1e-9)

"""Learn a mixture of hidden Chow-Liu trees by EM, with the holes summed out.

As in a random forest, each tree is learned alone, from its own random start, and the many are
better than any one. Their size is chosen by how well they guess known cells that were held out.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.core.variables import Variables
from anympe_lightning.learning.statistics import g_statistics, spanning_tree
from anympe_lightning.models.hidden_trees import passes
from anympe_lightning.models.hidden_trees.model import (
    HiddenTrees,
    blocks,
    indicators_of,
    normalised,
)
from anympe_lightning.models.hidden_trees.passes import FLOOR, Tree
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import one_blas_thread, run_each
from anympe_lightning.runtime.progress import Progress

SIZES = (4, 8, 16, 32, 64)  # of the hidden variables
ENTRIES = 2**19  # of all transitions together, for which trees are dropped down to two
HELD_OUT_SHARES, FEW_CELLS, HELD_OUT_CELLS = (0.1, 0.2), 1000, 20_000
LEAST_GAIN = 0.003  # of the held-out loss, for a larger size to be worth its time

FIRST_BATCH, STEPS_A_DOUBLING, LARGEST_BATCH = 1024, 12, 2**16  # rows of an EM step
EMISSION_PRIOR, TRANSITION_PRIOR = 0.05, 0.3  # in rows, for each hidden state
BLUR_WIDTH, BLUR_ROWS = 0.8, 20  # so many rows of a number's bin are shared with its neighbours
STRUCTURE_NOISE = 0.3


def learn_hidden_trees(
    rows: Array,
    variables: Variables,
    seed: int = 0,
    states: int | None = None,
    trees: int = 6,
    steps: int = 48,
    show_progress: bool = False,
) -> HiddenTrees:
    learner = Learner(rows, variables, seed)
    return learner.finished(learner.draft(trees, steps, states, show_progress))


def complete_by_drawing(rows: Array, variables: Variables, seed: int, *more: Array) -> list[Array]:
    """For learners that need whole rows: each hole is drawn given the rest of its row."""
    if not any(UNKNOWN in table for table in (rows, *more)):
        return [rows, *more]
    model = learn_hidden_trees(rows, variables, seed, trees=4, steps=24)
    return [model.draw(table, seed) for table in (rows, *more)]


class Learner:
    """A `draft` has not seen the `held_out` cells of the rows `checked`, and can be tested on them."""

    def __init__(self, rows: Array, variables: Variables, seed: int) -> None:
        self.rows, self.variables, self.seed = rows, variables, seed
        rng = np.random.default_rng(seed)
        wanted = int(HELD_OUT_CELLS / HELD_OUT_SHARES[0] / len(variables)) + 1
        self.checked = rng.permutation(len(rows))[: np.clip(wanted, 256, 4096)]
        part = rows[self.checked]
        share = np.clip(FEW_CELLS / ((part >= 0).sum() + 1), *HELD_OUT_SHARES)
        self.held_out = (rng.random(part.shape) < share) & (part >= 0)
        self.shown = rows.copy()
        self.shown[self.checked] = np.where(self.held_out, UNKNOWN, part)
        counts = [
            np.bincount(cells[cells >= 0], minlength=size) + 0.1
            for cells, size in zip(self.shown.T, variables.sizes, strict=True)
        ]
        self.frequencies = np.concatenate([count / count.sum() for count in counts])[:, None]

    def draft(
        self, trees: int, steps: int, states: int | None = None, show_progress: bool = False
    ) -> HiddenTrees:
        with one_blas_thread(), Progress("trees learned", trees, show_progress) as progress:
            grow = partial(self._grow, self._dependence(), steps)
            best, grown = np.inf, list[Tree]()
            for size in [states] if states else SIZES[len(self.rows) > 2 * FIRST_BATCH :]:
                if size > SIZES[1] and grown and self._entries(size) * trees > 2 * ENTRIES:
                    break
                pair = run_each(partial(grow, size), range(2))
                loss = self._loss(pair)
                # Many trees do best one size past the size that is best for two.
                is_last, best, grown = loss >= best * (1 - LEAST_GAIN), loss, pair
                if is_last:
                    break
            size = grown[0].emissions.shape[1]
            count = trees if states else min(trees, max(2, ENTRIES // self._entries(size)))

            def add(index: int) -> Tree:
                progress.update(index)
                return grow(size, index)

            return HiddenTrees(self.variables, (grown + run_each(add, range(2, count)))[:count])

    def finished(self, draft: HiddenTrees) -> HiddenTrees:
        """After a few more steps, on the held-out cells too."""
        rows = _some(self.rows, LARGEST_BATCH, np.random.default_rng(self.seed))

        def finish(tree: Tree) -> Tree:
            for _ in range(np.clip(4096 // len(rows), 1, 3)):
                tree = self._step(tree, rows)
            return tree

        with one_blas_thread():
            return HiddenTrees(self.variables, run_each(finish, draft.trees))

    def _entries(self, size: int) -> int:
        return len(self.variables) * size**2

    def _loss(self, trees: list[Tree]) -> float:
        """The Brier score of the held-out cells, which a few bad guesses do not rule."""
        votes = HiddenTrees(self.variables, trees).votes(self.shown[self.checked])
        truth = indicators_of(self.rows[self.checked], self.variables).T
        errors = (posteriors(votes, self.variables) - truth) ** 2
        return float(errors[self.held_out.repeat(self.variables.sizes, 1)].sum())

    def _dependence(self) -> Array:
        """[variables, variables] G statistics beyond chance, on a few groups of each one's states."""
        variables, rng = self.variables, np.random.default_rng(self.seed)
        rows, most = _some(self.shown, 8192, rng), int(np.clip(4096 // len(variables), 3, 32))
        grouped, binned = np.empty_like(rows), variables.binned
        for variable, shares in enumerate(
            np.split(self.frequencies[:, 0], variables.offsets[1:-1])
        ):
            if variable in binned:
                groups = np.arange(len(shares)) * min(6, most, len(shares)) // len(shares)
            else:
                groups = np.argsort(np.argsort(-shares, kind="stable")).clip(max=most - 1)
            grouped[:, variable] = np.append(groups, UNKNOWN)[rows[:, variable].clip(UNKNOWN)]
        sizes = grouped.max(0).clip(0).astype(int) + 1
        freedom = (sizes - 1).astype(np.float32)
        return (g_statistics(grouped, sizes) - np.outer(freedom, freedom)).clip(0.1)

    def _grow(self, dependence: Array, steps: int, size: int, index: int) -> Tree:
        rng = np.random.default_rng([self.seed, size, index])
        noise = np.exp(STRUCTURE_NOISE * rng.standard_normal(dependence.shape, np.float32))
        order, places = spanning_tree(dependence * noise)
        parents = np.where(places < 0, -1, order[places])[np.argsort(order)].tolist()
        tree = self._start(parents, size, index % 2 == 0, rng)
        first = max(FIRST_BATCH, len(self.rows) // 64)
        for step in range(steps):
            batch = min(first << min(step // STEPS_A_DOUBLING, 16), LARGEST_BATCH)
            tree = self._step(tree, _some(self.shown, batch, rng))
        return tree

    def _start(
        self, parents: list[int], size: int, as_clusters: bool, rng: np.random.Generator
    ) -> Tree:
        """Hidden states begin as clusters around random rows, or as copies of their own variable's.

        Clusters carry far along the tree. Copies learn exactly how a column decides its neighbour.
        """
        variables, shape = self.variables, (len(parents), size, size)
        if as_clusters:
            centres, trust = (
                self.shown[rng.choice(len(self.shown), size, size > len(self.shown))],
                0.5,
            )
            transitions = np.broadcast_to(0.7 * np.eye(size) + 0.3 / size, shape).copy()
        else:
            spread = (np.arange(size)[:, None] + rng.random(len(parents))) / size
            centres, trust = (spread * variables.sizes).astype(np.int16), 0.85
            transitions = rng.gamma(0.4, size=shape) + 1e-3
        transitions[parents.index(-1)] = 1
        own = indicators_of(centres, variables) * (centres >= 0).T.repeat(variables.sizes, 0)
        emissions = trust * self._blurred(own, 3 * BLUR_WIDTH) + (1 - trust) * self.frequencies
        return _floored(Tree(parents, variables.offsets.tolist(), transitions, emissions))

    def _step(self, tree: Tree, rows: Array) -> Tree:
        flows, emissions = np.zeros_like(tree.transitions), np.zeros_like(tree.emissions)
        for part in blocks(len(rows), [tree]):
            given = indicators_of(rows[part], self.variables)
            known = given * (rows[part] >= 0).T.repeat(self.variables.sizes, 0)
            up = passes.upward(tree, given)
            for variable, posterior, above in passes.downward(tree, up):
                flows[variable] += above @ up.below[variable].T
                emissions[tree.spans[variable]] += known[tree.spans[variable]] @ posterior.T
        scale, root = len(self.rows) / len(rows), tree.order[0]
        transitions, emissions = scale * flows * tree.transitions, scale * emissions
        transitions[root] = transitions[root].sum(0)
        transitions += TRANSITION_PRIOR / transitions.shape[2]
        totals = np.add.reduceat(emissions, tree.offsets[:-1]).repeat(self.variables.sizes, 0)
        shared = emissions * BLUR_ROWS / (BLUR_ROWS + totals)
        emissions += self._blurred(shared, BLUR_WIDTH) - shared + EMISSION_PRIOR * self.frequencies
        return _floored(replace(tree, transitions=transitions, emissions=emissions))

    def _blurred(self, weights: Array, width: float) -> Array:
        """[total states, K], with each number's weight spread over the bins near it."""
        blurred, offsets = weights.copy(), self.variables.offsets
        for variable in self.variables.binned:
            span = slice(offsets[variable], offsets[variable + 1])
            places = np.arange(span.stop - span.start)
            kernel = np.exp(-0.5 * ((places[:, None] - places) / width) ** 2)
            blurred[span] = (kernel / kernel.sum(0)) @ weights[span]
        return blurred


def posteriors(votes: Array, variables: Variables, temperature: Array | float = 1.0) -> Array:
    """[rows, total states] log weights, as probabilities that sum to 1 for each variable."""
    firsts, sizes = variables.offsets[:-1], variables.sizes
    weights = np.exp((votes - np.maximum.reduceat(votes, firsts, 1).repeat(sizes, 1)) / temperature)
    return weights / np.add.reduceat(weights, firsts, 1).repeat(sizes, 1)


def _floored(tree: Tree) -> Tree:
    tree, floor = normalised(tree, np.float32), np.float32(2 * FLOOR)
    return replace(tree, transitions=tree.transitions + floor, emissions=tree.emissions + floor)


def _some(rows: Array, count: int, rng: np.random.Generator) -> Array:
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]

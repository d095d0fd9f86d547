"""Anytime AND/OR branch and bound (Marinescu and Dechter, 2009)."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.models.base import Model
from anympe_lightning.models.factor import elimination
from anympe_lightning.models.factor.buckets import make_plan
from anympe_lightning.models.factor.kernels import row_score
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import stop_flag
from anympe_lightning.solvers.anytime import Search, run_searches
from anympe_lightning.solvers.factor import and_or
from anympe_lightning.solvers.factor.components import SECONDS_PER_ENTRY, full_order
from anympe_lightning.solvers.factor.pseudo_tree import build_heuristic, build_tree
from anympe_lightning.solvers.options import (
    Options,
    require,
    require_no_sums,
    scored,
    starting_rows,
)

ORDER_BITS = 48.0
FIRST_BITS, BITS_PER_ROUND = 8, 3  # the heuristic's i-bound, in binary variables
CALLS_PER_ROUND = 4


def aobb(model: Model, evidence: Array, options: Options) -> Answers:
    network = require(model.factors, "aobb", "Bayesian or Markov network", model)
    require_no_sums(evidence, "aobb")
    make = partial(AndOrSearch, network, options.memory_budget)
    return scored(
        model,
        evidence,
        *run_searches(make, evidence, starting_rows(model, evidence, options), options),
    )


class AndOrSearch(Search):
    """Rounds of a stronger heuristic and a longer search, each costing about as much as the other."""

    default_steps = 2 * (CALLS_PER_ROUND + 1)

    def __init__(
        self, network: FactorNetwork, memory: float, query: Array, start: Array, seed: int
    ) -> None:
        super().__init__(query, start, seed)
        self.tables, self.most_entries = network.tables, memory / 8
        self.score = row_score(self.tables, self.best)

    def steps(self) -> Iterator[float]:
        t, query = self.tables, self.query
        order = full_order(t, query, ORDER_BITS, self.stream)
        full, limit = make_plan(t, query, order, np.inf), 2.0**FIRST_BITS
        plan, nodes, seconds = make_plan(t, query, order, limit), 4 * len(order) + 1000, 0.0
        tree = None  # built late, since the first guess often meets the bound
        while True:
            messages, guess = elimination.run_plan(t, plan, query), query.copy()
            self.bound = min(self.bound, elimination.plan_value(t, plan, messages, query))
            elimination.decode(t, plan, messages, guess)
            self.offer(guess, row_score(t, guess))
            yield 0.0
            tree = tree or build_tree(t, full)
            heuristic, cache = build_heuristic(tree, plan, messages), and_or.empty_cache()
            stronger = plan
            while stronger is plan:
                for _ in range(CALLS_PER_ROUND):
                    began = clock.now()
                    finished = and_or.search(
                        t, tree, heuristic, cache, self.best, nodes, stop_flag()
                    )
                    self.score, seconds = row_score(t, self.best), clock.now() - began
                    self.bound = self.score if finished else self.bound
                    nodes = int(nodes * 2 ** (BITS_PER_ROUND / CALLS_PER_ROUND))
                    yield 2 * seconds
                limit = min(limit * 2**BITS_PER_ROUND, self.most_entries)
                wider = make_plan(t, query, order, limit)
                stronger = wider if plan.entries < wider.entries <= self.most_entries else plan
            plan = stronger
            yield 3 * plan.entries * SECONDS_PER_ENTRY

"""Annealing, exact blocks and merging, with bounds and exact attempts that grow with the time."""

from collections import deque
from collections.abc import Iterator
from itertools import count

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.factor.chain import run_chain
from anympe_lightning.models.factor.kernels import row_score
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.models.factor.ordering import find_order
from anympe_lightning.runtime.compiled import Array, below
from anympe_lightning.solvers.anytime import Search
from anympe_lightning.solvers.factor import components, dual, moves
from anympe_lightning.solvers.factor.fusion import fuse

HOT, COLD = 0.6, 0.1  # in mean couplings
SWEEPS = 100
POOL, FUSION_BITS = 12, 14.0
BLOCK_BITS = 10.0  # a block's messages have at most 2 ** this entries
THICKNESS = range(8, 23)
BLOCK_VARIABLES = 2000
PATIENCE = 1  # blocks in a row that gain nothing
ENTRIES_PER_VISIT = 400  # what solving a block costs for each of its variables
VISITS_A_ROUND = 1000  # what a round costs for each variable, in entries of the relaxation
FEWEST_SWEEPS, MOST_SWEEPS, DOUBTED_BITS = 30, 4000, 16.0
FIRST_PROOF, PROOF_SPACING = 8, 4  # in steps


class NetworkSearch(Search):
    """Scores here are of the penalised tables, in which fewer zeros is always better."""

    default_steps = 100

    def __init__(
        self, network: FactorNetwork, memory: float, query: Array, start: Array, seed: int
    ) -> None:
        super().__init__(query, start, seed)
        self.network, self.tables, self.most_entries = network, network.penalised, memory / 8
        self.score = row_score(self.tables, self.best)
        self.nothing_later = np.zeros(len(query), bool)
        # Annealing is at its worst among zeros, and the relaxation at its best.
        self.relaxing_share = 1 / 16 if np.isfinite(network.tables.values).all() else 1.0
        self.sweeps, self.doubted, self.latest = 0, 0.5, self.best
        # A block must hold a few variables even where each has many states.
        self.block_bits = max(
            BLOCK_BITS, min(14.0, 3 * np.log2(self.tables.sizes[self.free]).mean())
        )

    def steps(self) -> Iterator[float]:
        self._bound(4.0)
        proof_at = FIRST_PROOF
        for step, upcoming in enumerate(self._improve(), 1):
            if step == proof_at:  # as much work on a proof as the search has had, at most
                entries = min(step * len(self.free) * ENTRIES_PER_VISIT, self.most_entries)
                yield entries * components.SECONDS_PER_ENTRY
                self._prove(entries)
                proof_at *= PROOF_SPACING
            yield upcoming

    def _improve(self) -> Iterator[float]:
        """Each round makes a new answer, and fuses the recent ones into the best.

        It comes from annealing or from the relaxation, whichever did better when last tried.
        """
        recent: deque[Array] = deque(maxlen=POOL)
        scores, agreed = {False: -np.inf, True: -np.inf}, None
        if self.has_start:
            yield from self._polish(self.best.copy(), PATIENCE)
        for number in count(1):
            is_relaxed = scores[True] > scores[False]
            if number > 1 and number.bit_count() == 1:
                is_relaxed, effort = True, number * (1 if is_relaxed else self.relaxing_share)
                visits = effort * len(self.free) * VISITS_A_ROUND
                sweeps = min(
                    int(visits / (dual.sweep_cost(self.tables, self.free) + 1)), MOST_SWEEPS
                )
                if sweeps >= FEWEST_SWEEPS and (agreed is None or sweeps > self.sweeps):
                    yield min(visits, 1e8) * components.SECONDS_PER_ENTRY
                    agreed, self.sweeps = self._relax(sweeps), sweeps
            elif (number - 1).bit_count() == 1:
                is_relaxed = False
            is_relaxed = is_relaxed and agreed is not None
            self.latest = row = self._around(*agreed) if agreed and is_relaxed else self._annealed()
            yield from self._polish(row, PATIENCE)
            scores[is_relaxed] = row_score(self.tables, row)
            recent.append(row)
            fused = self.best.copy()
            fuse(self.tables, fused, np.array(recent), self.free, FUSION_BITS, self.stream)
            yield from self._polish(fused, PATIENCE)

    def _annealed(self) -> Array:
        row, temperatures = (
            self.best.copy(),
            self.network.coupling * np.geomspace(HOT, COLD, SWEEPS),
        )
        run_chain(self.network.softened, row, self.free, temperatures, self.stream)
        return row

    def _relax(self, sweeps: int) -> tuple[Array, Array]:
        temperatures = min(self.network.coupling, 1.0) * np.geomspace(1, 0.01, sweeps)
        return dual.agreed_states(self.network.tables, self.query, temperatures)

    def _around(self, agreed: Array, margins: Array) -> Array:
        """The relaxation's surest states, with as many of the others as fit solved exactly."""
        rng, row = np.random.default_rng(self.stream.copy()), agreed.copy()
        doubts = (margins[self.free] + 0.05) * rng.lognormal(0, 0.7, len(self.free))
        block = self.free[np.argsort(doubts)[: int(self.doubted * len(self.free)) + 1]]
        order = find_order(self.tables, block, self.nothing_later, DOUBTED_BITS, self.stream)
        components.eliminate(self.tables, row, order.variables, self.most_entries)
        self.doubted = min(1.0, self.doubted * (0.9 if len(order.dropped) > 2 else 1.08))
        return row

    def _polish(self, row: Array, patience: int) -> Iterator[float]:
        score, failures = row_score(self.tables, row), 0
        patience *= -(-len(self.free) // BLOCK_VARIABLES)
        while failures < patience:
            thickness = THICKNESS[below(self.stream, len(THICKNESS))]
            block = moves.pick_block(
                self.tables, self.free, thickness, BLOCK_VARIABLES, self.stream
            )
            order = find_order(self.tables, block, self.nothing_later, self.block_bits, self.stream)
            components.eliminate(self.tables, row, order.variables, self.most_entries)
            previous, score = score, row_score(self.tables, row)
            failures = 0 if score > previous + 1e-9 else failures + 1
            self._absorb(row)
            yield 0.0

    def _absorb(self, row: Array) -> None:
        merged = self.best.copy()
        moves.merge(self.tables, merged, row)
        self.offer(merged, row_score(self.tables, merged))

    def _prove(self, entries: float) -> None:
        exact, rows = self.network.tables, self.query[None].copy()
        components.solve_narrow(exact, rows, entries / 2, entries, below(self.stream, 2**31))
        self._absorb(np.where(rows[0] == UNKNOWN, self.best, rows[0]))
        if UNKNOWN in rows:
            self._bound(np.log2(entries / len(self.free) / 16))
        else:
            self.bound = row_score(exact, rows[0])

    def _bound(self, bits: float) -> None:
        exact = self.network.tables
        order = components.full_order(exact, self.query, bits + 8, self.stream)
        bound, guess = components.mini_bucket(exact, self.query, order, bits)
        self.bound = min(self.bound, bound)
        self._absorb(guess)

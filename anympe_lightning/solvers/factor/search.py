"""Annealing, exact blocks and merging, with bounds and exact attempts that grow with the time."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.factor.chain import run_chain, start_chain
from anympe_lightning.models.factor.kernels import row_score
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.models.factor.ordering import find_order
from anympe_lightning.runtime.compiled import Array, below
from anympe_lightning.solvers.anytime import Search
from anympe_lightning.solvers.factor import components, moves
from anympe_lightning.solvers.factor.dual import Agreed, Dual, sweep_cost
from anympe_lightning.solvers.factor.fusion import fuse
from anympe_lightning.solvers.factor.integer import Residue

HOT, COLD = 0.6, 0.1  # in mean couplings
SWEEPS, COOLER = 100, (0.3, 0.1)
FINE = 0.05  # in mean couplings: single changes that cost less are annealed apart
EXPLORING = 3  # one round in so many takes any source
POOL, FUSION_BITS = 12, 14.0
BLOCK_BITS = 10.0  # a block's messages have at most 2 ** this entries
THICKNESS = range(8, 23)
BLOCK_VARIABLES = 2000
PATIENCE = 1  # blocks in a row that gain nothing
ENTRIES_PER_VISIT = 400  # what solving a block costs for each of its variables
VISITS_A_ROUND = 500  # what a round costs for each state, in entries of the relaxation
VISITS_A_STEP = 1e7
FEWEST_SWEEPS, MOST_SWEEPS, DOUBTED_BITS = 30, 4000, 16.0
FIRST_PROOF, PROOF_SPACING = 8, 4  # in steps
SMALL_GAP = 6.0  # in mean couplings; the relaxation is little use where it leaves more
VISITS_A_CELL, MOST_CELLS = 4000, 30_000  # of an integer program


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
        self.dual: Dual | None = None
        self.sweeps, self.doubted, self.latest = 0, 0.5, self.best
        # Annealing is at its worst among zeros, and the relaxation at its best.
        self.relaxing_share = 1 / 4 if np.isfinite(network.tables.values).all() else 1.0
        sizes = self.tables.sizes[self.free]
        self.round_visits = VISITS_A_ROUND * (sizes**1.5).sum() / 2**0.5
        # A block must hold a few variables even where each has many states.
        self.block_bits = max(BLOCK_BITS, min(14.0, 3 * np.log2(sizes).mean()))

    @property
    def true_score(self) -> float:
        return row_score(self.network.tables, self.best)

    def steps(self) -> Iterator[float]:
        self._bound(4.0)
        proof_at = FIRST_PROOF
        for step, upcoming in enumerate(self._improve(), 1):
            if step == proof_at:  # as much work on a proof as the search has had, at most
                entries = min(step * len(self.free) * ENTRIES_PER_VISIT, self.most_entries)
                yield entries * components.SECONDS_PER_ENTRY
                if not self._prove(self.query, entries):
                    self._bound(np.log2(entries / len(self.free) / 16))
                proof_at *= PROOF_SPACING
            yield upcoming

    def _improve(self) -> Iterator[float]:
        """Each round makes a new answer, and fuses the recent ones into the best.

        It comes from the source that did best when last tried. Whenever the count of rounds has
        doubled, the relaxation goes further, and every source is tried again.
        """
        recent: deque[Array] = deque(maxlen=POOL)
        sources: dict[str, Callable[[], Array]] = {
            "annealing": partial(self._annealed, self.network.coupling)
        }
        scores: dict[str, float] = {}
        if self.has_start:
            yield from self._polish(self.best.copy(), PATIENCE)
        for number in count(1):
            is_due = number > 1 and number.bit_count() == 1
            if is_due:
                yield from self._relax(number * self.round_visits * self.relaxing_share)
                for share in COOLER if number >= 4 else ():  # a dense network freezes far colder
                    scale = share * self.network.coupling
                    sources[f"annealing at {share}"] = partial(self._annealed, scale, afresh=True)
                if number >= 8 and 0 < (loss := self._least_loss()) < FINE * self.network.coupling:
                    sources["fine annealing"] = partial(self._annealed, 2 * loss)
                if self.dual:
                    sources["relaxation"] = partial(self._around, self.dual.agreed())
                scores = {}
            source = max(reversed(sources), key=lambda name: scores.get(name, np.inf))
            if (number + 1) % EXPLORING == 0:  # a source that mostly fails may yet be the best
                source = list(sources)[below(self.stream, len(sources))]
            self.latest = row = sources[source]()
            yield from self._polish(row, PATIENCE)
            scores[source] = row_score(self.tables, row)
            recent.append(row)
            fused = self.best.copy()
            fuse(self.tables, fused, np.array(recent), self.free, FUSION_BITS, self.stream)
            yield from self._polish(fused, PATIENCE)
            if is_due and self.dual:
                yield from self._close_gap(self.dual, number)

    def _annealed(self, scale: float, afresh: bool = False) -> Array:
        row, temperatures = self.best.copy(), scale * np.geomspace(HOT, COLD, SWEEPS)
        if afresh:  # at random, or all alike, which no single changes reach where states attract
            rng = np.random.default_rng(below(self.stream, 2**31))
            draws = rng.random(rng.choice([1, len(self.free)]))
            row[self.free] = draws * self.tables.sizes[self.free]
        run_chain(self.network.softened, row, self.free, temperatures, self.stream)
        return row

    def _least_loss(self) -> float:
        """What the mildest change of one variable of the best answer typically costs."""
        t = self.network.softened
        field, taken = start_chain(t, self.best).field, t.offsets[:-1] + self.best
        losses = field[taken].repeat(t.sizes) - field
        least = np.minimum.reduceat(np.where(losses > 1e-9, losses, np.inf), t.offsets[:-1])
        return float(np.quantile(least[self.free], 0.25, method="lower"))

    def _relax(self, visits: float) -> Iterator[float]:
        """Cool the dual again, if the visits buy more sweeps than it had last time."""
        cost = sweep_cost(self.tables, self.free) + 1
        sweeps = min(int(visits / cost), MOST_SWEEPS)
        if sweeps < max(FEWEST_SWEEPS, self.sweeps + 1):
            return
        self.dual, self.sweeps = self.dual or Dual(self.network.tables, self.query), sweeps
        cooling = np.r_[np.geomspace(1, 0.01, sweeps), np.zeros(2 + sweeps // 16) + 1e-9]
        for part in np.array_split(cooling, min(sweeps, 1 + int(sweeps * cost / VISITS_A_STEP))):
            yield len(part) * cost * components.SECONDS_PER_ENTRY
            self.dual.balance(min(self.network.coupling, 1.0) * part)
        self.bound = min(self.bound, self.dual.bound)

    def _close_gap(self, dual: Dual, rounds: int) -> Iterator[float]:
        """Solve what is left once the bound has ruled out all that it can."""
        gap = dual.bound - row_score(self.network.tables, self.best)
        is_small = gap <= SMALL_GAP * self.network.coupling
        self.relaxing_share = 1.0 if is_small or gap == np.inf else 1 / 16
        if not is_small:
            return
        yield 4 * len(self.tables.values) * components.SECONDS_PER_ENTRY
        residue, visits = Residue(dual.tables, self.best, dual.drift), rounds * self.round_visits
        if self._prove(residue.query, min(visits, self.most_entries)):
            return
        if len(residue.cells) <= min(visits / VISITS_A_CELL, MOST_CELLS):
            yield len(residue.cells) * 1e-5
            row, lead = residue.solve(rounds, below(self.stream, 2**31), self.must_stop)
            self._absorb(row)
            self.bound = min(self.bound, row_score(self.network.tables, row) + lead)

    def _around(self, agreed: Agreed) -> Array:
        """The relaxation's surest states, with as many of the others as fit solved exactly."""
        rng, row = np.random.default_rng(self.stream.copy()), agreed.row.copy()
        doubts = (agreed.margins[self.free] + 0.05) * rng.lognormal(0, 0.7, len(self.free))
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

    def _prove(self, query: Array, entries: float) -> bool:
        """Eliminate what fits of a query that has a best answer of ours; says if that was all."""
        exact, rows = self.network.tables, query[None].copy()
        components.solve_narrow(exact, rows, entries / 2, entries, below(self.stream, 2**31))
        self._absorb(np.where(rows[0] == UNKNOWN, self.best, rows[0]))
        if UNKNOWN not in rows:
            self.bound = row_score(exact, rows[0])
        return UNKNOWN not in rows

    def _bound(self, bits: float) -> None:
        exact = self.network.tables
        order = components.full_order(exact, self.query, bits + 8, self.stream)
        bound, guess = components.mini_bucket(exact, self.query, order, bits)
        self.bound = min(self.bound, bound)
        self._absorb(guess)

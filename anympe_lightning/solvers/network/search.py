"""Annealing, exact blocks and merging, with bounds and exact attempts that grow with the time."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from anympe_lightning.compiled import Array, below
from anympe_lightning.models.factor.chain import run_chain
from anympe_lightning.models.factor.kernels import row_score
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.models.factor.ordering import find_order
from anympe_lightning.solvers.anytime import Search
from anympe_lightning.solvers.network import components, moves

SECONDS_PER_ENTRY = 8e-9
P = dict(bits=9, lo=6, hi=20, patience=3, sweeps=100, hot=0.5, cold=0.05, most=2000, grow=0.0, mode=0)


class NetworkSearch(Search):
    default_steps = 60

    def __init__(
        self, network: FactorNetwork, memory: float, query: Array, start: Array, seed: int
    ) -> None:
        super().__init__(query, start, seed)
        self.network, self.tables, self.most_entries = network, network.penalised, memory / 8
        self.score = row_score(self.tables, self.best)  # penalised, so zeros can be counted down
        self.nothing_later = np.zeros(len(query), bool)

    @property
    def proved(self) -> bool:
        return self.bound == -np.inf or super().proved

    def steps(self) -> Iterator[float]:
        for round_number in count():
            row = self.best.copy()
            if round_number or not self.has_start:
                self._anneal(row)
            yield from self._polish(row, round_number)

    def _anneal(self, row: Array) -> None:
        temperatures = self.network.coupling * np.geomspace(P["hot"], P["cold"], P["sweeps"])
        run_chain(self.network.softened, row, self.free, temperatures, self.stream)

    def _polish(self, row: Array, round_number: int) -> Iterator[float]:
        score, failures = row_score(self.tables, row), 0
        bits = P["bits"] + P["grow"] * np.log2(1 + round_number)
        while failures < P["patience"]:
            self._solve_block(row, bits)
            previous, score = score, row_score(self.tables, row)
            failures = 0 if score > previous + 1e-9 else failures + 1
            if P["mode"] == 1 and round_number:
                failures += 0
            merged = self.best.copy()
            moves.merge(self.tables, merged, row)
            if P["mode"] >= 1:
                other = row.copy()
                moves.merge(self.tables, other, self.best)
            self.offer(merged, row_score(self.tables, merged))
            yield 0.0
        if P["mode"] >= 2:
            row = self.best.copy()
            self._solve_block(row, bits + 2)
            self.offer(row, row_score(self.tables, row))
            yield 0.0

    def _solve_block(self, row: Array, bits: float) -> None:
        thickness = P["lo"] + below(self.stream, P["hi"] - P["lo"] + 1)
        block = moves.pick_block(self.tables, self.free, thickness, P["most"], self.stream)
        order = find_order(self.tables, block, self.nothing_later, float(bits), self.stream)
        components.eliminate(self.tables, row, order.variables)

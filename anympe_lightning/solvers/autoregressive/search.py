"""`auto` on an autoregressive model: ever wider beams, each polished, and then annealing.

A beam finds the right region where little evidence lies ahead. Annealing mends what the beam could
not foresee, and so wins where there is much.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.autoregressive.beam import Beam
from anympe_lightning.models.base import Model
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers.annealing import Annealing
from anympe_lightning.solvers.anytime import Search
from anympe_lightning.solvers.autoregressive.beam import polished_beam, prepare_beam
from anympe_lightning.solvers.options import Options
from anympe_lightning.solvers.polish import LEAST_GAIN, polish

FIRST_WIDTH, WIDENING, WIDEST = 4, 4, 2**14
POLISH_ROUNDS = 32
ROUNDS = 4  # without a time limit: beams of 16 to 1024
SLACK = 2.0  # nats; a beam's answer this far below the best may still be polished past it
SETTLED = 4.0  # nats; see `_is_settled`


def widening_searches(
    model: Model, queries: Array, starts: Array, options: Options
) -> tuple[Callable[[Array, Array, int], Search], Array]:
    """A maker of searches, and their starts: the given ones, or those of a first narrow beam."""
    assert model.autoregressive
    beam = prepare_beam(model, queries, options)
    if UNKNOWN in starts:
        first = polished_beam(model, queries, beam, FIRST_WIDTH, POLISH_ROUNDS)
        starts = np.where((starts == UNKNOWN).any(1)[:, None], first, starts)
    places = {query.tobytes(): place for place, query in enumerate(queries)}
    widest = min(WIDEST, model.autoregressive.widest(options.memory_budget))
    return partial(_Widening, model, beam, places, widest, options), starts


class _Widening(Annealing):
    default_steps = 2**62  # it ends by itself

    def __init__(
        self,
        model: Model,
        beam: Beam,
        places: dict[bytes, int],
        widest: int,
        options: Options,
        query: Array,
        start: Array,
        seed: int,
    ) -> None:
        super().__init__(model, query, start, seed)
        self.beam = partial(beam, np.array([places[query.tobytes()]]))
        self.widest, self.is_timed = widest, options.time_limit is not None
        self.is_copy = seed != options.seed  # it would repeat another core's beams

    def steps(self) -> Iterator[float]:
        self.offer_best_of(self.best[None])
        width, seconds = FIRST_WIDTH, 0.0
        for number in count() if self.is_timed else range(ROUNDS):
            if (width := width * WIDENING) <= self.widest and not self.is_copy:
                yield seconds * WIDENING
                began = clock.now()
                (row,), (score,), (lost,) = self.beam(width, np.array([self.score - SLACK]))
                seconds = clock.now() - began
                if score > -np.inf and not np.array_equal(row, self.best):
                    self._polish(row)
                if self._is_settled(lost):
                    return
            before = self.score
            yield from self.anneal(min(4 * 2**number, self.LONGEST))
            if self.score > before + LEAST_GAIN:
                self._polish(self.best)

    def _polish(self, row: Array) -> None:
        rows, scores = polish(
            self.scorer, self.variables, self.query[None], row[None], POLISH_ROUNDS
        )
        self.offer(rows[0], scores[0])

    def _is_settled(self, lost: float) -> bool:
        """A prefix's score only falls, so nothing that was dropped could have won."""
        return lost <= self.score

"""`auto` on an autoregressive model: ever wider beams, with ever longer annealing between them.

A beam finds the right region where little evidence lies ahead. Annealing mends what the beam could
not foresee, and so wins where there is much.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.runtime import clock
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_each
from anympe_lightning.solvers.annealing import Annealing
from anympe_lightning.solvers.anytime import run_searches
from anympe_lightning.solvers.autoregressive.beam import Beams
from anympe_lightning.solvers.options import Options
from anympe_lightning.solvers.polish import LEAST_GAIN

# Narrow beams are quick only with many queries side by side, so all queries take these together.
FIRST_WIDTHS = (4, 16, 64)
WIDENING, WIDEST = 4, 2**14
WIDEST_LED = 256  # without a time limit, since a student makes a beam worth a far wider one
# Each later round anneals, and then tries a wider beam. The last without a time limit only anneals.
ROUNDS, CHAINS = 3, 8
# The first annealing has a step for so many unknown cells: beams cover short rows well by themselves.
CELLS_A_STEP, FIRST_LENGTH = 6, 12


def widening_search(
    model: Model, queries: Array, starts: Array, options: Options, spent: float
) -> Array:
    """Complete rows, none worse than its start. `spent` is the seconds a query used so far."""
    began = clock.now() - spent * len(queries)
    deadline = began + (options.time_limit or np.inf) * len(queries)
    beams, rows = Beams(model, queries, options), starts.clip(0)
    scores, settled = np.full(len(rows), -np.inf), np.zeros(len(rows), bool)
    seconds = np.zeros(len(rows))  # of each query's latest beam
    if (given := (starts != UNKNOWN).all(1)).any():
        scores[given] = model.scorer.scores(rows[given])

    def improve(width: int, places: Array) -> None:
        if width == FIRST_WIDTHS[0] or clock.now() < deadline:
            started = clock.now()
            found = beams.improve(places, min(width, beams.widest), rows[places], scores[places])
            rows[places], scores[places], settled[places] = found
            seconds[places] = (clock.now() - started) / len(places)

    for width in FIRST_WIDTHS:
        run_each(partial(improve, width), beams.groups(np.flatnonzero(~settled), width))
    if not settled.all() and clock.now() < deadline:
        known = {query.tobytes(): (place, seconds[place]) for place, query in enumerate(queries)}
        make, hard = partial(_Widening, model, beams, known, options), ~settled
        spent = clock.now() - began
        rows[hard] = run_searches(make, queries[hard], rows[hard], options, spent / len(rows))[0]
    return rows


class _Widening(Annealing):
    default_steps = 2**62  # it ends by itself

    def __init__(
        self,
        model: Model,
        beams: Beams,
        known: dict[bytes, tuple[int, float]],
        options: Options,
        query: Array,
        start: Array,
        seed: int,
    ) -> None:
        super().__init__(model, query, start, seed)
        place, self.beam_seconds = known[query.tobytes()]
        self.beams, self.place = beams, np.array([place])
        self.is_timed = options.time_limit is not None
        is_copy = seed != options.seed  # whose beams would repeat another core's
        widest = WIDEST_LED if beams.is_led and not self.is_timed else WIDEST
        self.widest = 0 if is_copy else min(widest, beams.widest)

    def steps(self) -> Iterator[float]:
        self.offer_best_of(self.best[None])
        yield 0.0
        width, first = FIRST_WIDTHS[-1], min(len(self.free) // CELLS_A_STEP + 2, FIRST_LENGTH)
        for number in count():
            before, length = self.score, min(first * 2**number, self.LONGEST)
            # A chain that starts at random needs many steps to be of use.
            yield from self.anneal(length, CHAINS, fresh=CHAINS // 2 * (number >= 2))
            if self.score > before + LEAST_GAIN:
                (row,), (score,) = self.beams.polish(self.place, self.best[None])
                self.offer(row, score)
            if number + 1 == ROUNDS and not self.is_timed:
                return
            if (width := width * WIDENING) <= self.widest:
                yield self.beam_seconds * WIDENING
                began, present = clock.now(), (self.best[None], np.array([self.score]))
                (row,), (score,), (settled,) = self.beams.improve(self.place, width, *present)
                self.offer(row, score)
                if settled:
                    return
                self.beam_seconds = clock.now() - began
                yield 0.0

"""The moves of local search on finite tables."""

import numpy as np

from anympe_lightning.models.factor.chain import move, start_chain
from anympe_lightning.models.factor.kernels import Tables, table_index
from anympe_lightning.models.factor.ordering import spread
from anympe_lightning.runtime.compiled import Array, below, kernel, uniform
from anympe_lightning.solvers.factor.components import CLOSED


@kernel
def pick_block(t: Tables, free: Array, thickness: int, most: int, stream: Array) -> Array:
    """Rings around a random variable, parted by fixed layers: what strips are to a grid."""
    distance, queue = np.empty(len(t.sizes), np.int64), np.empty(len(free), np.int64)
    for variable in range(len(distance)):
        distance[variable] = CLOSED
    for variable in free:
        distance[variable] = -1
    count, first = 0, below(stream, len(free))
    for index in range(len(free)):
        centre = free[(first + index) % len(free)]
        if distance[centre] == -1 and count < most:
            distance[centre], queue[count] = 1 + below(stream, thickness // 2 + 1), centre
            count = spread(t, distance, queue, count, count + 1)
    kept = 0
    for index in range(min(count, most)):
        queue[kept] = queue[index]
        kept += distance[queue[index]] % (thickness + 1) != 0
    return queue[:kept]


@kernel
def merge(t: Tables, row: Array, other: Array) -> None:
    """Take each connected region in which `other` differs from `row` and does better."""
    distance, queue = np.empty(len(row), np.int64), np.empty(len(row), np.int64)
    counted = np.zeros(len(t.table_start), np.bool_)
    for variable in range(len(row)):
        distance[variable] = -1 if row[variable] != other[variable] else CLOSED
    for centre in range(len(row)):
        if distance[centre] != -1:
            continue
        distance[centre], queue[0], gain = 0, centre, 0.0
        region = queue[: spread(t, distance, queue, 0, 1)]
        for variable in region:
            for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
                factor = t.touch_factor[touch]
                if not counted[factor]:
                    counted[factor] = True
                    gain += t.values[table_index(t, factor, other)]
                    gain -= t.values[table_index(t, factor, row)]
        if gain > 0:
            for variable in region:
                row[variable] = other[variable]


@kernel
def climb(
    t: Tables, row: Array, best: Array, free: Array, steps: int, noise: float, stream: Array
) -> None:
    """Stochastic hill climbing from `row`; `best` gets the highest row on the way."""
    chain, height, top = start_chain(t, row), 0.0, -1.0
    for _ in range(steps + 1):
        if height > top + 1e-9:
            top = height
            for variable in free:
                best[variable] = row[variable]
        chosen, state, gain = -1, 0, 1e-9
        if uniform(stream) >= noise:
            for variable in free:
                first = t.offsets[variable]
                for k in range(t.sizes[variable]):
                    change = chain.field[first + k] - chain.field[first + row[variable]]
                    if change > gain:
                        chosen, state, gain = variable, k, change
        if chosen < 0:
            chosen = free[below(stream, len(free))]
            state = (row[chosen] + 1 + below(stream, t.sizes[chosen] - 1)) % t.sizes[chosen]
        first = t.offsets[chosen]
        height += chain.field[first + state] - chain.field[first + row[chosen]]
        move(t, chain, chosen, state)

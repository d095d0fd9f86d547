"""Move score between a network's tables until they agree on which states are good.

No row's score changes, while the sum of the tables' maxima falls towards the optimum of the linear
relaxation, and zeros spread. Maxima are softened, because hard ones get stuck short of that optimum.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import Array, inner, kernel

NEGLIGIBLE = -20.0  # in temperatures
ROUNDING_A_SWEEP = 4e-16  # of the tables' magnitudes


class Dual:
    """A network under a query's evidence, as its `tables` stand after the sweeps so far."""

    def __init__(self, t: Tables, query: Array) -> None:
        self.tables, self.query = t._replace(values=t.values.copy()), query
        self.free, self._beliefs = np.flatnonzero(query == UNKNOWN), np.zeros(t.offsets[-1])
        _rule_out(t, self.tables.values, query)
        finite = np.where(self.tables.values > -np.inf, np.abs(t.values), 0)
        self._magnitude = np.maximum.reduceat(finite, t.table_start[:-1]).sum()
        self.sweeps = 0

    def balance(self, temperatures: Array) -> None:
        """A sweep over the free variables for each temperature."""
        _balance(self.tables, self.free, temperatures, self.sweeps, self._beliefs)
        self.sweeps += len(temperatures)

    @property
    def drift(self) -> float:
        """How far rounding may have moved any row's score."""
        return ROUNDING_A_SWEEP * (self.sweeps + 1) * self._magnitude

    @property
    def bound(self) -> float:
        return float(peaks(self.tables).sum() + self.drift)

    def agreed(self) -> "Agreed":
        t, query = self.tables, self.query
        beliefs, firsts = self._beliefs.clip(-1e300), t.offsets[:-1]
        ranked = np.lexsort([-beliefs, np.arange(len(query)).repeat(t.sizes)])
        best, second = ranked[firsts], ranked[firsts + (t.sizes > 1)]
        row = np.where(query == UNKNOWN, best - firsts, query).astype(np.int16)
        return Agreed(row, beliefs[best] - beliefs[second])


class Agreed(NamedTuple):
    row: Array  # complete
    margins: Array  # [variables], by how much each of its states beats the next best


def peaks(t: Tables) -> Array:
    return np.maximum.reduceat(t.values, t.table_start[:-1])


def sweep_cost(t: Tables, free: Array) -> float:
    """The entries that one sweep visits."""
    entries = np.diff(t.table_start).repeat(np.diff(t.scope_start))
    return float(np.bincount(t.scope_variable, entries, len(t.sizes))[free].sum())


@kernel
def _rule_out(t: Tables, values: Array, query: Array) -> None:
    for variable in range(len(query)):
        for touch in range(t.touch_start[variable], t.touch_start[variable + 1]):
            first, last = (
                t.table_start[t.touch_factor[touch]],
                t.table_start[t.touch_factor[touch] + 1],
            )
            for cell in range(first, last if query[variable] > UNKNOWN else first):
                if (cell - first) // t.touch_stride[touch] % t.sizes[variable] != query[variable]:
                    values[cell] = -np.inf


@kernel
def _balance(t: Tables, free: Array, temperatures: Array, done: int, beliefs: Array) -> None:
    """`beliefs` [total states] gets each state's best score in the variable's tables together."""
    most = 1
    for variable in free:
        most = max(
            most, (t.touch_start[variable + 1] - t.touch_start[variable]) * t.sizes[variable]
        )
    peaks = np.empty(most)
    for sweep in range(len(temperatures)):
        for index in range(len(free)):
            variable = free[index if (done + sweep) % 2 else len(free) - 1 - index]
            _balance_at(t, variable, temperatures[sweep], peaks, beliefs)


@inner
def _balance_at(t: Tables, variable: int, temperature: float, peaks: Array, beliefs: Array) -> None:
    """Give each of the variable's tables the same peak under each state."""
    size, first = t.sizes[variable], t.touch_start[variable]
    count = t.touch_start[variable + 1] - first
    for state in range(size):
        total = 0.0
        for own in range(count):
            peaks[own] = _peak(t, first + own, size, state, temperature)
            total += peaks[own]
        beliefs[t.offsets[variable] + state] = total
        for own in range(count):
            shift = total if total == -np.inf else total / count - peaks[own]
            factor, stride = t.touch_factor[first + own], t.touch_stride[first + own]
            for run in range(
                t.table_start[factor] + state * stride, t.table_start[factor + 1], stride * size
            ):
                for cell in range(run, run + stride):
                    t.values[cell] += shift


@inner
def _peak(t: Tables, touch: int, size: int, state: int, temperature: float) -> float:
    factor, stride = t.touch_factor[touch], t.touch_stride[touch]
    first, last, top = t.table_start[factor] + state * stride, t.table_start[factor + 1], -np.inf
    for run in range(first, last, stride * size):
        for cell in range(run, run + stride):
            top = max(top, t.values[cell])
    if top == -np.inf:
        return top
    total = 0.0
    for run in range(first, last, stride * size):
        for cell in range(run, run + stride):
            below = (t.values[cell] - top) / temperature
            total += 1.0 if below == 0 else np.exp(below) if below > NEGLIGIBLE else 0.0
    return top + temperature * np.log(total) if total > 1 else top

"""Close a small gap between an answer and the dual's bound with HiGHS's branch and cut.

A cell's regret is its distance below its table's best, so a row scores the bound less its cells'
regrets. A cell whose regret alone passes the gap is in no better row, and that leaves few.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.factor.kernels import Tables, row_score, table_index
from anympe_lightning.models.factor.tables import places_within
from anympe_lightning.runtime.compiled import Array, inner, kernel
from anympe_lightning.solvers.factor.dual import peaks

GAP_COST = 1e4  # what the whole gap costs in the program, so that its tolerances are negligible
POLL_SECONDS = 0.02
MOST_PASSES = 8


class Residue:
    """What is left of balanced tables, once all that cannot match the row `best` is ruled out.

    Attributes:
        query: the variables that have one state left are known in it.
        cells: those left in the tables that have several.
    """

    def __init__(self, balanced: Tables, best: Array, drift: float) -> None:
        tops, counts = peaks(balanced), np.diff(balanced.table_start)
        self.regrets = t = balanced._replace(values=tops.repeat(counts) - balanced.values)
        self.gap = row_score(t, best) + 2 * drift
        self.best, self.alive = best, np.ones(t.offsets[-1], bool)
        for _ in range(MOST_PASSES):
            if not _prune(t, self.gap * (1 + 1e-9), self.alive):
                break
        is_open = np.add.reduceat(self.alive, t.offsets[:-1]) > 1
        self.query = np.where(is_open, UNKNOWN, best).astype(np.int16)
        tables = np.arange(len(counts))
        is_live = np.isin(tables, t.touch_factor[is_open.repeat(np.diff(t.touch_start))])
        self.cells = np.flatnonzero(is_live.repeat(counts) & (t.values < np.inf))

    def solve(self, nodes: int, seed: int, must_stop: Callable[[], bool]) -> tuple[Array, float]:
        """A row at least as good as `best`, and by how much at most another may beat it."""
        if self.gap <= 0 or not len(self.cells):
            return self.best.copy(), 0.0
        # HiGHS keeps a scheduler for each thread, and Python's signals must not reach its callbacks.
        with ThreadPoolExecutor(1) as thread:
            stopping: list[bool] = []
            running = thread.submit(self._branch_and_cut, nodes, seed, stopping)
            try:
                while wait([running], POLL_SECONDS).not_done and not must_stop():
                    pass
            finally:
                stopping.append(True)
        return running.result()

    def _branch_and_cut(self, nodes: int, seed: int, stopping: list[bool]) -> tuple[Array, float]:
        import highspy

        t, highs = self.regrets, highspy.Highs()
        settings = {
            "output_flag": False,
            "threads": 1,
            "random_seed": seed,
            "mip_max_nodes": nodes,
            "mip_rel_gap": 0.0,
            "mip_abs_gap": 0.0,
            "mip_heuristic_run_feasibility_jump": False,  # there is a start already
        }
        for name, value in settings.items():
            highs.setOptionValue(name, value)
        program, start = self._program()
        highs.passModel(*program)
        highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        for event in (highs.cbMipInterrupt, highs.cbSimplexInterrupt, highs.cbIpmInterrupt):
            event.subscribe(lambda called: called.interrupt(bool(stopping)))
        highs.run()
        info, row = highs.getInfo(), self.best.copy()
        if info.primal_solution_status != highspy.SolutionStatus.kSolutionStatusFeasible:
            return row, np.inf
        states = np.flatnonzero(np.array(highs.getSolution().col_value[: len(self.alive)]) > 0.5)
        row[:] = states - t.offsets[:-1]
        cost = row_score(t, row) * GAP_COST / self.gap
        is_proved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        if is_proved and abs(cost - info.objective_function_value) <= 1e-5:
            return row, 0.0
        return row, (cost - info.mip_dual_bound + 1e-2) * self.gap / GAP_COST

    def _program(self) -> tuple[tuple[Any, ...], Array]:
        """The arguments of `passModel`, and `best` as a solution.

        There is a 0/1 column for each state, and then a column for each cell. A variable takes one
        state, and in each of its tables the cells with that state add up to the state's column.
        """
        from scipy.sparse import csc_array

        t, states, variables = self.regrets, len(self.alive), len(self.query)
        table = np.searchsorted(t.table_start, self.cells, "right") - 1
        arities, place = np.diff(t.scope_start)[table], self.cells - t.table_start[table]
        cell = np.arange(len(table)).repeat(arities)
        slot = t.scope_start[table][cell] + places_within(arities)
        state = place[cell] // t.scope_stride[slot] % t.sizes[t.scope_variable[slot]]
        slots, slot_place = np.unique(slot, return_inverse=True)
        sizes = t.sizes[t.scope_variable[slots]]
        first_sum = variables + np.cumsum(sizes) - sizes
        summed = t.offsets[t.scope_variable[slots]].repeat(sizes) + places_within(sizes)
        rows = np.r_[
            np.arange(variables).repeat(t.sizes),
            variables + np.arange(len(summed)),
            first_sum[slot_place] + state,
        ]
        signs = np.r_[np.ones(states), -np.ones(len(summed)), np.ones(len(cell))]
        matrix = csc_array((signs, (rows, np.r_[np.arange(states), summed, states + cell])))

        taken = np.empty(len(t.table_start) - 1, np.int64)
        _find_cells(t, self.best, taken)
        is_taken, scale = np.isin(self.cells, taken), GAP_COST / self.gap
        start = np.r_[np.zeros(states), is_taken]
        start[t.offsets[:-1] + self.best] = 1
        totals, columns = np.r_[np.ones(variables), np.zeros(len(summed))], np.arange(len(start))
        by_columns = minimise = 1
        return (
            len(start), len(totals), matrix.nnz, by_columns, minimise,
            scale * t.values[np.setdiff1d(taken, self.cells)].sum(),
            scale * np.r_[np.zeros(states), t.values[self.cells]],
            np.zeros(len(start)), np.r_[self.alive, np.ones(len(table))], totals, totals,
            matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data,
            (columns < states).astype(np.int32),
        ), start  # fmt: skip


@kernel
def _find_cells(t: Tables, row: Array, cells: Array) -> None:
    for factor in range(len(cells)):
        cells[factor] = table_index(t, factor, row)


@kernel
def _prune(t: Tables, gap: float, alive: Array) -> bool:
    """Make regrets infinite where one variable's tables together pass the gap; says if any was.

    `alive` [total states] is cleared for the states that have no cell left.
    """
    least, pruned = np.empty(len(t.table_start)), False
    for variable in range(len(t.sizes)):
        first, last = t.touch_start[variable], t.touch_start[variable + 1]
        for state in range(t.sizes[variable]):
            total = 0.0
            for touch in range(first, last):
                least[touch - first] = _least(t, touch, t.sizes[variable], state)
                total += least[touch - first]
            alive[t.offsets[variable] + state] = total <= gap
            for touch in range(first, last):
                allowed = gap - total + least[touch - first] if total <= gap else -1.0
                pruned |= _cut(t, touch, t.sizes[variable], state, allowed)
    return pruned


@inner
def _least(t: Tables, touch: int, size: int, state: int) -> float:
    factor, stride, least = t.touch_factor[touch], t.touch_stride[touch], np.inf
    first, last = t.table_start[factor] + state * stride, t.table_start[factor + 1]
    for run in range(first, last, stride * size):
        for cell in range(run, run + stride):
            least = min(least, t.values[cell])
    return least


@inner
def _cut(t: Tables, touch: int, size: int, state: int, allowed: float) -> bool:
    factor, stride, pruned = t.touch_factor[touch], t.touch_stride[touch], False
    first, last = t.table_start[factor] + state * stride, t.table_start[factor + 1]
    for run in range(first, last, stride * size):
        for cell in range(run, run + stride):
            if allowed < t.values[cell] < np.inf:
                t.values[cell], pruned = np.inf, True
    return pruned

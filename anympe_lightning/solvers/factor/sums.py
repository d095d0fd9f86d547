"""Exact posteriors in a network: sum the variables out, and then walk the buckets back."""

import numpy as np

from anympe_lightning.core.queries import SUMMED
from anympe_lightning.models.factor.buckets import (
    FIRST_SLOT,
    LAST_SLOT,
    NEXT,
    NONE,
    OFFSET,
    SIZE,
    SOURCE,
    Plan,
    cell_of,
    make_plan,
)
from anympe_lightning.models.factor.elimination import plan_value, run_unsplit_plan
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import Array, inner, kernel
from anympe_lightning.runtime.parallel import run_slices
from anympe_lightning.solvers.factor.components import whole_orders
from anympe_lightning.solvers.options import Options


def network_posteriors(t: Tables, evidence: Array, options: Options) -> tuple[Array, Array]:
    """The log of each query's sum, or NaN if it does not fit; and [rows, total states] posteriors."""
    rows, entries = np.where(evidence < 0, SUMMED, evidence), options.memory_budget / 16
    totals, shares = np.full(len(rows), np.nan), np.zeros((len(rows), t.offsets[-1]))

    def work(part: slice) -> None:
        for at, orders, lengths in whole_orders(t, rows[part], entries, options.seed):
            _sum_each(
                t, rows[part][at], orders, lengths, entries, totals[part][at], shares[part][at]
            )

    run_slices(work, len(rows), per_thread=8)
    return totals, shares


@kernel
def _sum_each(
    t: Tables, rows: Array, orders: Array, lengths: Array, most: float, totals: Array, shares: Array
) -> None:
    for index in range(len(rows)):
        if lengths[index] == NONE:
            continue
        row = rows[index]
        plan = make_plan(t, row, orders[index][: lengths[index]], np.inf)
        if plan.entries <= most:
            messages = run_unsplit_plan(t, plan, row)
            totals[index] = plan_value(t, plan, messages, row)
            _walk_back(t, plan, messages, np.zeros(plan.entries), row, shares[index])


@inner
def _walk_back(
    t: Tables, plan: Plan, messages: Array, mass: Array, row: Array, shares: Array
) -> None:
    """`mass` comes to hold the posterior of each entry of the messages. `row` is overwritten."""
    for variable in range(len(row)):
        if row[variable] >= 0:
            shares[t.offsets[variable] + row[variable]] = 1.0
    for bucket in range(len(plan.order)):
        variable = plan.order[bucket]
        for state in range(t.sizes[variable] if plan.head[bucket] == NONE else 0):
            shares[t.offsets[variable] + state] = 1 / t.sizes[variable]
    for message in range(len(plan.functions) - 1, plan.table_count - 1, -1):
        first, last = plan.functions[message, FIRST_SLOT], plan.functions[message, LAST_SLOT]
        start, bucket = plan.functions[message, OFFSET], plan.functions[message, SOURCE]
        if first == last:
            mass[start] = 1.0
        for slot in range(first, last):
            row[plan.order[plan.slot_place[slot]]] = 0
        for entry in range(start, start + plan.functions[message, SIZE]):
            if mass[entry] > 0:
                _share_out(t, plan, messages, mass, row, shares, bucket, entry)
            for slot in range(last - 1, first - 1, -1):  # to the next entry, as an odometer turns
                variable = plan.order[plan.slot_place[slot]]
                row[variable] += 1
                if row[variable] < t.sizes[variable]:
                    break
                row[variable] = 0


@inner
def _share_out(
    t: Tables, plan: Plan, messages: Array, mass: Array, row: Array, shares: Array,
    bucket: int, entry: int,
) -> None:  # fmt: skip
    """Split an entry's mass between the states that it summed, and pass it to the messages used."""
    variable = plan.order[bucket]
    for state in range(t.sizes[variable]):
        row[variable], total, member = state, -messages[entry], plan.head[bucket]
        while member != NONE:
            values = t.values if member < plan.table_count else messages
            total += values[cell_of(plan, member, row)]
            member = plan.functions[member, NEXT]
        share, member = mass[entry] * np.exp(total), plan.head[bucket]
        shares[t.offsets[variable] + state] += share
        while member >= plan.table_count:  # messages come first on a bucket's list
            mass[cell_of(plan, member, row)] += share
            member = plan.functions[member, NEXT]

"""Take sums out of a marginal MAP query for good, where that leaves tables of a modest size."""

import numpy as np

from anympe_lightning.core.queries import SUMMED, UNKNOWN
from anympe_lightning.models.factor.buckets import (
    CONSUMER,
    FIRST_SLOT,
    LAST_SLOT,
    NONE,
    OFFSET,
    SIZE,
    SOURCE,
    make_plan,
)
from anympe_lightning.models.factor.elimination import run_plan
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.models.factor.ordering import find_order
from anympe_lightning.runtime.compiled import Array


def presummed(
    network: FactorNetwork, query: Array, entries: float, stream: Array
) -> tuple[FactorNetwork, Array] | None:
    """A network and a query without sums, in which every answer has the same score as before.

    None if that takes messages of more than so many entries together.
    """
    t, is_summed = network.tables, query == SUMMED
    order = find_order(t, np.flatnonzero(query < 0), ~is_summed, np.log2(entries), stream)
    sums = order.variables[is_summed[order.variables]]
    if len(sums) < is_summed.sum():
        return None
    plan = make_plan(t, query, np.r_[sums, np.flatnonzero(query == UNKNOWN)], entries)
    sources = plan.functions[plan.table_count :, SOURCE]
    count = int((sources < len(sums)).sum())
    functions = plan.functions[: plan.table_count + count]
    needed = int(functions[plan.table_count :, SIZE].sum())
    if needed > entries or len(set(sources[:count])) < count:  # a bucket was split
        return None
    head = np.where(np.arange(len(plan.head)) < len(sums), plan.head, NONE)
    messages = run_plan(t, plan._replace(functions=functions, head=head, entries=needed), query)

    touches_sum = np.zeros(len(network.scopes), bool)
    touches_sum[t.touch_factor[is_summed.repeat(np.diff(t.touch_start))]] = True
    scopes = [network.scopes[factor] for factor in np.flatnonzero(~touches_sum)]
    values = [t.values[~touches_sum.repeat(np.diff(t.table_start))]]
    for message in functions[plan.table_count :]:
        if not 0 <= message[CONSUMER] < len(functions):
            places = plan.slot_place[message[FIRST_SLOT] : message[LAST_SLOT]]
            scopes.append(plan.order[places].tolist())
            values.append(messages[message[OFFSET] : message[OFFSET] + message[SIZE]])
    in_no_table = sums[head[: len(sums)] == NONE]
    values.append(np.log(t.sizes[in_no_table]).sum(keepdims=True))
    reduced = FactorNetwork(network.variables, [*scopes, []], np.concatenate(values))
    return reduced, np.where(is_summed, 0, query).astype(np.int16)

"""The structure of a (mini-)bucket elimination, worked out before any table is allocated."""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import Array, inner, kernel, with_room

# Columns of Plan.functions
OFFSET, FIRST_SLOT, LAST_SLOT, NEXT, CONSUMER, SOURCE, SIZE, COLUMNS = range(8)
NONE = -1


class Plan(NamedTuple):
    """Functions are the model's tables under the evidence, and then the messages.

    A function's slots list its variables, as places in `order`, first eliminated first. It waits
    in the bucket of its first variable, on a list that starts at `head` and follows NEXT, until
    the message CONSUMER takes it in. A message comes from the bucket SOURCE.
    """

    order: Array  # [buckets], their variables
    head: Array  # [buckets]
    functions: Array  # [functions, COLUMNS]
    slot_place: Array  # [slots]
    slot_stride: Array  # [slots], the step through the function's values that one state makes
    table_count: int
    entries: int  # in all the messages


@inner
def _insert_sorted(places: Array, first: int, last: int, place: int) -> int:
    at = last
    while at > first and places[at - 1] > place:
        places[at] = places[at - 1]
        at -= 1
    places[at] = place
    return at


@inner
def _file(functions: Array, head: Array, places: Array, function: int) -> None:
    at = function * COLUMNS
    functions[at + CONSUMER] = functions[at + NEXT] = NONE
    if functions[at + LAST_SLOT] > functions[at + FIRST_SLOT]:
        bucket = places[functions[at + FIRST_SLOT]]
        functions[at + NEXT], head[bucket] = head[bucket], function


@inner
def _condition(
    t: Tables,
    row: Array,
    place_of: Array,
    functions: Array,
    head: Array,
    places: Array,
    strides: Array,
) -> tuple[int, int]:
    count, slots = 0, 0
    for factor in range(len(t.table_start) - 1):
        offset, first = t.table_start[factor], slots
        for slot in range(t.scope_start[factor], t.scope_start[factor + 1]):
            variable = t.scope_variable[slot]
            if place_of[variable] == NONE:
                offset += t.scope_stride[slot] * row[variable]
            else:
                at = _insert_sorted(places, first, slots, place_of[variable])
                for later in range(slots, at, -1):
                    strides[later] = strides[later - 1]
                strides[at] = t.scope_stride[slot]
                slots += 1
        if slots > first:
            at = count * COLUMNS
            functions[at + OFFSET], functions[at + SOURCE] = offset, NONE
            functions[at + FIRST_SLOT], functions[at + LAST_SLOT] = first, slots
            _file(functions, head, places, count)
            count += 1
    return count, slots


@inner
def _gather(
    functions: Array, places: Array, sizes: Array, seen: Array,
    member: int, message: int, slots: int, limit: float,
) -> int:  # fmt: skip
    """Give the message every waiting function that fits, newest first; returns its last slot."""
    first, size = slots, 1.0
    while member != NONE:
        at = member * COLUMNS
        if functions[at + CONSUMER] == NONE:
            grown = size
            for slot in range(functions[at + FIRST_SLOT] + 1, functions[at + LAST_SLOT]):
                if seen[places[slot]] != message:
                    grown *= sizes[places[slot]]
            if grown <= max(limit, size) or slots == first:
                functions[at + CONSUMER], size = message, grown
                for slot in range(functions[at + FIRST_SLOT] + 1, functions[at + LAST_SLOT]):
                    if seen[places[slot]] != message:
                        seen[places[slot]] = message
                        _insert_sorted(places, first, slots, places[slot])
                        slots += 1
        member = functions[at + NEXT]
    return slots


@inner
def _add_messages(
    functions: Array, head: Array, places: Array, strides: Array, sizes: Array, seen: Array,
    limit: float, start: int, count: int, slots: int, entries: int,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Empty the buckets from `start` on, or stop at the one for which the arrays must grow."""
    for bucket in range(start, len(head)):
        member = head[bucket]
        while member != NONE:
            if functions[member * COLUMNS + CONSUMER] == NONE:
                if slots + len(head) > len(places) or (count + 1) * COLUMNS > len(functions):
                    return bucket, count, slots, entries
                at, first, size = count * COLUMNS, slots, 1
                slots = _gather(functions, places, sizes, seen, member, count, slots, limit)
                for slot in range(slots - 1, first - 1, -1):
                    strides[slot] = size
                    size *= sizes[places[slot]]
                functions[at + OFFSET], functions[at + SOURCE] = entries, bucket
                functions[at + FIRST_SLOT], functions[at + LAST_SLOT] = first, slots
                functions[at + SIZE] = size
                _file(functions, head, places, count)
                count, entries = count + 1, entries + size
            member = functions[member * COLUMNS + NEXT]
    return len(head), count, slots, entries


@kernel
def make_plan(t: Tables, row: Array, order: Array, limit: float) -> Plan:
    """Eliminate `order`, the other variables being as in `row`.

    A bucket whose message would pass `limit` entries is split, which makes the result a bound.
    """
    place_of, sizes = np.empty(len(t.sizes), np.int64), np.empty(len(order), np.int64)
    head, seen = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    for variable in range(len(place_of)):
        place_of[variable] = NONE
    for place in range(len(order)):
        place_of[order[place]], sizes[place] = place, t.sizes[order[place]]
        head[place] = seen[place] = NONE
    functions = np.empty((len(t.table_start) + len(order)) * COLUMNS, np.int64)
    places = np.empty(len(t.scope_variable) + 8 * len(order), np.int64)
    strides = np.empty(len(places), np.int64)
    count, slots = _condition(t, row, place_of, functions, head, places, strides)
    table_count, bucket, entries = count, 0, 0
    while True:
        bucket, count, slots, entries = _add_messages(
            functions, head, places, strides, sizes, seen, limit, bucket, count, slots, entries
        )
        if bucket == len(order):
            break
        functions = with_room(functions, (count + 1) * COLUMNS)
        places = with_room(places, slots + len(order))
        strides = with_room(strides, slots + len(order))
    table = functions[: count * COLUMNS].reshape(count, COLUMNS)
    return Plan(order, head, table, places, strides, table_count, entries)


@inner
def cell_of(plan: Plan, function: int, row: Array) -> int:
    """Where a function's value at `row` lies."""
    cell = plan.functions[function, OFFSET]
    for slot in range(plan.functions[function, FIRST_SLOT], plan.functions[function, LAST_SLOT]):
        cell += plan.slot_stride[slot] * row[plan.order[plan.slot_place[slot]]]
    return cell

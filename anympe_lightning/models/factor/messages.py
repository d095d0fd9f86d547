"""Compute one message of a bucket plan.

A message's members are the functions that it takes in. Its entries are computed in runs: within a
run only its last variables change, so each member's cells follow one pattern, worked out once. A
member that has none of the earlier variables is steady: it adds the same to every run. The
others are moving.

Loops over a run count in uint64, which spares Numba's check for a negative index.
"""

from typing import NamedTuple

import numpy as np

from anympe_lightning.models.factor.buckets import (
    CONSUMER,
    FIRST_SLOT,
    LAST_SLOT,
    NEXT,
    NONE,
    OFFSET,
    SIZE,
    SOURCE,
    Plan,
)
from anympe_lightning.models.factor.kernels import Tables
from anympe_lightning.runtime.compiled import Array, inlined, inner

LONGEST_RUN = 256  # entries


class Scratch(NamedTuple):
    """Below, `states` are those of the bucket's variable, and `members` the most in any bucket."""

    moving: Array  # [members], the moving ones
    patterns: Array  # [members, LONGEST_RUN], each moving member's cells, from its first in a run
    steady: Array  # [states * LONGEST_RUN], the steady members' sum, a run for each state
    total: Array  # [LONGEST_RUN], all members' sum for one run and state
    digits: Array  # [buckets], the states of the variables that stay fixed in the current run
    shifts: Array  # [members, states], added to each part of a split bucket


class _Runs(NamedTuple):
    """How one message is cut into runs."""

    bucket: int
    states: int  # of the bucket's variable
    first_slot: int
    split_slot: int  # the message's slots from here on change within a run
    length: int  # entries in a run
    moving_count: int


@inlined
def new_scratch(t: Tables, plan: Plan) -> Scratch:
    states, members = _largest_bucket(t, plan)
    return Scratch(
        moving=np.empty(members, np.int64),
        patterns=np.empty((members, LONGEST_RUN), np.uint32),
        steady=np.empty(states * LONGEST_RUN),
        total=np.empty(LONGEST_RUN),
        digits=np.empty(len(plan.order), np.int64),
        shifts=np.empty((members, states)),
    )


@inner
def _largest_bucket(t: Tables, plan: Plan) -> tuple[int, int]:
    """The most states, and the most members, of any bucket."""
    states, members = 1, 1
    for bucket in range(len(plan.order)):
        member, count = plan.head[bucket], 0
        while member != NONE:
            member, count = plan.functions[member, NEXT], count + 1
        states, members = max(states, t.sizes[plan.order[bucket]]), max(members, count)
    return states, members


@inner
def send(
    t: Tables, plan: Plan, messages: Array, scratch: Scratch, message: int, part: int, sums: bool
) -> None:
    """Add up the members and `shifts[part]`, and sum or maximise the bucket's variable out.

    A split bucket sends one message for each of its parts. A `part` of NONE has no shift.
    """
    runs, total = _start_runs(t, plan, messages, scratch, message, part), scratch.total
    for start in range(0, plan.functions[message, SIZE], runs.length):
        out = np.uint64(plan.functions[message, OFFSET] + start)
        for state in range(runs.states):
            _add_up(t, plan, messages, scratch, runs, state)
            if state == 0:
                for entry in range(np.uint64(runs.length)):
                    messages[out + entry] = total[entry]
            elif sums:
                for entry in range(np.uint64(runs.length)):
                    messages[out + entry] = np.logaddexp(messages[out + entry], total[entry])
            else:
                for entry in range(np.uint64(runs.length)):
                    kept = messages[out + entry]
                    messages[out + entry] = total[entry] if total[entry] > kept else kept
        _next_run(t, plan, scratch, runs)


@inner
def find_peaks(
    t: Tables, plan: Plan, messages: Array, scratch: Scratch, message: int, peaks: Array
) -> None:
    """Fill `peaks` [states] with the most that the members add up to under each state."""
    runs = _start_runs(t, plan, messages, scratch, message, NONE)
    for state in range(runs.states):
        peaks[state] = -np.inf
    for _ in range(0, plan.functions[message, SIZE], runs.length):
        for state in range(runs.states):
            _add_up(t, plan, messages, scratch, runs, state)
            peak = peaks[state]
            for entry in range(np.uint64(runs.length)):
                peak = max(peak, scratch.total[entry])
            peaks[state] = peak
        _next_run(t, plan, scratch, runs)


@inner
def _start_runs(
    t: Tables, plan: Plan, messages: Array, scratch: Scratch, message: int, part: int
) -> _Runs:
    """Add up the shift and the steady members, list the moving ones, and go to the first run."""
    bucket = plan.functions[message, SOURCE]
    first, last = plan.functions[message, FIRST_SLOT], plan.functions[message, LAST_SLOT]
    states = t.sizes[plan.order[bucket]]
    split, length = _longest_run(t, plan, first, last)
    for state in range(states):
        at, shift = np.uint64(state * length), 0.0 if part == NONE else scratch.shifts[part, state]
        for entry in range(np.uint64(length)):
            scratch.steady[at + entry] = shift
    member, moving_count = plan.head[bucket], 0
    while member != NONE:
        if plan.functions[member, CONSUMER] == message:
            pattern = scratch.patterns[moving_count]
            if _fill_pattern(t, plan, member, split, last, pattern):
                scratch.moving[moving_count] = member
                moving_count += 1
            else:
                values = t.values if member < plan.table_count else messages
                stride = plan.slot_stride[plan.functions[member, FIRST_SLOT]]
                for state in range(states):
                    at = np.uint64(state * length)
                    cell = np.uint64(plan.functions[member, OFFSET] + state * stride)
                    for entry in range(np.uint64(length)):
                        scratch.steady[at + entry] += values[cell + pattern[entry]]
        member = plan.functions[member, NEXT]
    for slot in range(first, split):
        scratch.digits[plan.slot_place[slot]] = 0
    return _Runs(bucket, states, first, split, length, moving_count)


@inner
def _longest_run(t: Tables, plan: Plan, first: int, last: int) -> tuple[int, int]:
    """Of the slots [first, last), as many last ones as fit in a run: their start, and its length."""
    split, length = last, 1
    while split > first:
        size = t.sizes[plan.order[plan.slot_place[split - 1]]]
        if length * size > LONGEST_RUN:
            break
        split, length = split - 1, length * size
    return split, length


@inner
def _fill_pattern(
    t: Tables, plan: Plan, member: int, split: int, last: int, pattern: Array
) -> bool:
    """The member's cells as the message's slots [split, last) change; True if it is moving."""
    own_slot = plan.functions[member, LAST_SLOT] - 1
    pattern[0], length = 0, 1
    for slot in range(last - 1, split - 1, -1):
        stride, size = 0, t.sizes[plan.order[plan.slot_place[slot]]]
        if plan.slot_place[own_slot] == plan.slot_place[slot]:
            stride, own_slot = plan.slot_stride[own_slot], own_slot - 1
        for state in range(1, size):
            at, step = np.uint64(state * length), np.uint32(state * stride)
            for entry in range(np.uint64(length)):
                pattern[at + entry] = pattern[entry] + step
        length *= size
    return own_slot > plan.functions[member, FIRST_SLOT]


@inner
def _add_up(
    t: Tables, plan: Plan, messages: Array, scratch: Scratch, runs: _Runs, state: int
) -> None:
    """Fill `total` for the current run and one state of the bucket's variable."""
    at, length = np.uint64(state * runs.length), np.uint64(runs.length)
    for entry in range(length):
        scratch.total[entry] = scratch.steady[at + entry]
    scratch.digits[runs.bucket] = state
    for k in range(runs.moving_count):
        member, pattern = scratch.moving[k], scratch.patterns[k]
        values = t.values if member < plan.table_count else messages
        offset = plan.functions[member, OFFSET]
        for slot in range(plan.functions[member, FIRST_SLOT], plan.functions[member, LAST_SLOT]):
            if plan.slot_place[slot] <= plan.slot_place[runs.split_slot - 1]:
                offset += plan.slot_stride[slot] * scratch.digits[plan.slot_place[slot]]
        cell = np.uint64(offset)
        for entry in range(length):
            scratch.total[entry] += values[cell + pattern[entry]]


@inner
def _next_run(t: Tables, plan: Plan, scratch: Scratch, runs: _Runs) -> None:
    """Advance `digits` like an odometer."""
    for slot in range(runs.split_slot - 1, runs.first_slot - 1, -1):
        place = plan.slot_place[slot]
        scratch.digits[place] += 1
        if scratch.digits[place] < t.sizes[plan.order[place]]:
            break
        scratch.digits[place] = 0

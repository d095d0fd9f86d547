"""Lay a network's tables out for the kernels."""

from collections.abc import Callable, Sequence

import numpy as np

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.variables import Variables
from anympe_lightning.models.factor.kernels import UNROLL, Polynomial, Tables
from anympe_lightning.runtime.compiled import Array


def starts(counts: Sequence[int] | Array) -> Array:
    """Where each group begins when groups of these sizes lie end to end, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def places_within(counts: Array) -> Array:
    """0, 1, ... within each group."""
    return np.arange(counts.sum()) - np.repeat(starts(counts)[:-1], counts)


def build_tables(variables: Variables, scopes: Sequence[Sequence[int]], values: Array) -> Tables:
    """One-state variables are left out of the scopes, which changes no table."""
    sizes = variables.sizes.tolist()
    members, arities, table_sizes = [], [], []
    strides: list[int] = []
    for scope in scopes:
        kept = [variable for variable in scope if sizes[variable] > 1]
        steps = [1]
        for variable in reversed(kept):
            steps.append(steps[-1] * sizes[variable])
        table_sizes.append(steps.pop())
        members += kept
        strides += reversed(steps)
        arities.append(len(kept))
    if sum(table_sizes) != len(values) or not (values < np.inf).all():
        raise InputError(f"expected {sum(table_sizes)} log values, none of them NaN or +inf")
    return assemble_tables(
        variables.sizes,
        np.array(arities, np.int64),
        np.array(members, np.int64),
        np.array(strides, np.int64),
        np.array(values, np.float64),
    )


def assemble_tables(
    sizes: Array, arities: Array, members: Array, strides: Array, values: Array
) -> Tables:
    factor_of, by_variable = (
        np.repeat(np.arange(len(arities)), arities),
        np.argsort(members, kind="stable"),
    )
    last_cells = np.bincount(factor_of, strides * (sizes[members] - 1), len(arities))
    return Tables(
        sizes=sizes,
        offsets=starts(sizes),
        scope_start=starts(arities),
        scope_variable=members,
        scope_stride=strides,
        touch_start=starts(np.bincount(members, minlength=len(sizes))),
        touch_factor=factor_of[by_variable],
        touch_stride=strides[by_variable],
        table_start=starts(last_cells + 1),
        values=values,
    )


def table_ranges(t: Tables) -> tuple[Array, Array]:
    """The least finite entry of each table and its distance to the greatest; 0 if it has none."""
    finite = np.where(np.isfinite(t.values), t.values, np.nan)
    least = np.fmin.reduceat(finite, t.table_start[:-1])
    return np.nan_to_num(least), np.nan_to_num(np.fmax.reduceat(finite, t.table_start[:-1]) - least)


def replace_zeros(t: Tables, penalty: Callable[[Array], float]) -> Tables:
    """Put each zero `penalty(the tables' spreads)` below the least entry of its table."""
    least, spreads = table_ranges(t)
    floors = np.repeat(least - penalty(spreads), np.diff(t.table_start))
    return t._replace(values=np.maximum(t.values, floors))


def table_cells(t: Tables, arity: int, slot_start: Array | None = None) -> tuple[Array, Array]:
    """For all cells of the tables of one arity: their [arity, cells] states, and their values.

    States count from their variable's offset, or from the `slot_start` of its place in the scopes.
    """
    factors = np.flatnonzero(np.diff(t.scope_start) == arity)
    counts = np.diff(t.table_start)[factors]
    owner, place = np.repeat(factors, counts), places_within(counts)
    slots = t.scope_start[owner] + np.arange(arity)[:, None]
    variable = t.scope_variable[slots]
    first = t.offsets[variable] if slot_start is None else slot_start[slots]
    states = first + place // t.scope_stride[slots] % t.sizes[variable]
    return states, t.values[t.table_start[owner] + place]


def build_polynomial(t: Tables) -> Polynomial:
    total = t.offsets[-1]
    (single,), linear = table_cells(t, 1)
    (first, second), coupling = table_cells(t, 2)
    row = np.r_[first, second]
    order, counts = np.argsort(row, kind="stable"), np.bincount(row, minlength=total)
    row_start = starts(-(-counts // UNROLL) * UNROLL)
    slots = row_start[row[order]] + places_within(counts)
    columns, couplings = np.zeros(row_start[-1], np.int64), np.zeros(row_start[-1])
    columns[slots], couplings[slots] = np.r_[second, first][order], np.tile(coupling, 2)[order]
    return Polynomial(
        constant=float(table_cells(t, 0)[1].sum()),
        linear=np.bincount(single, linear, minlength=total).astype(np.float64),
        row_start=row_start,
        column=columns,
        coupling=couplings,
        large_factors=np.flatnonzero(np.diff(t.scope_start) > 2),
    )

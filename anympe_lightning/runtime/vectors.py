"""Small float32 matrix products for kernels, on vectors of eight numbers.

A beam computes a few units of a few rows at a time. At that size a call to BLAS costs more than the
work, and Numba's own loops do not keep their sums in registers. LLVM maps these vectors to any CPU.
"""

from math import factorial, log
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from anympe_lightning.runtime.compiled import Array, inner, shared

LANES = 8
_FUSE = ("contract",)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Float32x8")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _FLOATS.as_pointer())


@intrinsic
def _zeros(context: Any = None) -> Any:
    return _VECTOR(), lambda *_: ir.Constant(_FLOATS, None)


@intrinsic
def _load(context: Any, array: Any, at: Any = None) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_FLOATS)

    return _VECTOR(array, types.intp), lower


@intrinsic
def _store(context: Any, array: Any, at: Any, vector: Any = None) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _VECTOR), lower


@intrinsic
def _plus(context: Any, first: Any, second: Any = None) -> Any:
    return _VECTOR(_VECTOR, _VECTOR), lambda _, builder, __, both: builder.fadd(*both)


@intrinsic
def _plus_product(context: Any, total: Any, first: Any, second: Any = None) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(fused, [*arguments[1:], arguments[0]])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), lower


@intrinsic
def _total(context: Any, vector: Any = None) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,), lanes = arguments, ir.VectorType(ir.IntType(32), LANES)
        for apart in (4, 2, 1):
            swap = ir.Constant(lanes, [lane ^ apart for lane in range(LANES)])
            value = builder.fadd(value, builder.shuffle_vector(value, value, swap))
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(_VECTOR), lower


@intrinsic
def _exp_below(context: Any, vector: Any, top: Any, used: Any = None) -> Any:
    """exp(vector - top) in the first `used` lanes, to a relative 3e-7, and 0 in the others."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), LANES)

        def spread(value: Any) -> Any:
            first = builder.insert_element(
                ir.VectorType(value.type, LANES)(None), value, integers.element(0)
            )
            return builder.shuffle_vector(first, first, integers(None))

        def constant(value: float) -> Any:
            return spread(ir.FloatType()(value))

        powers = builder.fmul(
            builder.fsub(arguments[0], spread(arguments[1])), constant(1 / log(2))
        )
        whole = builder.fptosi(builder.fsub(powers, constant(0.5)), integers)  # the nearest
        fraction, value = builder.fsub(powers, builder.sitofp(whole, _FLOATS)), constant(0.0)
        for order in range(6, -1, -1):  # the series of 2 ** fraction
            term = constant(log(2) ** order / factorial(order))
            value = builder.fadd(builder.fmul(value, fraction, flags=_FUSE), term, flags=_FUSE)
        scaled = builder.add(
            builder.bitcast(value, integers), builder.shl(whole, integers([23] * LANES))
        )
        used = spread(builder.trunc(arguments[2], integers.element))
        counts = builder.and_(
            builder.icmp_signed("<", integers(list(range(LANES))), used),
            builder.fcmp_ordered(">", powers, constant(-100.0)),
        )
        return builder.select(counts, builder.bitcast(scaled, _FLOATS), constant(0.0))

    return _VECTOR(_VECTOR, types.float32, types.int64), lower


@inner
def sum_of_exps(array: Array, first: int, count: int, top: Any) -> float:
    """Σ exp(array[first + k] - top), with no entry above `top`. It reads up to a vector too far."""
    total: Any = _zeros()
    for at in range(0, count, LANES):
        total = _plus(total, _exp_below(_load(array, first + at), top, count - at))
    return _total(total)


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


@inner
def copy_span(array: Array, target: int, source: int, length: int) -> None:
    for at in range(0, length, LANES):
        _store(array, target + at, _load(array, source + at))


@inner
def add_span(array: Array, target: int, added: Array, source: int, length: int) -> None:
    for at in range(0, length, LANES):
        _store(array, target + at, _plus(_load(array, target + at), _load(added, source + at)))


@inner
def _four_loads(array: Array, rows: Any, at: int) -> Any:
    a, b, c, d = rows
    return _load(array, a + at), _load(array, b + at), _load(array, c + at), _load(array, d + at)


@inner
def _four_products(sums: Any, inputs: Any, weight: Any) -> Any:
    return (
        _plus_product(sums[0], inputs[0], weight),
        _plus_product(sums[1], inputs[1], weight),
        _plus_product(sums[2], inputs[2], weight),
        _plus_product(sums[3], inputs[3], weight),
    )


@inner
def _add_totals(array: Array, rows: Any, used: int, at: int, sums: Any) -> None:
    for row in range(4):
        if row < used:
            array[rows[row] + at] += _total(sums[row])


@shared
def add_products(
    values: Array,
    rows: Array,
    target: int,
    units: int,
    source: int,
    length: int,
    weights: Array,
    first: int,
    stride: int,
) -> None:
    """values[row + target + u] += Σ_k values[row + source + k] × weights[first + u × stride + k]

    for each offset `row` in `rows`, u < units and k < length, which is rounded up to whole vectors.
    A row's result does not depend on the rows beside it.
    """
    for place in range(0, len(rows), 4):  # four rows by three units fill 16 vector registers
        used, last = len(rows) - place, len(rows) - 1
        four = (
            rows[place],
            rows[min(place + 1, last)],
            rows[min(place + 2, last)],
            rows[min(place + 3, last)],
        )
        for unit in range(0, units, 3):
            sums_a = sums_b = sums_c = _zeros(), _zeros(), _zeros(), _zeros()
            a = first + unit * stride
            if unit == units - 1:
                for k in range(0, length, LANES):
                    inputs = _four_loads(values, four, source + k)
                    sums_a = _four_products(sums_a, inputs, _load(weights, a + k))
            else:
                b, c = a + stride, a + stride * min(2, units - 1 - unit)
                for k in range(0, length, LANES):
                    inputs = _four_loads(values, four, source + k)
                    sums_a = _four_products(sums_a, inputs, _load(weights, a + k))
                    sums_b = _four_products(sums_b, inputs, _load(weights, b + k))
                    sums_c = _four_products(sums_c, inputs, _load(weights, c + k))
                _add_totals(values, four, used, target + unit + 1, sums_b)
                if unit + 2 < units:
                    _add_totals(values, four, used, target + unit + 2, sums_c)
            _add_totals(values, four, used, target + unit, sums_a)

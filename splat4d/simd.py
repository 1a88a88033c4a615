"""Sixteen float32 lanes for Numba, which does not vectorise branchy loops by itself.

`Lanes` is LLVM's <16 x float> and `Mask` its <16 x i1>. LLVM lowers them to whatever the CPU has, so nothing here needs
AVX-512. Scalars broadcast. Loads and stores take a flat index into a contiguous array, unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from splat4d.kernels import helper, intrinsic

Lanes = Any
Mask = Any
Vector = tuple[Lanes, Lanes, Lanes]
Lowering = tuple[Any, Callable[..., Any]]
"""What an intrinsic gives for the types of its arguments: a signature, and a function that emits the code."""

WIDTH = 16
LOG2E = 1.4426950408889634
LANE = np.arange(WIDTH, dtype=np.float32)

_F32, _I1, _I32, _I64 = ir.FloatType(), ir.IntType(1), ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS, _BITS = (ir.VectorType(element, WIDTH) for element in (_F32, _I32, _I1))
_FAST = ("contract", "nsz")
_POWER_SERIES = 0.01353418, 0.05201146, 0.24144275, 0.69300383, 1.00000259
"""Of 2**x from 0 to 1, the highest term first."""


class _VectorType(types.Type):
    pass


_LANES, _MASK = _VectorType("Lanes"), _VectorType("Mask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _LANES else _BITS)


def _shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, picks: Any) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(picks))(list(picks)))


def _broadcast(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> list[ir.Value]:
    def widen(value: ir.Value, kind: types.Type) -> ir.Value:
        if isinstance(kind, _VectorType):
            return value
        first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), _I32(0))
        return _shuffle(builder, first, first, [0] * WIDTH)

    return [widen(value, kind) for value, kind in zip(arguments, signature.args, strict=True)]


def _lanewise(build: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    return lambda context, builder, *call: build(builder, *_broadcast(context, builder, *call))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _define(symbol: Any, operand: _VectorType, result: _VectorType, build: Callable[..., ir.Value]) -> None:
    """Give a Python operator a meaning on vectors. Templates compile many times faster than `overload`."""

    @infer_global(symbol)
    class Template(AbstractTemplate):
        def generic(self, kinds: tuple[types.Type, ...], _: Any) -> Any:
            return result(*map(types.unliteral, kinds)) if operand in kinds else None

    for kinds in (_VectorType,), (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(symbol, *kinds)(_lanewise(build))


for _symbol in operator.add, operator.iadd:
    _define(_symbol, _LANES, _LANES, lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
for _symbol in operator.sub, operator.isub:
    _define(_symbol, _LANES, _LANES, lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define(operator.mul, _LANES, _LANES, lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define(operator.truediv, _LANES, _LANES, lambda builder, a, b: builder.fdiv(a, b, flags=_FAST))
_define(operator.neg, _LANES, _LANES, lambda builder, a: builder.fneg(a))
_define(abs, _LANES, _LANES, lambda builder, a: _call(builder, "llvm.fabs.v16f32", _FLOATS, a))
_define(operator.gt, _LANES, _MASK, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(operator.lt, _LANES, _MASK, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.and_, _MASK, _MASK, lambda builder, a, b: builder.and_(a, b))


@intrinsic
def broadcast(_: Any, x: types.Type) -> Lowering:
    return _LANES(x), _lanewise(lambda builder, x: x)


@intrinsic
def where(_: Any, mask: types.Type, yes: types.Type, no: types.Type) -> Lowering:
    return _LANES(mask, yes, no), _lanewise(ir.IRBuilder.select)


@intrinsic
def sqrt(_: Any, x: types.Type) -> Lowering:
    return _LANES(x), _lanewise(lambda builder, x: _call(builder, "llvm.sqrt.v16f32", _FLOATS, x))


@intrinsic
def floor(_: Any, x: types.Type) -> Lowering:
    return _LANES(x), _lanewise(lambda builder, x: _call(builder, "llvm.floor.v16f32", _FLOATS, x))


@intrinsic
def shifted(_: Any, left: types.Type, right: types.Type) -> Lowering:
    """Entry k is the sixteen lanes from lane k on, of the two side by side. Those that go unused cost nothing."""
    result = types.UniTuple(_LANES, WIDTH)

    def codegen(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> ir.Value:
        windows = [_shuffle(builder, values[0], values[1], range(k, k + WIDTH)) for k in range(WIDTH)]
        return context.make_tuple(builder, result, windows)

    return result(left, right), codegen


@intrinsic
def bits(_: Any, mask: types.Type) -> Lowering:
    """The mask as an integer, lane 0 lowest."""
    return types.int64(mask), _lanewise(lambda builder, m: builder.zext(builder.bitcast(m, ir.IntType(WIDTH)), _I64))


def _split_power(context: Any, builder: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, Callable[[ir.Value], ir.Value]]:
    """The fraction of x, and what multiplies by 2 to its whole part. AVX-512 has an instruction for each."""
    if "+avx512dq" in context.codegen().magic_tuple()[2]:
        name, rest = "llvm.x86.avx512.mask.{}.ps.512", (_FLOATS(None), ir.IntType(WIDTH)(-1), _I32(4))
        fraction = _call(builder, name.format("reduce"), _FLOATS, x, _I32(9), *rest)
        return fraction, lambda value: _call(builder, name.format("scalef"), _FLOATS, value, x, *rest)
    magic = _FLOATS([1.5 * 2**23] * WIDTH)  # adding it leaves the nearest integer in the low bits
    rounded = builder.fadd(builder.fsub(x, _FLOATS([0.5] * WIDTH)), magic)
    exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS([23] * WIDTH))
    fraction = builder.fsub(x, builder.fsub(rounded, magic))
    return fraction, lambda value: builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)


@intrinsic
def exp2(_: Any, x: types.Type) -> Lowering:
    """Within 4e-6 for |x| < 126, and meaningless beyond."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        fraction, scaled = _split_power(context, builder, values[0])
        result, *terms = (_FLOATS([term] * WIDTH) for term in _POWER_SERIES)
        for term in terms:
            result = builder.fadd(builder.fmul(result, fraction, flags=_FAST), term, flags=_FAST)
        return scaled(result)

    return _LANES(_LANES), codegen


@intrinsic
def as_integers(_: Any, x: types.Type) -> Lowering:
    """Lanes that hold the bits of int32s, to be stored and read back by `load_integer`."""
    return _LANES(x), _lanewise(lambda builder, x: builder.bitcast(builder.fptosi(x, _INTS), _FLOATS))


@intrinsic
def byte_span(_: Any, start: types.Type, stop: types.Type, byte: types.Type, others: types.Type) -> Lowering:
    """`others`, with the bits from `start` up to `stop` set in one byte of each lane. Both lie from 0 to 8."""

    def build(builder: ir.IRBuilder, start: ir.Value, stop: ir.Value, byte: ir.Value, others: ir.Value) -> ir.Value:
        ones = builder.shl(_INTS([-1] * WIDTH), builder.shl(builder.fptosi(byte, _INTS), _INTS([3] * WIDTH)))
        above, beyond = (builder.shl(ones, builder.fptosi(end, _INTS)) for end in (start, stop))
        span = builder.and_(above, builder.not_(beyond))
        return builder.bitcast(builder.or_(span, builder.bitcast(others, _INTS)), _FLOATS)

    return _LANES(start, stop, byte, others), _lanewise(build)


@intrinsic
def _bit_pattern(_: Any, x: types.Type) -> Lowering:
    return _LANES(x), _lanewise(lambda builder, x: builder.sitofp(builder.bitcast(x, _INTS), _FLOATS))


def _fold(builder: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    for _ in range(4):
        vectors = vectors + vectors[-1:] * (len(vectors) % 2)
        vectors = [
            builder.fadd(_shuffle(builder, a, b, range(0, 32, 2)), _shuffle(builder, a, b, range(1, 32, 2)))
            for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]


@intrinsic
def totals(_: Any, vectors: types.Type) -> Lowering:
    """Lane k is the sum of the lanes of `vectors[k]`: three instructions a vector, where a lone sum takes eight."""
    return _LANES(vectors), lambda _, builder, __, values: _fold(builder, cgutils.unpack_tuple(builder, values[0]))


@intrinsic
def total(_: Any, x: types.Type) -> Lowering:
    return types.float32(x), _lanewise(lambda builder, x: builder.extract_element(_fold(builder, [x]), _I32(0)))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
    """Of `array.flat[at]`, for a call that starts with `array, at`."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.int64)])


def _masked_load(builder: ir.IRBuilder, address: ir.Value, element: ir.Type, mask: ir.Value) -> ir.Value:
    kind = ir.VectorType(element, mask.type.count)
    name = f"llvm.masked.load.v{kind.count}{element.intrinsic_name}.p0"
    return _call(builder, name, kind, builder.bitcast(address, kind.as_pointer()), _I32(1), mask, kind(None))


def _masked_store(builder: ir.IRBuilder, address: ir.Value, value: ir.Value, mask: ir.Value) -> None:
    name = f"llvm.masked.store.v{value.type.count}f32.p0"
    _call(builder, name, ir.VoidType(), value, builder.bitcast(address, value.type.as_pointer()), _I32(1), mask)


@intrinsic
def load_if(_: Any, array: types.Type, at: types.Type, mask: types.Type) -> Lowering:
    """Zero outside the mask, where memory is not touched. Unsigned integers are converted."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        element = context.get_data_type(array.dtype)
        loaded = _masked_load(builder, _address(context, builder, signature, values), element, values[2])
        return loaded if element == _F32 else builder.uitofp(loaded, _FLOATS)

    return _LANES(array, at, mask), codegen


@intrinsic
def store_if(_: Any, array: types.Type, at: types.Type, mask: types.Type, value: types.Type) -> Lowering:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        _masked_store(builder, _address(context, builder, signature, values), values[3], values[2])

    return types.void(array, at, mask, _LANES), codegen


@intrinsic
def load_integer(_: Any, array: types.Type, at: types.Type) -> Lowering:
    """The int32 whose bits lie there."""

    def codegen(context: Any, builder: ir.IRBuilder, *call: Any) -> ir.Value:
        address = builder.bitcast(_address(context, builder, *call), _I32.as_pointer())
        return builder.sext(builder.load(address, typ=_I32), _I64)

    return types.int64(array, at), codegen


@intrinsic
def _every_lane(_: Any) -> Lowering:
    return _MASK(), lambda *_: _BITS([1] * WIDTH)


@helper
def load(array: np.ndarray, at: int) -> Lanes:
    return load_if(array, at, _every_lane())


@helper
def store(array: np.ndarray, at: int, value: Lanes) -> None:
    store_if(array, at, _every_lane(), value)


def _quad_rows(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> Any:
    """The lanes, address and mask of each row of a 4x4 block, for a call that starts `array, at, stride, mask`."""
    address = _address(context, builder, signature, values)
    for row in range(4):
        lanes = range(4 * row, 4 * row + 4)
        yield lanes, address, _shuffle(builder, values[3], values[3], lanes)
        address = builder.gep(address, [values[2]])


@intrinsic
def load_quad(_: Any, array: types.Type, at: types.Type, stride: types.Type, mask: types.Type) -> Lowering:
    """A 4x4 block of a picture whose rows are `stride` apart."""

    def codegen(context: Any, builder: ir.IRBuilder, *call: Any) -> ir.Value:
        a, b, c, d = (_masked_load(builder, at, _F32, mask) for _, at, mask in _quad_rows(context, builder, *call))
        return _shuffle(builder, _shuffle(builder, a, b, range(8)), _shuffle(builder, c, d, range(8)), range(16))

    return _LANES(array, at, types.int64, mask), codegen


@intrinsic
def store_quad(
    _: Any, array: types.Type, at: types.Type, stride: types.Type, mask: types.Type, value: types.Type
) -> Lowering:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        for lanes, address, row_mask in _quad_rows(context, builder, signature, values):
            _masked_store(builder, address, _shuffle(builder, values[4], values[4], lanes), row_mask)

    return types.void(array, at, types.int64, mask, _LANES), codegen


@intrinsic
def transpose(_: Any, array: types.Type, at: types.Type) -> Lowering:
    """Transpose the 16x16 floats that start at `at`, in place."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        first = builder.bitcast(_address(context, builder, signature, values), _FLOATS.as_pointer())
        addresses = [builder.gep(first, [_I32(row)]) for row in range(WIDTH)]
        rows = [builder.load(address, align=4) for address in addresses]
        zips = [[start + lane // 2 + WIDTH * (lane % 2) for lane in range(WIDTH)] for start in (0, 8)]
        for _ in range(4):
            rows = [_shuffle(builder, rows[row], rows[row + 8], picks) for row in range(8) for picks in zips]
        for row, address in zip(rows, addresses, strict=True):
            builder.store(row, address, align=4)

    return types.void(array, at), codegen


@intrinsic
def prefetch(_: Any, array: types.Type, at: types.Type) -> Lowering:
    def codegen(context: Any, builder: ir.IRBuilder, *call: Any) -> None:
        address = builder.bitcast(_address(context, builder, *call), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(array, at), codegen


@intrinsic
def lowest_bit(_: Any, x: types.Type) -> Lowering:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], _I1(1))


@helper
def first(count: int) -> Mask:
    return load(LANE, 0) < count


@helper
def larger(a: Lanes, b: Lanes) -> Lanes:
    return where(a > b, a, b)


@helper
def smaller(a: Lanes, b: Lanes) -> Lanes:
    return where(a < b, a, b)


@helper
def clamp(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """`low` for NaN."""
    return smaller(larger(x, low), high)


@helper
def sign(x: Lanes) -> Lanes:
    return where(x > 0, 1.0, where(x < 0, -1.0, 0.0))


@helper
def exp(x: Lanes) -> Lanes:
    return exp2(clamp(x * LOG2E, -120.0, 120.0))


@helper
def log2(x: Lanes) -> Lanes:
    """For positive x: its bit pattern gives a guess within 0.05, and a series gives the rest."""
    guess = _bit_pattern(x) * (1 / 8388608) - 126.957
    rest = x * exp2(-guess) - 1.0
    return guess + rest * (LOG2E + rest * (-LOG2E / 2 + rest * (LOG2E / 3)))


@helper
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def product(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@helper
def mix(s: Lanes, a: Vector, t: Lanes, b: Vector) -> Vector:
    """s a + t b."""
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@helper
def rotate(w: Lanes, axis: Vector, v: Vector) -> Vector:
    """By the unit quaternion (w, *axis)."""
    turn = cross(axis, v)
    return mix(1.0, v, 2.0, mix(w, turn, 1.0, cross(axis, turn)))

"""A numba type for 64 bytes of numbers, on which operators work lane by lane (SIMD).

LLVM maps it onto whatever the processor has, and the shared rules run on it unchanged. Loads
and stores move whole vectors, so the arrays that they touch are padded at the end.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from gpuforest._kernels import numba_internals
from gpuforest._kernels.numba_internals import CPU_FEATURES, TRIPLE, address, llvm_type

VECTOR_BYTES = 64
LANES = 8
"""In a vector of int64 or float64."""

IS_X86_BEFORE_AVX512 = TRIPLE.startswith("x86_64") and "+avx512dq" not in CPU_FEATURES
"""Such a processor has no mask registers, and turns int64 into float64 a lane at a time."""

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(llvm_type(kind.dtype), kind.count))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, mask)


def _broadcast(builder: Any, value: Any, given: Any, kind: Vector) -> Any:
    """`value` if it is a vector; else a vector of `kind` with it in every lane."""
    if isinstance(given, Vector):
        return value
    zeros = ir.Constant(llvm_type(kind), None)
    scalar = numba_internals.cast(builder, value, given, kind.dtype)
    first = builder.insert_element(zeros, scalar, _INT32(0))
    return _shuffle(builder, first, zeros, [0] * kind.count)


def _common(*given: Any) -> Vector | None:
    kinds = {kind for kind in given if isinstance(kind, Vector)}
    return kinds.pop() if len(kinds) == 1 else None


def _define(functions: list[Any], emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Define a binary operator, for two vectors of one kind or for a vector and a number."""

    def signature_for(given: tuple[Any, ...]) -> Any:
        if (kind := _common(*given)) is None:
            return None
        result = Vector(types.boolean, kind.count) if gives_mask else kind
        return result(*map(types.unliteral, given))

    def lower(_c: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        assert kind is not None
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, kind.dtype, *(_broadcast(builder, *pair, kind) for pair in pairs))

    for function in functions:
        numba_internals.type_operator(function, signature_for)
        for others in (types.Number, types.Boolean):
            lower_builtin(function, Vector, others)(lower)
            lower_builtin(function, others, Vector)(lower)
        lower_builtin(function, Vector, Vector)(lower)


def _by_type(dtype: Any, for_floats: str, for_signed: str, for_unsigned: str) -> str:
    if isinstance(dtype, types.Float):
        return for_floats
    return for_signed if getattr(dtype, "signed", False) else for_unsigned


def _arithmetic(name: str, *instructions: str) -> None:
    functions = [getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")]
    _define(functions, lambda b, dtype, *pair: getattr(b, _by_type(dtype, *instructions))(*pair))


def _comparison(function: Any, symbol: str) -> None:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        for_floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        instruction = _by_type(dtype, for_floats, "icmp_signed", "icmp_unsigned")
        return getattr(builder, instruction)(symbol, left, right)

    _define([function], emit, gives_mask=True)


_arithmetic("add", "fadd", "add", "add")
_arithmetic("sub", "fsub", "sub", "sub")
_arithmetic("mul", "fmul", "mul", "mul")
_arithmetic("truediv", "fdiv", "", "")
_arithmetic("and", "", "and_", "and_")
_arithmetic("or", "", "or_", "or_")
_arithmetic("xor", "", "xor", "xor")
_arithmetic("lshift", "", "shl", "shl")
_arithmetic("rshift", "", "ashr", "lshr")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=")


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's intrinsics, by its full name."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


def loading(lanes_for: Callable[[int], int]) -> Any:
    """Make an intrinsic that loads at a flat index. `lanes_for` maps element bits to lanes."""

    def loaded(_: Any, array: Any, index: Any) -> Any:
        kind = Vector(array.dtype, lanes_for(array.dtype.bitwidth))

        def emit(_c: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.load(address(builder, array, *values), typ=llvm_type(kind), align=1)

        return kind(array, types.intp), emit

    return intrinsic(loaded)


load = loading(lambda bits: 8 * VECTOR_BYTES // bits)
load_half = loading(lambda bits: 4 * VECTOR_BYTES // bits)


@intrinsic
def load_as(_: Any, like: Any, array: Any, index: Any) -> Any:
    """A vector of the same kind as `like`, from an unsigned array that may be narrower."""

    def emit(_c: Any, builder: Any, _: Any, values: Any) -> Any:
        narrow = llvm_type(Vector(array.dtype, like.count))
        loaded = builder.load(address(builder, array, *values[1:]), typ=narrow, align=1)
        return builder.zext(loaded, llvm_type(like))

    return like(like, array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store a vector at a flat index. Integers are truncated to the array's type."""

    def emit(_c: Any, builder: Any, _: Any, values: Any) -> None:
        pointer = address(builder, array, *values[:2])
        kind = llvm_type(Vector(array.dtype, vector.count))
        value = builder.trunc(values[2], kind)
        builder.store(value, builder.bitcast(pointer, kind.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emit


def numbering(dtype: Any) -> Any:
    """An intrinsic that gives a vector of some integer type, with each lane's own number in it."""
    count = 8 * VECTOR_BYTES // dtype.bitwidth
    numbers = ir.Constant(ir.VectorType(ir.IntType(dtype.bitwidth), count), list(range(count)))

    def numbered(_: Any) -> Any:
        return Vector(dtype, count)(), lambda *_: numbers

    return intrinsic(numbered)


lane_numbers = numbering(types.int64)


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """A vector of the same kind as `like`, with `value` in every lane."""
    return like(like, value), lambda _c, b, _, values: _broadcast(b, values[1], value, like)


@intrinsic
def blend(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    kind = _common(chosen, other) or Vector(types.unliteral(chosen), mask.count)

    def emit(_c: Any, builder: Any, _: Any, values: Any) -> Any:
        pairs = zip(values[1:], (chosen, other), strict=True)
        return builder.select(values[0], *(_broadcast(builder, *p, kind) for p in pairs))

    return kind(mask, chosen, other), emit


def _floats_by_halves(builder: Any, ints: Any, kind: Any) -> Any:
    """Each half becomes the low bits of a float, 2**52 or 2**84. Only the last sum rounds."""
    low = builder.or_(builder.and_(ints, ints.type(2**32 - 1)), ints.type(0x433 << 52))
    high = builder.xor(builder.lshr(ints, ints.type(32)), ints.type(0x453 << 52 | 2**31))
    high = builder.fsub(builder.bitcast(high, kind), kind(2.0**84 + 2.0**63 + 2.0**52))
    return builder.fadd(high, builder.bitcast(low, kind))


def _conversion(dtype: Any, *instructions: str) -> Any:
    def convert(_: Any, vector: Any) -> Any:
        kind = Vector(dtype, vector.count)

        def emit(_c: Any, builder: Any, _: Any, values: Any) -> Any:
            name = _by_type(vector.dtype, *instructions)
            if name == "sitofp" and vector.dtype == types.int64 and IS_X86_BEFORE_AVX512:
                return _floats_by_halves(builder, values[0], llvm_type(kind))
            return getattr(builder, name)(values[0], llvm_type(kind))

        return kind(vector), emit

    return intrinsic(convert)


as_floats = _conversion(types.float64, "fpext", "sitofp", "uitofp")
as_ints = _conversion(types.int64, "fptosi", "sext", "zext")
bits_as_floats = _conversion(types.float64, "bitcast", "bitcast", "bitcast")
bits_as_ints = _conversion(types.int64, "bitcast", "bitcast", "bitcast")


@intrinsic
def as_halves(_: Any, vector: Any) -> Any:
    """The bits of a vector of int64, as twice as many int32."""
    kind = Vector(types.int32, 2 * vector.count)
    return kind(vector), lambda _c, b, _, values: b.bitcast(values[0], llvm_type(kind))


@intrinsic
def high_halves(_: Any, halves: Any) -> Any:
    lanes = list(range(sys.byteorder == "little", halves.count, 2))
    kind = Vector(halves.dtype, len(lanes))
    return kind(halves), lambda _c, b, _, values: _shuffle(b, values[0], values[0], lanes)


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(_: Any, vector: Any) -> Any:
        def emit(_c: Any, builder: Any, _: Any, values: Any) -> Any:
            value = values[0]
            while (half := value.type.count // 2) > 0:
                low = _shuffle(builder, value, value, list(range(half)))
                high = _shuffle(builder, value, value, list(range(half, 2 * half)))
                value = combine(builder, vector.dtype, low, high)
            return builder.extract_element(value, _INT32(0))

        return vector.dtype(vector), emit

    return intrinsic(reduce)


def _keeping(symbol: str) -> Callable[..., Any]:
    def combine(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        compare = getattr(builder, _by_type(dtype, "fcmp_ordered", "icmp_signed", "icmp_unsigned"))
        return builder.select(compare(symbol, left, right), left, right)

    return combine


least_of = _reduction(_keeping("<"))
greatest_of = _reduction(_keeping(">"))
sum_of = _reduction(lambda builder, _, left, right: builder.add(left, right))


@intrinsic
def as_bits(_: Any, mask: Any) -> Any:
    """An integer with a bit for each lane of a mask."""
    bits = ir.IntType(mask.count)
    return types.int64(mask), lambda _c, b, _, values: b.zext(b.bitcast(values[0], bits), _INT64)


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _c, builder, _, values: builder.cttz(values[0], ir.IntType(1)(0))


@intrinsic
def running_sums(_: Any, vector: Any, before: Any) -> Any:
    """The running sums of the lanes, carrying on from the last lane of `before`."""

    def emit(_c: Any, builder: Any, _: Any, values: Any) -> Any:
        sums, zeros = values[0], ir.Constant(values[0].type, None)
        for distance in (1, 2, 4):
            lanes = list(range(LANES - distance, 2 * LANES - distance))
            sums = builder.add(sums, _shuffle(builder, zeros, sums, lanes))
        return builder.add(sums, _shuffle(builder, values[1], zeros, [LANES - 1] * LANES))

    return vector(vector, before), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an element into cache. The index may be out of range."""

    def emit(_c: Any, builder: Any, _: Any, values: Any) -> None:
        pointer = builder.bitcast(address(builder, array, *values), ir.IntType(8).as_pointer())
        options = _INT32(0), _INT32(3), _INT32(1)  # For reading, into the nearest cache, as data.
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *options)

    return types.void(array, types.intp), emit


@intrinsic
def width_of(_: Any, array: Any) -> Any:
    """How many of an array's elements fill a vector, as a constant."""
    return types.intp(array), lambda *_: _INT64(8 * VECTOR_BYTES // array.dtype.bitwidth)

"""Vector operations for dividing a list of rows in two, with a bit for each row."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuforest._arrays import Array
from gpuforest._kernels.cpu.compiler import step
from gpuforest._kernels.cpu.vectors import VECTOR_BYTES, Vector, loading, numbering

ITEMS = VECTOR_BYTES // 4
"""In a vector of int32."""

item_numbers = numbering(types.int32)

QUAD, WORD = 4, 64
load_word = loading(lambda _: WORD)
"""`load`, of as many elements as an int64 has bits."""

_HALF = ITEMS // 2
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_HALF_ITEMS, _HALF_BYTES = ir.VectorType(_INT32, _HALF), ir.VectorType(ir.IntType(8), _HALF)
_CHOSEN_FIRST = b"".join(
    bytes(sorted(range(_HALF), key=lambda lane: ~bits >> lane & 1)) for bits in range(2**_HALF)
)
_QUAD_ORDERS = bytes(
    2 * lane + half
    for bits in range(2**QUAD)
    for lane in sorted(range(QUAD), key=lambda lane: lane if bits >> lane & 1 else _HALF - lane)
    for half in range(2)
)


@intrinsic
def gather(_: Any, values: Any, offset: Any, step: Any, order: Any, index: Any) -> Any:
    """`values[offset + step * item]` for the `ITEMS` items from `order[index]` on."""
    kind = Vector(values.dtype, ITEMS)

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        start = context.make_array(values)(context, builder, given[0]).data
        column = builder.gep(start, [given[1]])
        items = builder.gep(context.make_array(order)(context, builder, given[3]).data, [given[4]])
        vector = ir.Constant(context.get_value_type(kind), None)
        for lane in map(_INT32, range(ITEMS)):
            item = builder.sext(builder.load(builder.gep(items, [lane])), given[2].type)
            value = builder.load(builder.gep(column, [builder.mul(item, given[2])]))
            vector = builder.insert_element(vector, value, lane)
        return vector

    return kind(values, types.intp, types.intp, order, types.intp), emit


@intrinsic
def as_bits(_: Any, mask: Any) -> Any:
    """An integer with a bit for each lane of a mask."""

    def emit(_c: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.zext(builder.bitcast(given[0], ir.IntType(mask.count)), _INT64)

    return types.int64(mask), emit


@step
def first_bits(count: int) -> int:
    """A word with one or more of its lowest bits set, or all of them."""
    return ~(-2 << min(count, WORD) - 1)


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    """Of an int64, or of each lane in a vector of them."""

    def emit(_c: Any, builder: Any, _: Any, given: Any) -> Any:
        kind = given[0].type
        name = f"llvm.ctpop.v{bits.count}i64" if isinstance(bits, Vector) else "llvm.ctpop.i64"
        count = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(count, given)

    return bits(bits), emit


@intrinsic
def store_chosen(_: Any, array: Any, index: Any, items: Any, bits: Any) -> Any:
    """Store the items whose bits are set, and then others of them, `ITEMS` at most in all."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        start = context.make_array(array)(context, builder, given[0]).data
        store = _store_compressed if _has_compress(context) else _store_by_table
        store(context, builder, builder.gep(start, [given[1]]), *given[2:])

    return types.void(array, types.intp, items, types.int64), emit


@step
def append_chosen(array: Array, size: int, items: Array, bits: int) -> int:
    """Add the items whose bits are set to a list of some size, and return its new size.

    Adding them one by one needs no branch either, but then each store's address waits for the
    work that decides it. Hosts that turn off speculative store bypass, as many clouds do, hold
    every later load until that address is known.
    """
    store_chosen(array, size, items, bits)
    return size + bit_count(bits)


@intrinsic
def can_sort_quads(_: Any) -> Any:
    """Whether `sorted_quad` is one instruction, as a constant."""

    def emit(context: Any, *_: Any) -> Any:
        return ir.IntType(1)("+avx2" in context.codegen().magic_tuple()[2])

    return types.boolean(), emit


@intrinsic
def sorted_quad(_: Any, array: Any, index: Any, bits: Any) -> Any:
    """Four 8-byte elements: those whose bits are set, and then the others backwards."""
    kind = Vector(array.dtype, QUAD)

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        start = context.make_array(array)(context, builder, given[0]).data
        halves = builder.load(builder.gep(start, [given[1]]), typ=_HALF_ITEMS, align=1)
        table = context.insert_const_bytes(builder.module, _QUAD_ORDERS, "gpuforest_quad_orders")
        halves = _shuffled(builder, halves, table, given[2])
        return builder.bitcast(halves, context.get_value_type(kind))

    return kind(array, types.intp, types.int64), emit


def _has_compress(context: Any) -> bool:
    """Without AVX-512, LLVM's compress is several times slower than a table."""
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _store_compressed(_: Any, builder: Any, address: Any, vector: Any, bits: Any) -> None:
    mask_type = ir.VectorType(ir.IntType(1), ITEMS)
    mask = builder.bitcast(builder.trunc(bits, ir.IntType(ITEMS)), mask_type)
    kind = ir.FunctionType(vector.type, [vector.type, mask_type, vector.type])
    name = f"llvm.experimental.vector.compress.v{ITEMS}i32"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    packed = builder.call(function, [vector, mask, vector])
    builder.store(packed, builder.bitcast(address, vector.type.as_pointer()), align=1)


def _store_by_table(context: Any, builder: Any, address: Any, vector: Any, bits: Any) -> None:
    table = context.insert_const_bytes(builder.module, _CHOSEN_FIRST, "gpuforest_chosen_first")
    for first in range(0, ITEMS, _HALF):
        numbers = ir.Constant(_HALF_ITEMS, list(range(first, first + _HALF)))
        own = builder.and_(builder.lshr(bits, _INT64(first)), _INT64(2**_HALF - 1))
        shuffled = _shuffled(builder, builder.shuffle_vector(vector, vector, numbers), table, own)
        builder.store(shuffled, builder.bitcast(address, _HALF_ITEMS.as_pointer()), align=1)
        address = builder.gep(address, [builder.ctpop(own)])


def _shuffled(builder: Any, items: Any, table: Any, row: Any) -> Any:
    """Eight int32, in the order that a row of the table gives."""
    order = builder.load(
        builder.gep(table, [row], source_etype=_HALF_BYTES), typ=_HALF_BYTES, align=1
    )
    sources, shuffled = builder.zext(order, _HALF_ITEMS), items
    for lane in map(_INT32, range(_HALF)):
        item = builder.extract_element(items, builder.extract_element(sources, lane))
        shuffled = builder.insert_element(shuffled, item, lane)
    return shuffled

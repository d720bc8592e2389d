"""Bit masks with a bit for each row, and the compress operations that they control."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuforest._arrays import Array
from gpuforest._kernels.cpu.compiler import inline
from gpuforest._kernels.cpu.vectors import VECTOR_BYTES, Vector, call_llvm, loading, numbering
from gpuforest._kernels.numba_internals import CPU_FEATURES, address, constant_bytes, llvm_type

ITEMS = VECTOR_BYTES // 4
"""The number of lanes in a vector of int32."""

item_numbers = numbering(types.int32)

QUAD, WORD = 4, 64
load_word = loading(lambda _: WORD)
"""Loads 64 elements, one for each bit of an int64."""

CAN_SORT_QUADS = "+avx2" in CPU_FEATURES
"""Whether `sorted_quad` is one instruction."""
_HAS_COMPRESS = "+avx512f" in CPU_FEATURES  # Without it, LLVM's is much slower than a table.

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


def gathering(count: int) -> Any:
    """Make an intrinsic: `values[offset + step * item]` for `count` items from `order[index]`."""

    def gather(_: Any, values: Any, offset: Any, step: Any, order: Any, index: Any) -> Any:
        kind = Vector(values.dtype, count)

        def emit(_c: Any, builder: Any, _: Any, given: Any) -> Any:
            start, items = address(builder, values, *given[:2]), address(builder, order, *given[3:])
            vector = ir.Constant(llvm_type(kind), None)
            for lane in map(_INT32, range(count)):
                item = builder.sext(builder.load(builder.gep(items, [lane])), given[2].type)
                value = builder.load(builder.gep(start, [builder.mul(item, given[2])]))
                vector = builder.insert_element(vector, value, lane)
            return vector

        return kind(values, types.intp, types.intp, order, types.intp), emit

    return intrinsic(gather)


gather = gathering(ITEMS)


@inline
def first_bits(count: int) -> int:
    """A word with its lowest `count` bits set. `count` is at least 1, and may exceed 64."""
    return ~(-2 << min(count, WORD) - 1)


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    """The population count of an int64, or of each lane in a vector of them."""
    name = f"llvm.ctpop.v{bits.count}i64" if isinstance(bits, Vector) else "llvm.ctpop.i64"
    return bits(bits), lambda _c, builder, _, given: call_llvm(builder, name, given[0].type, *given)


@intrinsic
def store_compressed(_: Any, array: Any, index: Any, items: Any, bits: Any) -> Any:
    """Compress: store the items whose bits are set. Up to `ITEMS` entries may be overwritten."""

    def emit(_c: Any, builder: Any, _: Any, given: Any) -> None:
        store = _store_natively if _HAS_COMPRESS else _store_by_table
        store(builder, address(builder, array, *given[:2]), *given[2:])

    return types.void(array, types.intp, items, types.int64), emit


@inline
def append_compressed(array: Array, size: int, items: Array, bits: int) -> int:
    """Add the items whose bits are set to a list of some size, and return its new size.

    Adding them one by one needs no branch either, but then each store's address waits for the
    work that decides it. Hosts that turn off speculative store bypass, as many clouds do, hold
    every later load until that address is known.
    """
    store_compressed(array, size, items, bits)
    return size + bit_count(bits)


@intrinsic
def sorted_quad(_: Any, array: Any, index: Any, bits: Any) -> Any:
    """Four 8-byte elements: those whose bits are set, and then the others backwards."""
    kind = Vector(array.dtype, QUAD)

    def emit(_c: Any, builder: Any, _: Any, given: Any) -> Any:
        halves = builder.load(address(builder, array, *given[:2]), typ=_HALF_ITEMS, align=1)
        table = constant_bytes(builder.module, _QUAD_ORDERS, "gpuforest_quad_orders")
        halves = _shuffled(builder, halves, table, given[2])
        return builder.bitcast(halves, llvm_type(kind))

    return kind(array, types.intp, types.int64), emit


def _store_natively(builder: Any, pointer: Any, vector: Any, bits: Any) -> None:
    mask_type = ir.VectorType(ir.IntType(1), ITEMS)
    mask = builder.bitcast(builder.trunc(bits, ir.IntType(ITEMS)), mask_type)
    name = f"llvm.experimental.vector.compress.v{ITEMS}i32"
    packed = call_llvm(builder, name, vector.type, vector, mask, vector)
    builder.store(packed, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def _store_by_table(builder: Any, pointer: Any, vector: Any, bits: Any) -> None:
    table = constant_bytes(builder.module, _CHOSEN_FIRST, "gpuforest_chosen_first")
    for first in range(0, ITEMS, _HALF):
        numbers = ir.Constant(_HALF_ITEMS, list(range(first, first + _HALF)))
        own = builder.and_(builder.lshr(bits, _INT64(first)), _INT64(2**_HALF - 1))
        shuffled = _shuffled(builder, builder.shuffle_vector(vector, vector, numbers), table, own)
        builder.store(shuffled, builder.bitcast(pointer, _HALF_ITEMS.as_pointer()), align=1)
        pointer = builder.gep(pointer, [builder.ctpop(own)])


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

"""Two loops that LLVM does not vectorise well by itself, and a prefetch.

They are written with 64-byte vectors, which LLVM maps onto whatever the processor has. They read
and write whole vectors and check no bounds: the arrays that they get are padded for that.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

VECTOR_BYTES = 64

_INT32 = ir.IntType(32)


class _Lanes:
    """Emits vector code over the elements of one array."""

    def __init__(self, context: Any, builder: Any, array_type: Any, array: Any) -> None:
        self.builder = builder
        self.data = context.make_array(array_type)(context, builder, array).data
        self.element = context.get_data_type(array_type.dtype)
        self.count = VECTOR_BYTES // context.get_abi_sizeof(self.element)
        self.vector = ir.VectorType(self.element, self.count)

    def address(self, index: Any) -> Any:
        return self.builder.gep(self.data, [index])

    def scalar(self, index: Any) -> Any:
        return self.builder.load(self.address(index))

    def load(self, index: Any) -> Any:
        pointer = self.builder.bitcast(self.address(index), self.vector.as_pointer())
        return self.builder.load(pointer, align=1)

    def store(self, index: Any, value: Any) -> None:
        pointer = self.builder.bitcast(self.address(index), self.vector.as_pointer())
        self.builder.store(value, pointer, align=1)

    def constant(self, value: int) -> Any:
        return ir.Constant(self.vector, [value] * self.count)

    def variable(self, value: int) -> Any:
        return cgutils.alloca_once_value(self.builder, self.constant(value))

    def broadcast(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.constant(0), scalar, _INT32(0))
        zeros = ir.Constant(ir.VectorType(_INT32, self.count), [0] * self.count)
        return self.builder.shuffle_vector(first, first, zeros)

    def keep(self, variable: Any, comparison: str, value: Any) -> None:
        """In each lane, replace the variable with `value` where `value <comparison> variable`."""
        held = self.builder.load(variable)
        wins = self.builder.icmp_unsigned(comparison, value, held)
        self.builder.store(self.builder.select(wins, value, held), variable)


@intrinsic
def measure_columns(
    _: Any, codes: Any, stride: Any, rows: Any, start: Any, stop: Any, column: Any, out: Any
) -> Any:
    """Take the extremes of one vector of columns, from `column` on, over `rows[start:stop]`.

    `out` has three arrays: the least code, the least `code - 1` (in which missing wraps around
    to the top), and the greatest code.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, row_stride, row_list, first, last, first_column, outputs = arguments
        lanes = _Lanes(context, builder, codes, table)
        row_at = _Lanes(context, builder, rows, row_list).scalar
        extremes = lanes.variable(-1), lanes.variable(-1), lanes.variable(0)
        with cgutils.for_range(builder, last, start=first) as loop:
            row = builder.zext(row_at(loop.index), row_stride.type)
            vector = lanes.load(builder.add(builder.mul(row, row_stride), first_column))
            lanes.keep(extremes[0], "<", vector)
            lanes.keep(extremes[1], "<", builder.sub(vector, lanes.constant(1)))
            lanes.keep(extremes[2], ">", vector)
        for array, extreme in zip(cgutils.unpack_tuple(builder, outputs), extremes, strict=True):
            _Lanes(context, builder, out.dtype, array).store(first_column, builder.load(extreme))

    index = types.intp
    return types.void(codes, index, rows, index, index, index, out), generate


@intrinsic
def count_smaller(_: Any, values: Any, start: Any, size: Any, out: Any) -> Any:
    """For each of `size < 256` bytes from `start`, write how many of them are smaller."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, first, count, ranks = arguments
        lanes = _Lanes(context, builder, values, array)
        last = builder.add(first, count)
        with cgutils.for_range_slice(builder, first, last, first.type(lanes.count)) as (block, _):
            own, rank = lanes.load(block), lanes.variable(0)
            with cgutils.for_range(builder, last, start=first) as loop:
                other = lanes.broadcast(lanes.scalar(loop.index))
                is_smaller = builder.zext(builder.icmp_unsigned("<", other, own), lanes.vector)
                builder.store(builder.add(builder.load(rank), is_smaller), rank)
            _Lanes(context, builder, out, ranks).store(block, builder.load(rank))

    return types.void(values, types.intp, types.intp, out), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an element into cache. The index may be out of range."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _Lanes(context, builder, array, arguments[0]).address(arguments[1])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = _INT32(0), _INT32(3), _INT32(1)
        address = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [address, for_reading, keep_close, as_data])

    return types.void(array, types.intp), generate

"""Vector operations for dividing a list of int32 row numbers in two, a vector at a time."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from gpuforest._kernels.cpu.vectors import VECTOR_BYTES, Vector, blend

ITEMS = VECTOR_BYTES // 4
"""In a vector of int32."""

_INT32 = ir.IntType(32)


@overload(operator.ne, strict=False, target="cpu", jit_options={"forceinline": True, "_nrt": False})
def _differs(left: Any, right: Any) -> Any:
    """True where either is NaN, which is how the routing rule finds missing values."""
    if isinstance(left, Vector):
        return lambda left, right: blend(left == right, False, True)
    return None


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
        return builder.zext(builder.bitcast(given[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _, given: builder.ctpop(given[0])


@intrinsic
def packed(_: Any, items: Any, bits: Any) -> Any:
    """The items whose bits are set, at the front. The lanes after them stay as they were."""

    def emit(_c: Any, builder: Any, _: Any, given: Any) -> Any:
        vector, mask_type = given[0], ir.VectorType(ir.IntType(1), ITEMS)
        mask = builder.bitcast(builder.trunc(given[1], ir.IntType(ITEMS)), mask_type)
        kind = ir.FunctionType(vector.type, [vector.type, mask_type, vector.type])
        name = f"llvm.experimental.vector.compress.v{ITEMS}i32"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [vector, mask, vector])

    return items(items, types.int64), emit

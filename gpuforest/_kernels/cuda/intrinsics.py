"""What kernels need and numba-cuda lacks: 32-bit loops, wide loads, references and constants."""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from gpuforest._kernels.cuda.compiler import (
    cgutils,
    cuda,
    imputils,
    intrinsic,
    models,
    register_model,
    templates,
)

Int: TypeAlias = Any
"""An integer in a kernel. Hot code keeps it to int32, which costs half as much as int64."""

int32: Any = np.int32
uint32: Any = np.uint32

_INT32 = cuda.types.int32


class _Steps(cuda.types.SimpleIteratorType):
    """The type of what `steps` returns."""


_STEPS = _Steps("steps", _INT32)


@register_model(_Steps)
class _StepsModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        fields = [("next", cuda.types.EphemeralPointer(_INT32)), ("stop", _INT32), ("step", _INT32)]
        super().__init__(manager, kind, fields)


@imputils.lower_builtin("iternext", _Steps)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _next_step(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    state = context.make_helper(builder, _STEPS, values[0])
    value = builder.load(state.next)
    result.set_valid(builder.icmp_signed("<", value, state.stop))
    result.yield_(value)
    builder.store(builder.add(value, state.step, flags=["nsw", "nuw"]), state.next)


def _start_steps(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """`values` are the start, the stop and, unless it is 1, the step."""
    state = context.make_helper(builder, _STEPS)
    start, state.stop, state.step = (*values, ir.IntType(32)(1))[:3]
    state.next = cgutils.alloca_once_value(builder, start)
    return state._getvalue()


@intrinsic
def steps(_: Any, start: Any, stop: Any) -> Any:
    """`range(start, stop)` for a `for` loop, in int32. `start` must not be negative.

    Each iteration of numba's own `range` takes twice the instructions, and most of them in 64 bits.
    """
    return _STEPS(_INT32, _INT32), _start_steps


@intrinsic
def strides(_: Any, start: Any, stop: Any, stride: Any) -> Any:
    """The same for `range(start, stop, stride)`, with a positive stride."""
    return _STEPS(_INT32, _INT32, _INT32), _start_steps


@intrinsic
def striped(_: Any, start: Any, stop: Any) -> Any:
    """This thread's part of `steps(start, stop)`, striped across the threads of a block."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        thread = cuda.nvvmutils.call_sreg(builder, "tid.x")
        n_threads = cuda.nvvmutils.call_sreg(builder, "ntid.x")
        first = builder.add(values[0], thread, flags=["nsw"])
        return _start_steps(context, builder, signature, (first, values[1], n_threads))

    return _STEPS(_INT32, _INT32), emit


class _Reference(cuda.types.Type):
    """The type of what `by_reference` returns."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"reference to {record.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.record


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, manager.lookup(kind.record).get_value_type().as_pointer())


@templates.infer_getattr
class _ReferenceFields(templates.AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return dict(zip(kind.record.fields, kind.record, strict=True)).get(name)


@imputils.lower_getattr_generic(_Reference)
def _load_field(context: Any, builder: Any, kind: Any, pointer: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, kind.record.fields.index(name)))


@intrinsic
def by_reference(_: Any, record: Any) -> Any:
    """A named tuple as one pointer, with the same fields. It lasts until its caller returns.

    numba passes a tuple as a list of every number in it, so large ones are slow to compile. The
    pointer is gone once calls have been inlined.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return _Reference(record)(record), emit


@intrinsic
def cast_like(_: Any, example: Any, value: Any) -> Any:
    """`value` in the type of `example`. numba widens every integer result to 64 bits."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[1], value, example)

    return example(example, value), emit


@intrinsic
def is_instance(_: Any, record: Any, record_class: Any) -> Any:
    """Whether a named tuple is of this class, as a constant."""
    matches = record.instance_class is record_class.instance_class
    return cuda.types.boolean(record, record_class), lambda *_: ir.IntType(1)(matches)


@intrinsic
def with_shape(_: Any, array: Any, shape: Any) -> Any:
    """The same array, with its shape given in a form that the compiler can reason about."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        view.shape = values[1]
        return view._getvalue()

    return array(array, cuda.types.UniTuple(cuda.types.int64, array.ndim)), emit


@intrinsic
def four_words(_: Any, array: Any, row: Any) -> Any:
    """A row of an int32 (rows, 4) array in one load. The array must start its own allocation."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        at = [values[1], values[1].type(0)]
        first = cgutils.get_item_pointer(
            context, builder, array, view, at, boundscheck=context.enable_boundscheck
        )
        vector = ir.VectorType(ir.IntType(32), 4)
        words = builder.load(builder.bitcast(first, vector.as_pointer()), align=16)
        lanes = [builder.extract_element(words, ir.IntType(32)(lane)) for lane in range(4)]
        return cgutils.pack_array(builder, lanes)

    return cuda.types.UniTuple(cuda.types.int32, 4)(array, cuda.types.int64), emit


@intrinsic
def keep_loops_rolled(_: Any) -> Any:
    """Called by a kernel whose unrolled loops would take so many registers that few warps fit."""
    return cuda.types.void(), lambda _c, builder, *_: builder.function.attributes.add("optsize")

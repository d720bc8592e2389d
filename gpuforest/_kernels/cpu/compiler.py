"""How the cpu set is compiled: no GIL, no allocation and no reference counts."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba._dispatcher import compute_fingerprint
from numba.extending import intrinsic, overload

from gpuforest._kernels.caching import cache_on_disk
from gpuforest._kernels.cpu import vectors
from gpuforest._kernels.cpu.pipeline import PlainLoops
from gpuforest._rules import primitives, routing, thresholds
from gpuforest._rules.registry import Function, register_with

# Kernels get all their arrays from the caller. Without numba's runtime, handing an array to a
# function costs nothing; with it, two atomic operations.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": PlainLoops,
}

_STEP_OPTIONS = _OPTIONS | {"forceinline": True}

_VECTOR_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {
    primitives.where: lambda mask, chosen, other: vectors.blend(mask, chosen, other),
    primitives.maximum: lambda value, other: vectors.blend(value > other, value, other),
    primitives.minimum: lambda value, other: vectors.blend(value < other, value, other),
    primitives.to_float: lambda value: vectors.as_floats(value),
    primitives.to_int: lambda value: vectors.as_ints(value),
    primitives.wrapping_product: lambda value, factor: value * factor,
    primitives.exponent: lambda value: (vectors.bits_as_ints(value) >> 52) - 1022,
    primitives.power_of_two: lambda power: vectors.bits_as_floats((power + 1023) << 52),
}

at: Callable[[Any], int] = np.uintp  # type: ignore[assignment]
"""Wraps an index that cannot be negative, which saves numba's test for that."""


def _add_each(totals: Any, values: Any) -> None:
    in_vectors = totals.shape[0] & -vectors.LANES
    for first in range(0, in_vectors, vectors.LANES):
        vectors.store(totals, first, vectors.load(totals, first) + vectors.load(values, first))
    for index in range(in_vectors, totals.shape[0]):
        totals[at(index)] += values[at(index)]


def _nearest_category(value: float, levels: Any, first: int, stop: int) -> int:
    """Most sets fit one vector, and so take no branch that depends on their size."""
    width = vectors.width_of(levels)
    width = width if stop + width <= levels.shape[0] else 1  # `levels` has no slack at its end.
    first, span = thresholds.narrow_range(value, levels, (first, stop), width)
    if width == 1:
        return first
    is_below = vectors.as_floats(vectors.load(levels, first)) < value
    return first + min(vectors.count_leading(is_below), span - 1)


@intrinsic
def _select(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """LLVM would make a branch of a choice that waits on a load, unless told it is erratic."""
    kind = typing.unify_types(*map(numba.types.unliteral, (chosen, other)))

    def emit(_c: Any, builder: Any, _: Any, values: Any) -> Any:
        choice = builder.select(*values)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(numba.types.boolean, kind, kind), emit


_OWN_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {
    primitives.where: lambda condition, chosen, other: _select(condition, chosen, other),
    primitives.add_each: _add_each,
    routing.nearest_category: _nearest_category,
}


def _teach(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    body = _OWN_FORMS.get(function, body)

    def form_for(*kinds: Any) -> Callable[..., Any]:
        on_vectors = any(isinstance(kind, vectors.Vector) for kind in kinds)
        return _VECTOR_FORMS.get(function, body) if on_vectors else body

    overload(function, strict=False, target="cpu", jit_options=_STEP_OPTIONS)(form_for)


register_with(_teach)


def step(function: Function) -> Function:
    """Make a function callable from kernels. It is inlined, so its arguments are free."""
    _teach(function, function)
    return function


def routine(function: Function) -> Function:
    """A step that is really called. Its loops then have the registers to themselves."""
    options = _OPTIONS | {"forceinline": False}  # Or the caller's setting would be inherited.
    overload(function, strict=False, target="cpu", jit_options=options)(lambda *_: function)
    return function


def kernel(function: Function) -> Function:
    """Make a kernel, to be compiled or read from disk at its first call."""
    return cache_on_disk(numba.njit(function, nogil=True, **_OPTIONS))


_ENTRIES: dict[tuple[Any, bytes], Callable[..., Any]] = {}


def for_these_types(compiled: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """A kernel that takes the types of its arguments on trust: they must be as in this call.

    Working them out is a third of the Python time of a level, and that holds the GIL.
    """
    key = compiled, compute_fingerprint(arguments)
    if key not in _ENTRIES:
        _ENTRIES[key] = compiled.compile(tuple(map(numba.typeof, arguments)))
    return _ENTRIES[key]


def step_by_layout(with_array: Function, otherwise: Function) -> Function:
    """A step with two forms, chosen by whether its first argument's first field is an array.

    For a `Table`, that is whether it is dense.
    """

    def either(*_: Any) -> Any:
        raise NotImplementedError("This step exists only in compiled code.")

    def form_for(record: Any, *_: Any) -> Function:
        return with_array if isinstance(record[0], numba.types.Array) else otherwise

    overload(either, strict=False, target="cpu", jit_options=_STEP_OPTIONS)(form_for)
    return cast(Function, either)

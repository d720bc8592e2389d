"""How the CPU kernels are compiled: without the GIL, allocation or reference counts."""

import gc
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic, models, overload, register_model

from gpuforest._kernels import caching, numba_internals, warm_up
from gpuforest._kernels.caching import CompilerError
from gpuforest._kernels.cpu import vectors
from gpuforest._rules import primitives, routing
from gpuforest._rules.registry import Function, register_with

_AUTO_VECTORISED = {"error_model": "numpy", **numba_internals.NO_RUNTIME}
_OPTIONS = _AUTO_VECTORISED | numba_internals.PLAIN_LOOPS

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
"""Marks an index that cannot be negative, which saves numba's test for wraparound."""


def _add_each(totals: Any, values: Any) -> None:
    in_vectors = totals.shape[0] & -vectors.LANES
    for first in range(0, in_vectors, vectors.LANES):
        vectors.store(totals, first, vectors.load(totals, first) + vectors.load(values, first))
    for index in range(in_vectors, totals.shape[0]):
        totals[at(index)] += values[at(index)]


def _nearest_category(value: float, categories: Any, first: int, stop: int) -> int:
    """Most category sets fit in one vector, and so need no branch that depends on their size."""
    width = vectors.width_of(categories)
    width = width if stop + width <= categories.shape[0] else 1  # It has no padding.
    first, span = routing.narrow_range(value, categories, (first, stop), width)
    if width == 1:
        return first
    is_below = vectors.as_floats(vectors.load(categories, first)) < value
    return first + min(vectors.trailing_zeros(~vectors.as_bits(is_below)), span - 1)


@intrinsic
def _select(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """A select marked as unpredictable. Otherwise LLVM makes it a branch if it waits for a load."""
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


def _overload(function: Callable[..., Any], form_for: Callable[..., Any], inlined: bool) -> None:
    options = _OPTIONS | {"forceinline": inlined}
    overload(function, strict=False, target="cpu", jit_options=options)(form_for)


def _register(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    body = _OWN_FORMS.get(function, body)

    def form_for(*kinds: Any) -> Callable[..., Any]:
        on_vectors = any(isinstance(kind, vectors.Vector) for kind in kinds)
        return _VECTOR_FORMS.get(function, body) if on_vectors else body

    _overload(function, form_for, inlined=True)


register_with(_register)


def inline(function: Function) -> Function:
    """Make a function callable from kernels. It is inlined, so its arguments cost nothing."""
    _register(function, function)
    return function


def noinline(function: Function) -> Function:
    """Like `inline`, but the function is really called, and so has the registers to itself."""
    _overload(function, lambda *_: function, inlined=False)
    return function


def inline_by_layout(with_array: Function, otherwise: Function) -> Function:
    """An inline function with two forms, chosen by whether its first argument starts with an array.

    For an `EncodedTable`, that is whether it is dense. For a workspace's layout, it is whether the
    table holds codes, and not raw values.
    """

    def form_for(record: Any, *_: Any) -> Function:
        return with_array if isinstance(record[0], numba.types.Array) else otherwise

    _overload(form_for, form_for, inlined=True)
    return cast(Function, form_for)


class _Record(numba.types.NamedTuple):
    """A named tuple that a kernel is given. It has a short name, and is passed as one value.

    numba would spell out each field of each array in every call and in every symbol's name.
    """

    def __init__(self, members: list[Any], kind: type) -> None:
        super().__init__(members, kind)
        self.name: str = f"{kind.__name__}_{caching.digest((kind, self.name))}"

    @property
    def key(self) -> str:
        return self.name


@register_model(_Record)
class _RecordModel(models.TupleModel):
    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


def _type_of(value: Any) -> Any:
    if not isinstance(value, tuple):
        return numba.typeof(value)
    members = list(map(_type_of, value))
    if hasattr(value, "_fields"):
        return _Record(members, type(value))
    return numba.types.Tuple(members)


class _CpuKernel:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._dispatcher = numba.njit(function, nogil=True, **options)
        self._by_types: dict[bytes, Callable[..., Any]] = {}
        numba_internals.DiskCache(self._dispatcher)

    def __call__(self, *arguments: Any) -> Any:
        return self.for_types_of(arguments)(*arguments)

    def for_types_of(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        """The machine code for these types. It does not check the types of later arguments."""
        try:
            if (key := numba_internals.fingerprint(arguments)) not in self._by_types:
                self._by_types[key] = self._compile(tuple(map(_type_of, arguments)))
        except warm_up.NotCompiledError:
            raise
        except Exception as error:  # A changed private name may raise anything.
            CompilerError.latest = f"numba {numba.__version__} failed to compile. {error!r:.500}"
            raise CompilerError(CompilerError.latest) from error
        return self._by_types[key]

    def _compile(self, signature: tuple[Any, ...]) -> Callable[..., Any]:
        was_collecting = gc.isenabled()
        gc.disable()  # The compiler makes millions of objects, and keeps most of them.
        try:
            return self._dispatcher.compile(signature)
        finally:
            if was_collecting:
                gc.enable()


def kernel(function: Function) -> Function:
    """Make a kernel, which is compiled or read from disk at its first call."""
    return cast(Function, _CpuKernel(function, _OPTIONS))


def auto_vectorised_kernel(function: Function) -> Function:
    """Like `kernel`, except that LLVM may unroll and vectorise the loops."""
    return cast(Function, _CpuKernel(function, _AUTO_VECTORISED))

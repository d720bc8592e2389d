"""The few operations that are written differently for arrays and for compiled scalars."""

from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import as_float64, take
from gpuforest._rules.registry import compiled_as, rule

_SCALARS = (int, float, np.generic)


def _namespace(array: Array) -> Any:
    return backend_of(array).xp


@compiled_as(lambda condition, chosen, other: chosen if condition else other)
def where(condition: Array, chosen: Array, other: Array) -> Array:
    return _namespace(condition).where(condition, chosen, other)


@compiled_as(lambda value, other: value if value > other else other)
def maximum(value: Array, other: Array) -> Array:
    return _namespace(value).maximum(value, other)


@compiled_as(lambda value, other: value if value < other else other)
def minimum(value: Array, other: Array) -> Array:
    return _namespace(value).minimum(value, other)


@compiled_as(lambda flag: flag)
def any_of(flags: Array) -> bool:
    return bool(_namespace(flags).any(flags))


@compiled_as(lambda value: np.float64(value))
def to_float(value: Array) -> Array:
    return np.float64(value) if isinstance(value, _SCALARS) else as_float64(value)


@compiled_as(lambda value: np.int64(value))
def to_int(value: Array) -> Array:
    """Round towards zero, to int64."""
    if isinstance(value, _SCALARS):
        return np.int64(value)
    xp = _namespace(value)
    return xp.astype(value, xp.int64, copy=False)


@compiled_as(lambda index: np.uint64(index))
def unsigned(index: Array) -> Array:
    """Mark an index that cannot be negative, which saves numba's test for that."""
    return index


@compiled_as(lambda array, index: array[np.uint64(index)])
def element(array: Array, index: Array) -> Array:
    return take(array, index)


@rule
def product(left: Array, right: Array) -> Array:
    """A product that is rounded before it is added to anything.

    CUDA would fuse `a * b + c` into one rounding, so the cuda set has its own form of this.
    """
    return left * right


@compiled_as(lambda value, factor: np.int64(np.uint64(value) * np.uint64(factor)))
def wrapping_product(value: Array, factor: int) -> Array:
    """An int64 product modulo 2**64. Compilers may assume that signed products never wrap."""
    return value * factor


@compiled_as(lambda value: (np.float64(value).view(np.int64) >> 52) - 1022)
def exponent(value: Array) -> Array:
    """The least `e` with `value < 2**e`, for a positive, normal float64."""
    xp = _namespace(value)
    if hasattr(xp, "frexp"):
        return to_int(xp.frexp(value)[1])
    nearest = xp.round(xp.log2(value))
    return to_int(nearest) + to_int(value >= 2.0**nearest)


@rule
def bit_length(value: Array) -> Array:
    """The number of bits in a positive integer below 2**31. CUDA counts them without floats."""
    return exponent(to_float(value))


@compiled_as(lambda power: np.int64((power + 1023) << 52).view(np.float64))
def power_of_two(power: Array) -> Array:
    """Exactly `2**power`, for a power from -1022 to 1023."""
    xp = _namespace(power)
    if hasattr(xp, "ldexp"):
        return xp.ldexp(xp.ones_like(power, dtype=xp.float64), xp.astype(power, xp.int32))
    return 2.0 ** to_float(power)


@rule
def add_at(totals: Array, index: int, value: int) -> None:
    """`totals[index] += value`. The cuda set's form of this is atomic."""
    totals[index] += value


@rule
def add_each(totals: Array, values: Array) -> None:
    """`totals += values` with no temporary array. The cpu set has a vector form of this."""
    for index in range(totals.shape[0]):
        totals[index] += values[index]

"""Array operations that the array API lacks, or makes long-winded."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import array_api_compat
import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host

Record = TypeVar("Record", bound=tuple[Any, ...])
"""A named tuple of arrays that share their first axis."""

_Combination = Literal["add", "minimum", "maximum", "fmin", "fmax"]
"""The last two skip NaN, and are for NumPy alone."""

_SIGN_BIT = -(2**63)


def take(array: Array, index: Array) -> Array:
    """`array[index]` along the first axis, for an index of any shape."""
    if hasattr(array, "take"):
        return array.take(index, axis=0)
    xp = backend_of(array).xp
    taken = xp.take(array, xp.reshape(index, (-1,)), axis=0)
    return xp.reshape(taken, index.shape + array.shape[1:])


def assign(array: Array, index: Array, values: Array) -> None:
    """`array[index] = values`, for a rising index. The standard can assign only through a mask."""
    if not hasattr(array, "put"):
        index = scatter("add", index, backend_of(index).xp.ones_like(index), array.shape[0], 0) > 0
    array[index] = values


def take_each(record: Record, index: Array) -> Record:
    return type(record)(*(take(field, index) for field in record))


def concat_each(records: Sequence[Record]) -> Record:
    xp = backend_of(records[0][0]).xp
    return type(records[0])(*(xp.concat(fields) for fields in zip(*records, strict=True)))


def bytes_of(arrays: Array) -> int:
    """The size of an array, or of nested tuples of them. One that a tuple repeats counts once."""
    if isinstance(arrays, tuple):
        return sum(map(bytes_of, {id(array): array for array in arrays}.values()))
    if isinstance(arrays, np.ndarray):
        return arrays.nbytes
    xp = backend_of(arrays).xp
    if arrays.dtype == xp.bool:
        return math.prod(arrays.shape)
    info = xp.finfo if xp.isdtype(arrays.dtype, "real floating") else xp.iinfo
    return math.prod(arrays.shape) * info(arrays.dtype).bits // 8


def where_true(mask: Array) -> Array:
    """The indices of a flat mask. On a GPU this waits for the device."""
    return backend_of(mask).xp.nonzero(mask)[0]


def running_total(values: Array) -> Array:
    """Zero, then the running sums as int64: one element more than `values`."""
    backend = backend_of(values)
    xp = backend.xp
    totals = xp.cumulative_sum(xp.astype(values, xp.int64, copy=False))
    return xp.concat([backend.zeros(1, "int64"), totals])


def interleave(first: Array, second: Array) -> Array:
    xp = backend_of(first).xp
    return xp.reshape(xp.stack([first, second], axis=1), (-1,))


def owners(sizes: Array) -> Array:
    """For segments of these sizes laid end to end, the segment of each element."""
    backend = backend_of(sizes)
    xp = backend.xp
    if backend.is_host:
        return xp.repeat(backend.arange(sizes.shape[0]), sizes)
    bounds = running_total(sizes)  # Before 14.1, CuPy's repeat takes no array of counts.
    return xp.searchsorted(bounds[1:], backend.arange(int(bounds[-1])), side="right")


def contiguous(array: Array) -> Array:
    """`array` made C-contiguous, as kernels need it."""
    xp = backend_of(array).xp
    if hasattr(xp, "ascontiguousarray"):
        return xp.ascontiguousarray(array)
    return xp.reshape(xp.reshape(array, (-1,), copy=True), array.shape)


def as_float64(values: Array) -> Array:
    """`values` as float64, exactly. CuPy's own conversion flushes tiny float32 values to zero."""
    xp = backend_of(values).xp
    wide = xp.astype(values, xp.float64, copy=False)
    if values.dtype != xp.float32 or not array_api_compat.is_cupy_array(values):
        return wide
    bits = values.view(xp.int32)
    subnormal = xp.astype(bits & 0x7FFFFF, xp.float64) * 2.0**-149
    return xp.where(bits & 0x7F800000 == 0, xp.where(bits < 0, -subnormal, subnormal), wide)


def float_bits(values: Array) -> Array:
    """The IEEE bits of a flat float64 array, as int64."""
    backend = backend_of(values)
    if hasattr(values, "view"):
        return values.view(backend.xp.int64)
    return backend.put(np.from_dlpack(values).view(np.int64))


def scatter(how: _Combination, index: Array, values: Array, size: int, fill: float) -> Array:
    """Combine `values` by their `index` into `size` results that start at `fill`.

    Integers are non-negative. Sums are of int64 only, so their order does not matter.
    """
    backend = backend_of(values)
    xp = backend.xp
    if not hasattr(getattr(xp, how), "at"):  # Such a library shares its memory with NumPy.
        return backend.put(scatter(how, to_host(index), to_host(values), size, fill))
    out = xp.full(size, fill, dtype=values.dtype, device=backend.device)
    combine_at = getattr(xp, how).at
    is_cupy = array_api_compat.is_cupy_array(values)
    if is_cupy and values.dtype == xp.int64:  # CuPy scatters 64-bit integers only if unsigned.
        combine_at(out.view(xp.uint64), index, values.view(xp.uint64))
    elif is_cupy and values.dtype == xp.float64:  # Its atomic minimum and maximum use float32.
        keys = _reverse_negatives(out.view(xp.int64)) ^ _SIGN_BIT
        given = _reverse_negatives(values.view(xp.int64)) ^ _SIGN_BIT
        combine_at(keys.view(xp.uint64), index, given.view(xp.uint64))
        return _reverse_negatives(keys ^ _SIGN_BIT).view(xp.float64)
    else:
        combine_at(out, index, values)
    return out


def _reverse_negatives(bits: Array) -> Array:
    """Turn the bits of floats into int64 keys in the floats' order, or such keys back into bits."""
    return bits ^ ((bits >> 63) & ~_SIGN_BIT)


def aligned_empty(size: int, dtype: Any, allocate: Callable[..., Array] = np.empty) -> Array:
    """A host array that starts on a cache line, and has a cache line of padding behind it."""
    n_bytes = size * np.dtype(dtype).itemsize
    memory = allocate(n_bytes + 128, np.uint8)
    first = -memory.__array_interface__["data"][0] % 64
    return memory[first : first + n_bytes].view(dtype)


def aligned_zeros(size: int, dtype: Any) -> Array:
    """Prefer `aligned_empty` where it will do, as NumPy holds the GIL while it clears memory."""
    return aligned_empty(size, dtype, np.zeros)

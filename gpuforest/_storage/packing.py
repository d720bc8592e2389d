"""Lossless packing of flat arrays, in forms that unpack at about the speed of a copy.

A packed array is a tensor, or a dict that names a form and holds its packed parts. Every form
takes at least a bit for each element, so a small file cannot ask for much memory.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuforest._arrays import Array

_FEWEST_WORTH_PACKING = 128  # A form's description takes some hundred bytes.
_INTEGERS = ("u1", "i1", "u2", "i2", "u4", "i4")
_BIT_WIDTHS = (1, 2, 4)
_TAIL_BYTES = 7


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def pack(array: Array) -> Any:
    """The smallest form of a flat array of booleans, integers or float64."""
    if array.dtype == bool:
        return _as_bits(array.view(np.uint8), 1)
    narrow = _narrowed(array)
    if len(array) < _FEWEST_WORTH_PACKING:
        return narrow
    if narrow.dtype.kind == "f":
        return min(_float_forms(array, narrow), key=_size)
    if narrow.dtype == np.uint8:
        for width in _BIT_WIDTHS:
            if narrow.max() < 1 << width:
                return _as_bits(narrow, width)
    return narrow


def _narrowed(array: Array) -> Array:
    for dtype in (*_INTEGERS, "f4"):
        fits = (_is_exact_in(part, dtype) for part in (array[:_FEWEST_WORTH_PACKING], array))
        if np.dtype(dtype).itemsize < array.itemsize and all(fits):
            return array.astype(dtype)
    return np.ascontiguousarray(array)


def _is_exact_in(array: Array, dtype: str) -> bool:
    bits = f"u{array.itemsize}"
    with np.errstate(all="ignore"):
        return np.array_equal(array.astype(dtype).astype(array.dtype).view(bits), array.view(bits))


def _float_forms(array: Array, narrow: Array) -> Iterator[Any]:
    yield narrow
    bits = array.view(np.int64)
    is_set = bits != 0
    if np.count_nonzero(is_set) < 0.5 * len(bits):
        yield {"form": "sparse", "is_set": pack(is_set), "rest": pack(array[is_set])}
        return
    ordered = np.sort(bits)
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    if np.count_nonzero(is_first) < 0.5 * len(bits):
        index = np.empty(len(bits), np.int64)
        index[np.argsort(bits)] = np.cumsum(is_first) - 1
        yield {"form": "table", "table": ordered[is_first].view(np.float64), "index": pack(index)}
    # The last byte is the sign and most of the exponent, and takes few values.
    by_byte = np.ascontiguousarray(array, "<f8").view(np.uint8).reshape(-1, 8)
    is_used = np.bincount(by_byte[:, -1]) > 0
    which = (np.cumsum(is_used) - 1).astype(np.uint8).take(by_byte[:, -1])
    heads = {"form": "table", "table": np.flatnonzero(is_used).astype("u1"), "index": pack(which)}
    yield {"form": "split", "tails": np.append(by_byte[:, :-1], np.uint8(0)), "heads": heads}


def _as_bits(small: Array, width: int) -> dict[str, Any]:
    per_byte = 8 // width
    padded = np.pad(small, (0, -len(small) % per_byte))
    parts = (padded[at::per_byte] << width * at for at in range(per_byte))
    return {"form": "bits", "width": width, "count": len(small), "bytes": sum(parts)}


def _size(packed: Any) -> int:
    if isinstance(packed, dict):
        return sum(map(_size, packed.values()))
    return getattr(packed, "nbytes", 0)


def unpack(packed: Any, dtype: str) -> Array:
    return _unpacked(packed).astype(dtype, copy=False)


def _unpacked(packed: Any) -> Array:
    match packed:
        case np.ndarray(ndim=1):
            return packed
        case {"form": "bits", "width": width, "count": count, "bytes": np.ndarray() as data}:
            require(width in _BIT_WIDTHS and len(data) == -(-count * width // 8), "bits are lost")
            return _fields_of_bytes(width).take(data).view(np.uint8)[:count]
        case {"form": "table", "table": np.ndarray(ndim=1) as table, "index": index}:
            return table.take(_unpacked(index))
        case {"form": "sparse", "is_set": is_set, "rest": rest}:
            is_set = unpack(is_set, "bool")
            array = np.zeros(len(is_set))
            array[np.flatnonzero(is_set)] = _unpacked(rest)
            return array
        case {"form": "split", "tails": np.ndarray(ndim=1) as tails, "heads": heads}:
            heads = _unpacked(heads)
            require(tails.nbytes == _TAIL_BYTES * len(heads) + 1, "floats are truncated")
            array = np.ndarray(len(heads), "<f8", tails, strides=_TAIL_BYTES).copy()
            array.view(np.uint8)[_TAIL_BYTES::8] = heads
            return array
    raise ValueError("an array has an unknown form")


@functools.cache
def _fields_of_bytes(width: int) -> Array:
    """A lookup table from a byte to an integer that holds each of its bit fields as a byte."""
    fields = np.arange(256)[:, None] >> np.arange(0, 8, width) & (1 << width) - 1
    return fields.astype(np.uint8).view(f"u{8 // width}").ravel()

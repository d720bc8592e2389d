"""NumPy arrays and Python lists."""

import contextlib
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._tables.cells import Cells, Coded, Numbers, as_coded, coded
from gpuforest._tables.values import as_ticks, unusable

_SIMPLE_NUMBERS = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32}


def read(column: Any) -> Cells:
    if isinstance(column, list | tuple):
        return _read_objects(list(column))
    if isinstance(column, np.ma.MaskedArray):
        cells = as_coded(read(column.data))
        return cells._replace(codes=np.where(np.ma.getmaskarray(column), -1, cells.codes))
    values = np.asarray(to_host(column))
    if values.ndim != 1:
        raise unusable(f"an array of shape {values.shape}")
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    match values.dtype.kind:
        case "b" | "i" | "u":
            return Numbers(values)
        case "f":
            return _read_floats(values)
        case "m" | "M":
            measure, ticks, unit = as_ticks(values)
            missing = np.isnat(values)
            return Numbers(ticks, missing if missing.any() else None, measure, unit)
        case "O" | "S" | "T" | "U":
            return _read_objects(values.tolist())
    raise unusable(values.dtype)


def read_times(values: Array, zone: Any) -> Cells:
    """NumPy times in UTC, from a column that has a time zone or None."""
    cells = read(values)
    return cells._replace(zone=zone) if isinstance(cells, Numbers) else cells


def with_missing(values: Array, missing: Array) -> Numbers:
    """Numbers from a type that keeps its missing cells in a mask."""
    if values.dtype.kind == "f":
        return Numbers(np.where(missing, np.nan, values.astype(np.result_type(values, "f4"))))
    return Numbers(values, missing)


def from_lists(data: Any) -> Array:
    """`np.asarray`, but as objects where it would turn numbers into text or round them."""
    array = np.asarray(data)
    if isinstance(data, list | tuple) and array.dtype.kind in "SUf":
        if array.dtype.kind == "f" and not (np.abs(array) >= 2.0**53).any():
            return array
        objects = np.array(data, object)
        if len(set(map(type, objects.flat))) > 1:
            return objects
    return array


def factorize(cells: list[Any]) -> tuple[Array, list[Any]]:
    """Each cell's index among the distinct cells, and those cells. Every loop runs in C."""
    distinct = list(dict.fromkeys(cells))
    index = dict(zip(distinct, range(len(distinct)), strict=True))
    return np.fromiter(map(index.__getitem__, cells), np.int64, len(cells)), distinct


def _read_floats(values: Array) -> Cells:
    if values.itemsize <= 8:
        return Numbers(values.astype(np.float32 if values.itemsize <= 4 else float, copy=False))
    with np.errstate(over="ignore", under="ignore"):
        rounded = values.astype(np.float64)
    if np.array_equal(rounded, values, equal_nan=True):
        return Numbers(rounded)
    distinct, codes = np.unique(values, return_inverse=True)
    return coded(codes, list(distinct))


def _read_objects(cells: list[Any]) -> Numbers | Coded:
    if not isinstance(cells[0], str) and (kinds := set(map(type, cells))) <= _SIMPLE_NUMBERS:
        if kinds - {type(None)} == {np.float32}:
            return Numbers(np.array(cells, np.float32))
        if kinds - {type(None)} == {bool}:
            return Numbers(np.array(cells, bool), np.array([cell is None for cell in cells]))
        with contextlib.suppress(OverflowError):
            floats = np.array(cells, np.float64)
            if not (np.abs(floats[np.isfinite(floats)]) >= 2.0**53).any():
                return Numbers(floats)
    try:
        codes, distinct = factorize(cells)
    except TypeError:  # Some cell has no hash. Reading each in turn names its type.
        codes, distinct = np.arange(len(cells)), cells
    return coded(codes, distinct)

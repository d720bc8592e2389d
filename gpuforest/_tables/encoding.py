"""Cells as the floats that a column of the schema gives them."""

import math
from collections.abc import Collection
from fractions import Fraction

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take
from gpuforest._arrays.place import place_of
from gpuforest._model.schema import Column, Ticks, Value, kind_of
from gpuforest._tables import scales
from gpuforest._tables.cells import Cells, Coded, Numbers, as_coded, is_float, used_levels
from gpuforest._tables.matrices import EXACT_IN_FLOAT32, as_floats, float_type
from gpuforest._tables.values import ColumnError


def check_kinds(column: Column, kinds: Collection[str]) -> None:
    if column.kind != "empty" and not column.value_kinds.issuperset(kinds):
        now, before = (" and ".join(sorted(some)) for some in (kinds, column.value_kinds))
        raise ColumnError(f"holds {now} values, but held {before} values in training.")


def check_cells(column: Column, cells: Cells) -> None:
    """Refuse cells of another kind than in training. Missing ones have no kind."""
    if isinstance(cells, Coded):
        if "text" in column.value_kinds and set(map(type, cells.levels)) == {str}:
            return
        kinds = set(map(kind_of, used_levels(cells)))
    elif cells.measure in column.value_kinds or not used_levels(as_coded(cells)):
        return
    else:
        kinds = {cells.measure}
    check_kinds(column, kinds)


def encode_value(column: Column, value: Value | None) -> float:
    if value is None:
        return math.nan
    if column.levels:
        return _level_number(column, value)
    if kind_of(value) != column.kind:
        return math.nan
    return scales.scale_value(column, value.nanoseconds if isinstance(value, Ticks) else value)


def _level_number(column: Column, value: Value) -> float:
    found = column.level_index.get(value)
    if found is None and isinstance(value, float) and math.isfinite(value):
        # JSON has no decimals, so the level 0.1 arrives as the float that prints the same.
        found = column.level_index.get(Fraction(repr(value)))
    return math.nan if found is None else found


def encode_cells(column: Column, cells: Cells) -> Array:
    """One float per cell, as float32 only where that loses nothing."""
    if isinstance(cells, Numbers) and cells.measure == column.kind:
        floats = _encode_numbers(column, cells)
        if floats is not None:
            return floats
    cells = as_coded(cells)
    place = place_of(cells.codes)
    is_small = column.kind == "empty" or 0 < len(column.levels) <= EXACT_IN_FLOAT32
    known = column.level_index
    numbers = [
        known[level] if level in known else encode_value(column, level)
        for level in (None, *cells.levels)
    ]
    by_code = place.put(np.array(numbers, np.float32 if is_small else np.float64))
    return take(by_code, place.xp.astype(cells.codes, place.xp.int64, copy=False) + 1)


def _encode_numbers(column: Column, cells: Numbers) -> Array | None:
    if not column.is_plain:
        floats = scales.scale_numbers(column, cells)
    elif is_float(cells.values):
        return cells.values
    else:
        floats = as_floats(cells.values, float_type(cells.values) or "float64")
    if floats is None or cells.missing is None:
        return floats
    return place_of(floats).xp.where(cells.missing, math.nan, floats)

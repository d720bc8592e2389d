"""Encoding times, and numbers that float64 cannot hold, as distinct floats. See `Column`."""

import bisect
import math
from fractions import Fraction
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import take
from gpuforest._model.schema import PLAIN, Column, Measure
from gpuforest._tables.cells import Numbers, is_float
from gpuforest._tables.matrices import EXACT_IN_FLOAT64
from gpuforest._tables.values import NANOSECONDS

_STEPS = [NANOSECONDS[unit] for unit in ("D", "s", "ms", "us", "ns")]


def learn_from_integers(measure: Measure, values: Array, unit: int) -> Column:
    """The scale for machine integers, none of them missing."""
    xp = backend_of(values).xp
    column, is_exact = linear_scale_of(measure, values, unit)
    if is_exact:
        return column
    ordered = xp.sort(values, stable=False)
    floats = scale_numbers(column, Numbers(ordered, None, measure, unit))
    differs = ordered[1:] != ordered[:-1]
    if floats is not None and not xp.any(differs & (floats[1:] == floats[:-1])):
        return column
    distinct = to_host(xp.concat([ordered[:1], ordered[1:][differs]]))
    if unit == 1:
        is_signed = int(distinct[-1]) <= np.iinfo(np.int64).max
        return Column(measure, anchors=distinct.astype(np.int64 if is_signed else np.uint64))
    return learn_from_values(measure, [value * unit for value in distinct.tolist()])


def linear_scale_of(measure: Measure, values: Array, unit: int) -> tuple[Column, bool]:
    """The scale that machine integers get if it merges none, and whether that is certain."""
    xp = backend_of(values).xp
    least, greatest = int(xp.min(values)), int(xp.max(values))
    step = 1 if measure == "number" else _coarsest_step(_distance(values, least), unit)
    return _linear_scale(measure, least * unit, greatest * unit, step)


def deciding_integers(measure: Measure, values: Array, unit: int) -> Array:
    """The few integers of a partition that give the same `linear_scale_of` as all of them."""
    rows = [values.argmin(), values.argmax()]
    if measure != "number":
        offsets = _distance(values, int(values[rows[0]]))
        periods = {step // math.gcd(step, unit) for step in _STEPS} - {1}
        rows += [(offsets % ticks != 0).argmax() for ticks in periods]
    return values[rows]


def learn_from_values(measure: Measure, values: list[Any]) -> Column:
    """The scale for distinct Python numbers: the same as for equal machine integers."""
    ordered = sorted(value for value in values if abs(value) != math.inf)
    column = PLAIN
    if ordered and all(isinstance(value, int) for value in ordered):
        divisor = 1 if measure == "number" else math.gcd(*(v - ordered[0] for v in ordered))
        step = next(step for step in _STEPS if divisor % step == 0)
        column, _ = _linear_scale(measure, ordered[0], ordered[-1], step)
    if len({scale_value(column, value) for value in values}) == len(values):
        return column
    return Column(measure, anchors=_exact_array(ordered))


def _linear_scale(measure: Measure, least: int, greatest: int, step: int) -> tuple[Column, bool]:
    """A scale, and whether float64 is sure to hold every step of it."""
    is_exact = greatest - least <= EXACT_IN_FLOAT64 * step
    if measure == "number" and (max(-least, greatest) <= EXACT_IN_FLOAT64 or not is_exact):
        return PLAIN, max(-least, greatest) <= EXACT_IN_FLOAT64
    return Column(measure, least, step), is_exact


def _coarsest_step(offsets: Array, unit: int) -> int:
    """The largest unit that divides every offset, so that every time dtype gives one model."""
    xp = backend_of(offsets).xp
    some = offsets[: min(64, offsets.shape[0])]
    for step in _STEPS:
        ticks = step // math.gcd(step, unit)
        if ticks == 1 or not (xp.any(some % ticks != 0) or xp.any(offsets % ticks != 0)):
            break
    return step


def _exact_array(ordered: list[Any]) -> Array:
    if all(isinstance(value, int) for value in ordered):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= ordered[0] and ordered[-1] <= np.iinfo(dtype).max:
                return np.array(ordered, dtype)
    return np.array([Fraction(value) for value in ordered], object)


def scale_value(column: Column, value: Any) -> float:
    """The float for one Python number. `scale_numbers` is this for a whole array."""
    if isinstance(value, float):
        if column.is_plain or math.isinf(value):
            return value
        value = Fraction(value)
    if column.anchors is not None:
        anchors = column.anchors
        upper = bisect.bisect_left(range(len(anchors) - 1), value, key=anchors.item)
        lower = max(upper - 1, 0)
        return float(lower if 2 * value <= anchors.item(lower) + anchors.item(upper) else upper)
    offset = value - column.origin
    try:
        if column.step == 1:
            return float(offset)
        steps, rest = divmod(abs(offset), column.step)
        return math.copysign(float(steps) + rest / column.step, offset)
    except OverflowError:
        return math.inf if offset > 0 else -math.inf


def scale_numbers(column: Column, cells: Numbers) -> Array | None:
    """A float64 for each cell, even a missing one, or None if 64-bit arithmetic would overflow."""
    values = cells.values
    xp = backend_of(values).xp
    if column.is_plain:
        return xp.astype(values, xp.float64)
    if is_float(values):
        return None
    if values.dtype != xp.uint64:
        values = xp.astype(values, xp.int64, copy=False)
    if cells.missing is not None:  # NaT is the least int64, and would seem to overflow.
        values = xp.where(cells.missing, 0, values)
    unit = 1 if column.anchors is not None else math.gcd(cells.unit, column.origin, column.step)
    limits = xp.iinfo(values.dtype)
    if (factor := cells.unit // unit) > 1:
        if max(1, -int(xp.min(values)), int(xp.max(values))) * factor > limits.max:
            return None
        values = values * factor
    if column.anchors is not None:
        if column.anchors.dtype != (np.int64 if limits.min else np.uint64):
            return None
        return _nearest(backend_of(values).put(column.anchors), values)
    origin, step = column.origin // unit, column.step // unit
    if not limits.min <= origin <= limits.max:
        return None
    distance = _distance(values, origin)
    floats = xp.astype(distance if step == 1 else distance // step, xp.float64)
    if step > 1:
        floats += xp.astype(distance % step, xp.float64) / step
    return xp.where(values < origin, -floats, floats)


def _distance(values: Array, origin: int) -> Array:
    """`abs(values - origin)` as uint64, which holds it even where int64 would overflow."""
    backend = backend_of(values)
    xp = backend.xp
    wrapped = xp.astype(values, xp.uint64) - backend.put(np.array([origin % 2**64], np.uint64))
    return xp.where(values < origin, ~wrapped + 1, wrapped)


def _nearest(anchors: Array, values: Array) -> Array:
    xp = backend_of(values).xp
    values = xp.minimum(xp.maximum(values, anchors[0]), anchors[-1])
    lower = xp.searchsorted(anchors[1:], values)
    below, value, above = (
        xp.astype(array, xp.uint64)
        for array in (take(anchors, lower), values, take(anchors, lower + 1))
    )
    return xp.astype(xp.where(value - below <= above - value, lower, lower + 1), xp.float64)

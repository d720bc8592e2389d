"""Where a split's threshold sits, and which side of it a value takes."""

import math

import numpy as np
from numpy.typing import DTypeLike

from gpuforest._arrays import Array
from gpuforest._arrays.operations import float_bits
from gpuforest._rules.draws import uniform
from gpuforest._rules.primitives import (
    any_of,
    element,
    maximum,
    minimum,
    product,
    to_float,
    to_int,
    where,
)
from gpuforest._rules.registry import rule

LARGEST_FLOAT = 1.7976931348623157e308
MAX_SHIFT = 2.0**-40
"""The most that a threshold is moved away from a float32, relative to its size."""
_BEYOND_FLOAT32 = 2**29 - 1  # The bits of a float64 that a float32 lacks.


def threshold_between(left: Array, right: Array, fraction: Array = 0.5) -> Array:
    """A threshold with `left <= threshold < right`: `fraction` of the way along, if possible."""
    finite = (abs(left) <= LARGEST_FLOAT) & (abs(right) <= LARGEST_FLOAT)
    point = point_between(where(finite, left, math.nan), where(finite, right, math.nan), fraction)
    point = where((left <= point) & (point < right), point, left)
    is_wide = (float_bits(left) | float_bits(right)) & _BEYOND_FLOAT32 != 0
    return _away_from_float32(point, left, right, is_wide & finite) if any_of(is_wide) else point


def _away_from_float32(point: Array, left: Array, right: Array, wanted: Array) -> Array:
    """Move a threshold by at most a trillionth, away from its nearest float32.

    In a column of decimals, the middle of a gap is often a value too, as 0.2 is for 0.1 and 0.3.
    That value then takes the same side whether or not it has been cast to float32, even if
    standardising the column has left an error in its last digits.
    """
    rest = float_bits(point) & _BEYOND_FLOAT32
    wanted = wanted & (rest != 0)
    low, high = where(wanted, left, 0.0), where(wanted, right, 0.0)
    size, part_of_gap = maximum(abs(low), abs(high)), high * 2.0**-28 - low * 2.0**-28
    nudge = maximum(size * 2.0**-50, minimum(size * MAX_SHIFT, part_of_gap))
    with np.errstate(over="ignore"):
        moved = point + where((rest > _BEYOND_FLOAT32 // 2) == (point > 0.0), -nudge, nudge)
    return where(wanted & (left <= moved) & (moved < right), moved, point)


@rule
def point_between(left: Array, right: Array, fraction: Array) -> Array:
    """Linear interpolation that cannot overflow, however far apart the finite ends are."""
    return product(left, 1.0 - fraction) + product(right, fraction)


@rule
def _finite(value: Array, instead: Array) -> Array:
    instead = where(abs(instead) <= LARGEST_FLOAT, instead, 0.0)
    return where(abs(value) <= LARGEST_FLOAT, value, instead)


@rule
def random_threshold(key: Array, ordered: Array, low: Array, high: Array) -> Array:
    """A point between two entries, uniform by value. A neighbour replaces an infinite end."""
    second = minimum(low + 1, high)
    start = _finite(element(ordered, low), element(ordered, second))
    stop = _finite(element(ordered, high), element(ordered, high - (second - low)))
    return point_between(start, stop, uniform(key))


@rule
def side_limits(key: Array, least: Array, greatest: Array) -> tuple[Array, Array]:
    """`random_threshold` between a node's finite extremes, and a value that always goes right.

    So the two extremes are separated however the threshold rounds, unless they are equal.
    """
    threshold = maximum(point_between(least, greatest, uniform(key)), least)
    return threshold, where(least < greatest, greatest, math.inf)


@rule
def side_code(value: Array, limits: tuple[Array, Array]) -> Array:
    """0 for a missing value, 1 for one that goes left of a random threshold, and 2 for right."""
    return to_int(value == value) + to_int((value > limits[0]) | (value >= limits[1]))


@rule
def narrow_range(
    value: Array, ordered: Array, bounds: tuple[Array, Array], longest: int
) -> tuple[Array, Array]:
    """Bisect to a range of at most `longest` entries that holds the value, if any range does.

    Returns its start and its length.
    """
    first, span = bounds[0], bounds[1] - bounds[0]
    while any_of(span > longest):
        half = span >> 1
        reached = to_float(element(ordered, first + half)) <= to_float(value)
        first, span = where(reached, first + half, first), span - half
    return first, span


def rounded_down(thresholds: Array, dtype: DTypeLike) -> Array:
    """Thresholds in a narrower type, such that every value of that type keeps its side.

    The nearest number of that type may be the first value on the right.
    """
    with np.errstate(over="ignore", under="ignore"):
        nearest = thresholds.astype(dtype)
        return np.nextafter(nearest, -np.inf, out=nearest, where=nearest > thresholds)


@rule
def goes_right(value: Array, threshold: Array, missing_left: Array) -> Array:
    return (to_float(value) > threshold) | ((value != value) & (missing_left ^ True))


@rule
def category_goes_right(
    value: Array, categories: Array, first: Array, stop: Array, sides: tuple[Array, Array]
) -> Array:
    """The sorted `categories[first:stop]` take one side, and every other category the other."""
    nearest = element(categories, nearest_category(value, categories, first, stop))
    return member_goes_right(value, to_float(nearest) == to_float(value), sides)


@rule
def member_goes_right(value: Array, is_member: Array, sides: tuple[Array, Array]) -> Array:
    """`sides` tells whether the set goes left, and whether missing values do."""
    categories_left, missing_left = sides
    with_set = is_member | ((value != value) & (categories_left == missing_left))
    return with_set == (categories_left ^ True)


@rule
def nearest_category(value: Array, categories: Array, first: Array, stop: Array) -> Array:
    """The value's index in `categories[first:stop]`, if present. The cpu set has a vector form."""
    return narrow_range(value, categories, (first, stop), 1)[0]

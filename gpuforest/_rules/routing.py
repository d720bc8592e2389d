"""Where a split's threshold sits, and which side of it a value takes."""

import math

import numpy as np
from numpy.typing import DTypeLike

from gpuforest._arrays import Array
from gpuforest._rules.primitives import any_of, element, select, to_float
from gpuforest._rules.registry import rule
from gpuforest._rules.thresholds import point_between

_HUGE = 1.7976931348623157e308


def threshold_between(left: Array, right: Array, share: Array = 0.5) -> Array:
    """A threshold with `left <= threshold < right`: `share` of the way along, where that is one."""
    finite = (abs(left) <= _HUGE) & (abs(right) <= _HUGE)
    point = point_between(select(finite, left, math.nan), select(finite, right, math.nan), share)
    return select((left <= point) & (point < right), point, left)


def rounded_down(thresholds: Array, dtype: DTypeLike) -> Array:
    """Thresholds in a narrower type, whose every value takes the same side as before.

    The nearest number of that type may be the first value on the right.
    """
    with np.errstate(over="ignore", under="ignore"):
        nearest = thresholds.astype(dtype)
        return np.nextafter(nearest, -np.inf, out=nearest, where=nearest > thresholds)


@rule
def goes_right(value: Array, threshold: Array, missing_left: Array) -> Array:
    return (to_float(value) > threshold) | ((value != value) & (missing_left ^ True))


@rule
def level_goes_right(
    value: Array, levels: Array, first: Array, stop: Array, missing_left: Array
) -> Array:
    """The sorted `levels[first:stop]` take one side. All others go where missing values go."""
    span = stop - first
    while any_of(span > 1):
        half = span >> 1
        reached = to_float(element(levels, first + half)) <= to_float(value)
        first, span = select(reached, first + half, first), span - half
    return (to_float(element(levels, first)) == to_float(value)) == missing_left

"""Where a split's threshold sits, and which side of it a value takes."""

import math

from gpuforest._arrays import Array
from gpuforest._rules.primitives import select, to_float
from gpuforest._rules.registry import rule

_HUGE = 1.7976931348623157e308


def threshold_between(left: Array, right: Array) -> Array:
    """A threshold with `left <= threshold < right`: the midpoint, where that is one."""
    finite = (abs(left) <= _HUGE) & (abs(right) <= _HUGE)
    middle = select(finite, left, math.nan) * 0.5 + select(finite, right, math.nan) * 0.5
    return select((left <= middle) & (middle < right), middle, left)


@rule
def goes_right(value: Array, threshold: Array, missing_left: Array) -> Array:
    return (to_float(value) > threshold) | ((value != value) & (missing_left ^ True))

"""The gain of a split: the node's weight times its decrease in impurity.

Arguments are the integer sums of `fixed_point`, as float64. Each formula gives a split and its
mirror image the same bits, and none subtracts two large scores that nearly cancel. Of equal gains,
the column that comes first in the node's order wins.

A gain is accumulated in `GainTerms`: start from `NO_CLASSES`, call `add_class` for the classes in
index order, then `class_gain`. A class with no weight changes nothing. In regression each output's
moment takes the place of a class's weight: Gini is the squared error of the one-hot classes, and
their entropy is their Poisson deviance.
"""

import math

from gpuforest._arrays import Array
from gpuforest._rules.primitives import (
    exponent,
    maximum,
    minimum,
    power_of_two,
    product,
    to_float,
    where,
)
from gpuforest._rules.registry import rule

GINI, ENTROPY, MISCLASSIFICATION, POISSON = range(4)
SQUARED_ERROR = GINI

NO_GAIN = -1.0
"""The gain of a split that is not allowed. Every allowed split gains zero or more."""

GainTerms = tuple[Array, Array, Array]
NO_CLASSES = (0.0, 0.0, 0.0)

_ROOT_TWO = math.sqrt(2.0)
_LOG_SERIES = tuple(2.0 / (math.log(2.0) * power) for power in range(19, 0, -2))


@rule
def log2(value: Array) -> Array:
    """The base-2 logarithm from basic operations: each platform's own rounds differently."""
    whole = exponent(value * _ROOT_TWO) - 1
    near_one = product(value, power_of_two(0 - whole))
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square = ratio * ratio
    series = product(square, 0.0)  # ln x = 2 atanh((x - 1) / (x + 1))
    for coefficient in _LOG_SERIES:
        series = product(series, square) + coefficient
    return to_float(whole) + product(ratio, series)


@rule
def contrast(left: Array, right: Array, left_weight: Array, right_weight: Array) -> Array:
    """The squared difference of the two sides' means, times both squared weights."""
    difference = product(left, right_weight) - product(right, left_weight)
    return product(difference, difference)


@rule
def contrast_gain(total_contrast: Array, left_weight: Array, right_weight: Array) -> Array:
    """The decrease in squared error."""
    return total_contrast / (left_weight * right_weight * (left_weight + right_weight))


@rule
def _information(part: Array, side_weight: Array, whole: Array, weight: Array) -> Array:
    return product(part, log2(maximum(part, 1.0) * weight / (side_weight * maximum(whole, 1.0))))


@rule
def add_class(
    criterion: int,
    terms: GainTerms,
    left: Array,
    right: Array,
    left_weight: Array,
    right_weight: Array,
) -> GainTerms:
    """Add the term of one class, which weighs `left` and `right` on the two sides."""
    total, most_left, most_right = terms
    if criterion == GINI:
        return total + contrast(left, right, left_weight, right_weight), most_left, most_right
    whole = left + right
    if criterion == MISCLASSIFICATION:
        return maximum(whole, total), maximum(left, most_left), maximum(right, most_right)
    weight = left_weight + right_weight
    on_left = _information(left, left_weight, whole, weight)
    on_right = _information(right, right_weight, whole, weight)
    if criterion == POISSON:  # A side may not predict a rate of zero.
        most_left = where((minimum(left, right) == 0.0) & (whole > 0.0), 1.0, most_left)
    return total + (on_left + on_right), most_left, most_right


@rule
def class_gain(criterion: int, terms: GainTerms, left_weight: Array, right_weight: Array) -> Array:
    total, most_left, most_right = terms
    if criterion == GINI:
        return contrast_gain(total, left_weight, right_weight)
    if criterion == MISCLASSIFICATION:
        return maximum((most_left + most_right) - total, 0.0)
    return where(most_left > 0.0, NO_GAIN, maximum(total, 0.0))


@rule
def keeps_order(direction: Array, left: Array, right: Array, lower: Array, upper: Array) -> Array:
    """Whether children of these means satisfy a monotonic constraint and the node's bounds."""
    inside = (minimum(left, right) >= lower) & (maximum(left, right) <= upper)
    return inside & ((right - left) * direction >= 0.0)


@rule
def both_reach(left: Array, right: Array, least: Array) -> Array:
    """Whether both sides of a split are large enough, in rows or in weight."""
    return (left >= least) & (right >= least)


@rule
def least_side_weight(min_leaf_weight: Array, weight_scale: Array) -> Array:
    """The least weight of a side in a node's units. An empty side is never enough."""
    return maximum(min_leaf_weight * weight_scale, 1.0)


@rule
def may_split(n_rows: Array, least_target: Array, greatest_target: Array, min_rows: int) -> Array:
    """Purity is equality of targets, never a tolerance."""
    return (n_rows >= min_rows) & (least_target < greatest_target)


@rule
def unscaled_gain(criterion: int, gain: Array, weight_scale: Array, target_scale: Array) -> Array:
    """A gain without its node's scales, so that it can be compared with those of other nodes."""
    gain = gain / weight_scale / target_scale
    return gain / target_scale if criterion == GINI else gain

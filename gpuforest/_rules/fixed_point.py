"""Each node converts its own rows to fixed point, so that sums do not depend on their order.

A row's *units* are its weight as an integer, and its *moment* is its weight times its target, also
as an integer. The scales are powers of two, chosen from the node's own size, largest weight and
target range. With one scale for the whole table, an outlier or a large offset would leave the
other rows no precision.
"""

import math

from gpuforest._arrays import Array
from gpuforest._rules.gains import POISSON, log2
from gpuforest._rules.primitives import (
    exponent,
    maximum,
    minimum,
    power_of_two,
    product,
    to_float,
    to_int,
    where,
)
from gpuforest._rules.registry import rule

SUM_BITS = 61
_LEAST_RANGE = 2.0**-900  # Keeps the target scale finite.
_LOG_OF_TWO = math.log(2.0)
_DEVIANCE_HEADROOM = 64.0  # A mean deviance is at most the range times ln(2**61).


@rule
def node_scales(
    n_rows: Array, heaviest: Array, target_range: Array, weighted: bool
) -> tuple[Array, Array]:
    """The factors for weights and for targets. Bootstrap counts are integers already."""
    headroom = power_of_two(SUM_BITS - exponent(to_float(n_rows) * heaviest))
    to_unit_range = power_of_two(-exponent(maximum(target_range, _LEAST_RANGE)))
    if weighted:
        return headroom, to_unit_range
    return headroom / headroom, headroom * to_unit_range


@rule
def weight_units(weight: Array, weight_scale: Array) -> Array:
    """A row's weight as an integer. It is at least 1."""
    return maximum(to_int(weight * weight_scale), 1)


@rule
def moment_units(units: Array, target: Array, origin: Array, target_scale: Array) -> Array:
    """A row's weight times its target's distance from the node's origin, as an integer.

    Only a row at the origin gives zero: Poisson must tell a small rate from a rate of zero.
    """
    moment = to_int(to_float(units) * ((target - origin) * target_scale))
    return where(target > origin, maximum(moment, minimum(units, 1)), moment)


@rule
def mean_target(weight: Array, moment: Array, origin: Array, target_scale: Array) -> Array:
    """A node's mean, from the sums of its rows' units."""
    return origin + to_float(moment) / to_float(weight) / target_scale


@rule
def spread_units(
    criterion: int,
    units: Array,
    target: Array,
    mean: Array,
    target_range: Array,
    target_scale: Array,
) -> Array:
    """A row's weight times its squared error or half deviance, as an integer."""
    deviation = target - mean
    if criterion == POISSON:
        ratio = maximum(target, _LEAST_RANGE) / maximum(mean, _LEAST_RANGE)
        deviance = maximum(product(target * _LOG_OF_TWO, log2(ratio)) - deviation, 0.0)
        return to_int(to_float(units) * (deviance * target_scale / _DEVIANCE_HEADROOM))
    fraction = deviation / maximum(target_range, _LEAST_RANGE)
    return to_int(to_float(units) * (deviation * target_scale) * fraction)


@rule
def impurity(
    criterion: int, weight: Array, spread: Array, target_range: Array, target_scale: Array
) -> Array:
    """A node's variance or mean half deviance, from the sums of its rows' units."""
    mean_spread = to_float(spread) / to_float(weight) / target_scale
    return mean_spread * _DEVIANCE_HEADROOM if criterion == POISSON else mean_spread * target_range

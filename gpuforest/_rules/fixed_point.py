"""Each node puts its own rows into integers, so that sums do not depend on their order.

The scales are powers of two, chosen from the node's own size, heaviest row and target range. One
scale for the whole table would let an outlier or a large offset flatten all the other rows.
"""

from gpuforest._arrays import Array
from gpuforest._rules.primitives import exponent, larger, power_of_two, to_float, to_int
from gpuforest._rules.registry import rule

_SUM_BITS = 61
_LEAST_RANGE = 2.0**-900  # Keeps the target scale finite.


@rule
def node_scales(
    n_rows: Array, heaviest: Array, target_range: Array, weighted: bool
) -> tuple[Array, Array]:
    """The factors for weights and for targets. Bootstrap counts are whole already."""
    room = power_of_two(_SUM_BITS - exponent(to_float(n_rows) * heaviest))
    to_unit_range = power_of_two(-exponent(larger(target_range, _LEAST_RANGE)))
    if weighted:
        return room, to_unit_range
    return room / room, room * to_unit_range


@rule
def weight_units(weight: Array, weight_scale: Array) -> Array:
    """A row's weight as an integer. No row weighs nothing."""
    return larger(to_int(weight * weight_scale), 1)


@rule
def moment_units(units: Array, target: Array, least_target: Array, target_scale: Array) -> Array:
    """A row's weight times its target's height above the node's least, as an integer."""
    return to_int(to_float(units) * ((target - least_target) * target_scale))


@rule
def mean_target(weight: Array, moment: Array, least_target: Array, target_scale: Array) -> Array:
    """A node's mean, from the sums of its rows' units."""
    return least_target + to_float(moment) / to_float(weight) / target_scale


@rule
def spread_units(
    units: Array, target: Array, mean: Array, target_range: Array, target_scale: Array
) -> Array:
    """A row's weight times its squared deviation, over the node's range, as an integer."""
    deviation = target - mean
    share = deviation / larger(target_range, _LEAST_RANGE)
    return to_int(to_float(units) * (deviation * target_scale) * share)


@rule
def variance(weight: Array, spread: Array, target_range: Array, target_scale: Array) -> Array:
    """A node's variance, from the sums of its rows' units."""
    return to_float(spread) / to_float(weight) / target_scale * target_range

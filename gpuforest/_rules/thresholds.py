"""Thresholds drawn at random, evenly over a column's values and not over its ranks."""

from gpuforest._arrays import Array
from gpuforest._rules.draws import uniform
from gpuforest._rules.primitives import any_of, element, minimum, product, to_float, where
from gpuforest._rules.registry import rule

LARGEST_FLOAT = 1.7976931348623157e308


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
    """A point between two entries. An infinite end is replaced by its neighbour."""
    second = minimum(low + 1, high)
    start = _finite(element(ordered, low), element(ordered, second))
    stop = _finite(element(ordered, high), element(ordered, high - (second - low)))
    return point_between(start, stop, uniform(key))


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

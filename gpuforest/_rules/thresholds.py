"""Thresholds drawn at random, evenly over a column's values and not over its ranks."""

from gpuforest._arrays import Array
from gpuforest._rules.draws import uniform
from gpuforest._rules.primitives import any_of, element, minimum, product, to_float, where
from gpuforest._rules.registry import rule

_HUGE = 1.7976931348623157e308


@rule
def point_between(left: Array, right: Array, share: Array) -> Array:
    """Does not overflow, however far apart the finite ends are."""
    return product(left, 1.0 - share) + product(right, share)


@rule
def _finite(value: Array, instead: Array) -> Array:
    return where(abs(value) <= _HUGE, value, where(abs(instead) <= _HUGE, instead, 0.0))


@rule
def random_threshold(key: Array, ordered: Array, low: Array, high: Array) -> Array:
    """A point between two entries. An infinite end gives way to the next value."""
    second = minimum(low + 1, high)
    start = _finite(element(ordered, low), element(ordered, second))
    stop = _finite(element(ordered, high), element(ordered, high - (second - low)))
    return point_between(start, stop, uniform(key))


@rule
def halved(
    value: Array, ordered: Array, bounds: tuple[Array, Array], longest: int
) -> tuple[Array, Array]:
    """The start and length of a run, at most `longest`, that holds the value if any does."""
    first, span = bounds[0], bounds[1] - bounds[0]
    while any_of(span > longest):
        half = span >> 1
        reached = to_float(element(ordered, first + half)) <= to_float(value)
        first, span = where(reached, first + half, first), span - half
    return first, span

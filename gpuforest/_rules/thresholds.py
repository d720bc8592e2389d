"""Thresholds drawn at random, evenly over a column's values and not over its ranks."""

from gpuforest._arrays import Array
from gpuforest._rules.draws import uniform
from gpuforest._rules.primitives import any_of, element, product, select, smaller
from gpuforest._rules.registry import rule

TWO_BUCKET_SHIFT = 16
_HUGE = 1.7976931348623157e308


@rule
def point_between(left: Array, right: Array, share: Array) -> Array:
    """Does not overflow, however far apart the finite ends are."""
    return product(left, 1.0 - share) + product(right, share)


@rule
def _finite(value: Array, instead: Array) -> Array:
    return select(abs(value) <= _HUGE, value, select(abs(instead) <= _HUGE, instead, 0.0))


@rule
def two_bucket_low(
    key: Array, values: tuple[Array, Array, Array], low: Array, high: Array
) -> Array:
    """The `low` with which `TWO_BUCKET_SHIFT` makes two buckets that meet at a random threshold.

    `values` is a codebook's `least` and `greatest`, and where the column's code 0 would be in
    them. An infinite end of the range gives way to the column's next value.
    """
    least, greatest, zero = values
    second = smaller(low + 1, high)
    start = _finite(element(least, zero + low), element(least, zero + second))
    stop = _finite(element(greatest, zero + high), element(greatest, zero + high - (second - low)))
    threshold = point_between(start, stop, uniform(key))
    last_left, span = low, high - low  # A binary search of the codes below `high`.
    while any_of(span > 1):
        half = span >> 1
        reached = element(least, zero + last_left + half) <= threshold
        last_left, span = select(reached, last_left + half, last_left), span - half
    return last_left + 1 - (1 << TWO_BUCKET_SHIFT)

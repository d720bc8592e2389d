import itertools
from fractions import Fraction

import numpy as np

from gpuforest._rules.routing import threshold_between

LARGEST = np.finfo(float).max


def middle(left, right):
    if np.isinf(left) or np.isinf(right):
        return left
    midpoint = float((Fraction(left) + Fraction(right)) / 2)
    return midpoint if midpoint < right else left


def test_a_threshold_parts_any_two_values():
    sizes = [5e-324, 1e-323, 1.5e-323, 1, 1 + 2**-52, 1 + 2**-51, 1e308, LARGEST, np.inf]
    values = sorted([0, *sizes, *np.negative(sizes)])
    left, right = np.array(list(itertools.combinations(values, 2))).T
    threshold = threshold_between(left, right)
    assert ((left <= threshold) & (threshold < right)).all()
    hair = np.nan_to_num(np.maximum(abs(left), abs(right)), posinf=0) * 2.0**-39
    expected = np.array(list(map(middle, left, right)))
    assert ((threshold == expected) | np.isclose(threshold, expected, 0, hair + 5e-324)).all()


def test_between_float32_values_the_threshold_is_the_very_middle():
    left, right = np.sort(np.random.default_rng(0).normal(size=(2, 500)).astype("f4"), 0).astype(
        float
    )
    np.testing.assert_array_equal(threshold_between(left, right), (left + right) / 2)


def test_a_decimal_in_the_middle_of_a_gap_keeps_its_side_as_a_float32():
    rng = np.random.default_rng(0)
    centre, reach = rng.integers(-9999, 9999, 5000), rng.integers(1, 20, 5000)
    left, value, right = (centre - reach) / 100, centre / 100, (centre + reach) / 100
    threshold = threshold_between(left, right)
    np.testing.assert_array_equal(value.astype(np.float32) > threshold, value > threshold)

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
    np.testing.assert_allclose(threshold, list(map(middle, left, right)), rtol=0, atol=5e-324)

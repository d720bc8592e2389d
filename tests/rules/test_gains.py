import numpy as np
import pytest

from gpuforest._rules import gains
from tests.reference_tree import weighted_impurity

CRITERIA = {
    "gini": gains.GINI,
    "entropy": gains.ENTROPY,
    "misclassification": gains.MISCLASSIFICATION,
}


def gain_of(criterion, left, right):
    """The gains of many cuts, from class weights of shape (classes, cuts)."""
    weights = left.sum(axis=0), right.sum(axis=0)
    tally = (np.zeros(left.shape[1]),) * 3
    for sides in zip(left, right, strict=True):
        tally = gains.add_class(CRITERIA[criterion], tally, *sides, *weights)
    return gains.class_gain(CRITERIA[criterion], tally, *weights)


def random_sides(most):
    sides = np.random.default_rng(0).integers(0, most, (2, 4, 200)).astype(float)
    sides[:, 0] += 1
    return sides


def test_log2_is_within_a_few_units_in_the_last_place():
    rng = np.random.default_rng(0)
    values = np.r_[2 ** rng.uniform(-130, 130, 50_000), 1 + rng.normal(size=50_000) * 1e-6]
    values = np.r_[values, rng.uniform(0.5, 2, 50_000)]
    np.testing.assert_array_max_ulp(gains.log2(values), np.log2(values), 5)


def test_log2_of_a_power_of_two_is_exact():
    powers = np.arange(-130.0, 130)
    np.testing.assert_array_equal(gains.log2(2**powers), powers)


@pytest.mark.parametrize("most", [3, 1000, 2**50])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_gain_is_the_textbook_fall_in_impurity(criterion, most):
    def impurities(sides):
        counts = sides.T.astype(int).tolist()
        return np.array([weighted_impurity(criterion, dict(enumerate(each))) for each in counts])

    left, right = random_sides(most)
    expected = (impurities(left + right) - impurities(left) - impurities(right)).astype(float)
    np.testing.assert_allclose(gain_of(criterion, left, right), expected, 0, 1e-13 * most)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_mirror_image_or_an_absent_class_changes_no_bit(criterion):
    left, right = random_sides(2**50)
    gain = gain_of(criterion, left, right)
    np.testing.assert_array_equal(gain_of(criterion, right, left), gain)
    padded = (np.insert(side, 2, 0, axis=0) for side in (left, right))
    np.testing.assert_array_equal(gain_of(criterion, *padded), gain)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_sides_with_the_same_shares_gain_exactly_nothing(criterion):
    left, _ = random_sides(1000)
    assert not gain_of(criterion, left, 3 * left).any()

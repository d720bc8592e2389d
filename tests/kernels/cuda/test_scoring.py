"""Estimates in float32 must never rule out the cut that exact arithmetic would choose."""

import numpy as np
import pytest

from tests.backends import CPU
from tests.cases import Case
from tests.trees import assert_same_forest

pytestmark = pytest.mark.only_on("cuda")


def nearly_tied(kind, seed):
    """Few distinct values make unlike cuts tie, and differences below float32's break the ties.

    The values are not whole, so that float32 rounds each of those cuts in its own way.
    """
    rng = np.random.default_rng(seed)
    X, coarse = rng.integers(0, 6, (400, 12)).astype(float), rng.integers(0, 3, 400)
    fine = rng.integers(0, 8, 400) * 2.0**-29
    if kind == "weights":
        return Case(
            X, coarse, np.where(np.arange(400) % 50, 1.3 + fine, 1.0), {"criterion": "gini"}
        )
    y = 0.3 * coarse + fine
    if kind == "offset":  # Every moment but one is huge, so float32 cancels to noise.
        y = np.where(np.arange(400) % 25, 1e7 + y, 0.0)
    return Case(X, y, None, {"criterion": "squared_error"})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["targets", "offset", "weights"])
def test_gains_that_float32_cannot_tell_apart(backend, kind, seed):
    case, settings = nearly_tied(kind, seed), {"max_features": None, "random_state": seed}
    assert_same_forest(case.fit(backend, 3, **settings), case.fit(CPU, 3, **settings))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("draws_per_row", [5, 4000])
def test_counts_too_large_to_sum_by_their_bits(backend, criterion, draws_per_row):
    case = nearly_tied("targets", 0)
    case.y = (4 * case.y).astype(int)
    settings = {"criterion": criterion, "max_samples": 400 * draws_per_row, "random_state": 0}
    assert_same_forest(case.fit(backend, 1, **settings), case.fit(CPU, 1, **settings))

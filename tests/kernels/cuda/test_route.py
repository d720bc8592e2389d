"""Packed steps hold float32, and must still send every value where the exact rule does."""

import numpy as np
import pytest

from gpuforest._arrays.place import to_host
from gpuforest._prediction import mean_answers
from tests.backends import CPU
from tests.cases import make_case

pytestmark = pytest.mark.only_on("cuda")


def near_thresholds(forest, X, dtype):
    """Rows that sit on the thresholds, and one number of either width to each side."""
    routes, rng = forest.routes, np.random.default_rng(0)
    rows = X[rng.integers(len(X), size=600)]
    with np.errstate(over="ignore", under="ignore"):
        for column in np.unique(routes.column[routes.column >= 0]):
            own = routes.threshold[routes.column == column]
            own = own, own.astype(np.float32)
            sides = [np.nextafter(each, end) for each in own for end in (-np.inf, np.inf)]
            rows[:, column] = rng.choice(np.concatenate([*own, *sides, [np.nan]]), len(rows))
        return rows.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_padding", [0, 39, 40, 43, 44], ids=lambda n: f"{n + 5} columns")
@pytest.mark.parametrize("packed", [True, False])
def test_values_at_and_beside_thresholds(backend, monkeypatch, dtype, n_padding, packed):
    monkeypatch.setattr("gpuforest._kernels.cuda.route._is_worth_packing", lambda *_: packed)
    kinds = ["distinct", "extreme", "gappy", "some_levels", "distinct"]
    case = make_case(0, "gini", 200, ["constant"] * n_padding + kinds, n_classes=2)
    case.X[:, -1] = 1.7e9 + case.X[:, -1]  # Times in seconds, which float32 cannot tell apart.
    forest = case.train(CPU, 3)._forest
    X = near_thresholds(forest, case.X, dtype)

    def routed(kernels):
        place = kernels.place
        leaves = kernels.find_leaves(forest.at(place), place.put(X))
        return to_host(leaves), to_host(mean_answers(kernels, forest, place.put(X)))

    np.testing.assert_equal(routed(backend.kernel_set()), routed(CPU.kernel_set()))

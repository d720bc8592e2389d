"""Saved forests stay readable. Never edit these states: add new ones for a new version."""

import numpy as np
import pytest
from numpy import inf, nan

from gpuforest._arrays.backend import to_host
from gpuforest._model import version_1
from gpuforest._model.forest import Forest, Units
from gpuforest._prediction import leaf_nodes, mean_predictions
from tests.backends import CPU
from tests.recipes import Trainer

# Tree 0:  x0 <= 0.5, missing right; then on the right, x1 in {2, 5} goes right, all else left.
# Tree 1:  a leaf.
# Tree 2:  x1 in {7} goes left, all else right; then on the right, x0 is missing or not.
ROUTES_1 = {
    "first_split": ("<i8", [0, 2, 2, 4]),
    "column": ("<i4", [0, -2, -2, 0]),
    "threshold": ("<f8", [0.5, 0.0, 1.0, inf]),
    "missing_left": ("?", [False, True, False, False]),
    "children": ("<i4", [-1, 1, -2, -3, -1, 1, -2, -3]),
    "first_level": ("<i8", [0, 2, 3]),
    "levels": ("<i4", [2, 5, 7]),
    "gain": ("<f8", [3.0, 1.0, 2.0, 0.5]),
    "n_rows": ("<i4", [4, 2, 2, 8, 3, 4, 1]),
    "weight": ("<f8", [4.0, 2.0, 2.0, 8.0, 3.0, 4.0, 1.0]),
}
CLASSES_1 = {
    "version": 1,
    "units": (1.0, 1.0),
    "arrays": ROUTES_1
    | {
        "first_value": ("<i8", [0, 1, 2, 3]),
        "label": ("<i4", [0, -1, 1, -1, 1, -1, 0]),
        "values": ("<f8", [[0.5, 0.5], [0.625, 0.375], [0.75, 0.25]]),
        "impurity": ("<f8", []),
    },
}
MEANS_1 = {
    "version": 1,
    "units": (24.0, 0.5),
    "arrays": ROUTES_1
    | {
        "first_value": ("<i8", [0, 3, 4, 7]),
        "label": ("<i4", []),
        "values": ("<f8", [[-1.0], [0.5], [1.0], [0.25], [1.5], [0.125], [0.0]]),
        "impurity": ("<f8", [0.0, 0.25, 0.0, 1.0, 0.0, 0.5, 0.0]),
    },
}

X = np.array([[0.5, 7], [0.6, 5], [inf, 3], [nan, 2], [nan, nan], [-inf, 2]])
LEAVES = [[1, 0, 1], [4, 0, 3], [3, 0, 3], [4, 0, 4], [3, 0, 4], [1, 0, 3]]
PROBABILITIES = np.array([[13, 11], [11, 13], [15, 9], [13, 11], [17, 7], [19, 5]]) / 24
MEANS = [[6], [11], [7], [10], [6], [-5]]


def migrated(state):
    arrays = {name: np.array(values, dtype) for name, (dtype, values) in state["arrays"].items()}
    return version_1.migrate({"_forest": state | {"arrays": arrays}}, ["forest"])[1]["forest"]


def as_forest(stored):
    return Forest(stored["arrays"], Units(*stored["units"]))


@pytest.mark.parametrize(("state", "expected"), [(CLASSES_1, PROBABILITIES), (MEANS_1, MEANS)])
def test_version_1_opens_and_predicts(backend, state, expected):
    forest, kernels, rows = as_forest(migrated(state)), backend.kernel_set(), backend.array(X)
    np.testing.assert_allclose(
        to_host(mean_predictions(kernels, forest, rows)), expected, rtol=1e-14
    )
    assert to_host(leaf_nodes(kernels, forest, rows)).tolist() == LEAVES


def test_version_2_sends_missing_values_apart_from_other_categories(backend):
    stored = migrated(MEANS_1)
    stored["arrays"]["missing_left"][1] = False  # Missing values now go with the set {2, 5}.
    rows = backend.array(np.array([[1, 5], [1, 3], [1, nan]]))
    leaves = leaf_nodes(backend.kernel_set(), as_forest(stored), rows)
    assert to_host(leaves)[:, 0].tolist() == [4, 3, 4]


@pytest.mark.parametrize(("state", "criterion"), [(CLASSES_1, "gini"), (MEANS_1, "squared_error")])
def test_the_migration_gives_the_arrays_of_a_new_fit(state, criterion):
    new = Trainer(CPU, 1, criterion).fit(X, np.arange(6) % 2)._forest.arrays
    dtypes = {name: array.dtype for name, array in migrated(state)["arrays"].items()}
    assert {name: array.dtype for name, array in new.items()} == dtypes

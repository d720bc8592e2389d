"""Saved forests stay readable. Never edit these states: add new ones for a new version."""

import pickle

import numpy as np
import pytest
from numpy import inf, nan

from gpuforest._arrays.backend import to_host
from gpuforest._model.forest import FORMAT_VERSION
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
    "first_category": ("<i8", [0, 2, 3]),
    "categories": ("<i4", [2, 5, 7]),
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
# As before, but missing values go with the set {2, 5}.
SIDES_2 = {"categories_left": ("?", [False, True]), "missing_left": ("?", [False] * 4)}
CLASSES_2, MEANS_2 = (
    state | {"version": 2, "arrays": state["arrays"] | SIDES_2} for state in (CLASSES_1, MEANS_1)
)

X = np.array([[0.5, 7], [0.6, 5], [inf, 3], [nan, 2], [nan, nan], [-inf, 2]])
LEAVES = [[1, 0, 1], [4, 0, 3], [3, 0, 3], [4, 0, 4], [3, 0, 4], [1, 0, 3]]
SHARES = np.array([[13, 11], [11, 13], [15, 9], [13, 11], [17, 7], [19, 5]]) / 24
MEANS = [[6], [11], [7], [10], [6], [-5]]


def unpickled(state):
    """Pickle's opcodes for an object of the class, which also pins where the class is found."""
    arrays = {name: np.array(values, dtype) for name, (dtype, values) in state["arrays"].items()}
    body = pickle.dumps(state | {"arrays": arrays}, protocol=2)[2:-1]
    return pickle.loads(b"\x80\x02cgpuforest._model.forest\nForest\n)\x81" + body + b"b.")


@pytest.mark.parametrize(("state", "answers"), [(CLASSES_1, SHARES), (MEANS_1, MEANS)])
def test_version_1_opens_and_predicts(backend, state, answers):
    forest, kernels, rows = unpickled(state), backend.kernel_set(), backend.array(X)
    np.testing.assert_allclose(
        to_host(mean_predictions(kernels, forest, rows)), answers, rtol=1e-14
    )
    assert to_host(leaf_nodes(kernels, forest, rows)).tolist() == LEAVES


def test_version_2_sends_missing_values_apart_from_other_categories(backend):
    rows = backend.array(np.array([[1, 5], [1, 3], [1, nan]]))
    leaves = leaf_nodes(backend.kernel_set(), unpickled(MEANS_2), rows)
    assert to_host(leaves)[:, 0].tolist() == [4, 3, 4]


@pytest.mark.parametrize(("state", "criterion"), [(CLASSES_2, "gini"), (MEANS_2, "squared_error")])
def test_the_newest_pinned_state_has_the_form_that_a_fit_saves(state, criterion):
    saved = Trainer(CPU, 1, criterion).fit(X, np.arange(6) % 2)._forest.__getstate__()
    assert (saved["version"], set(saved)) == (state["version"], set(state))
    dtypes = {name: np.dtype(dtype) for name, (dtype, _) in state["arrays"].items()}
    assert {name: array.dtype for name, array in saved["arrays"].items()} == dtypes


def test_a_later_version_asks_for_an_upgrade():
    with pytest.raises(ValueError, match="Upgrade gpuforest"):
        unpickled(MEANS_1 | {"version": FORMAT_VERSION + 1})

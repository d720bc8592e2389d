"""Every backend sends rows where a walk through the nodes in Python does."""

import numpy as np
import pytest
from scipy import sparse

from gpuforest._prediction import routing
from tests.backends import CPU
from tests.cases import COLUMNS, make_case, table
from tests.reference_tree import Split, leaf_of
from tests.trees import answers_by_tree, level_order, trees_of


def awkward_rows(model, n_rows, dtype):
    """Fresh rows, with NaN in any column and values on and beside the thresholds."""
    rng = np.random.default_rng(1)
    X = table(rng, n_rows, COLUMNS)
    tests = [node.test for node in level_order(trees_of(model)[0]) if isinstance(node, Split)]
    for row, test in zip(X, tests * 3, strict=False):
        row[test.column] = np.nextafter(test.value, rng.choice([-np.inf, test.value, np.inf]))
    X[rng.random(X.shape) < 0.05] = np.nan
    with np.errstate(over="ignore"):
        return X.astype(dtype)


def on(backend, model):
    return model.set_params(device=backend.device, kernels=backend.kernels)


@pytest.mark.parametrize(("n_rows", "dtype"), [(1, float), (67, np.float32), (300, float)])
@pytest.mark.parametrize("n_classes", [0, 2, 8, 9, 100])
def test_predictions_and_leaves(backend, n_classes, n_rows, dtype):
    criterion = "gini" if n_classes else "squared_error"
    case = make_case(0, criterion, 200, n_classes=n_classes, min_samples_split=4)
    model = on(backend, case.fit(CPU, 7))
    X = awkward_rows(model, n_rows, dtype)

    predictions = backend.call(model.predict_proba if n_classes else model.predict, X)
    expected = answers_by_tree(model, X).mean(axis=0)
    np.testing.assert_allclose(predictions, expected if n_classes else expected[:, 0], 0, 1e-12)
    for root, numbers in zip(trees_of(model), backend.call(model.apply, X).T, strict=True):
        number_of = {id(node): number for number, node in enumerate(level_order(root))}
        assert numbers.tolist() == [number_of[id(leaf_of(root, row))] for row in X.tolist()]


def test_trees_of_one_leaf_among_others(backend):
    X, y = np.arange(4.0)[:, None], np.array([0, 0, 0, 1])
    model = on(backend, CPU.classifier(12).fit(X, y))
    is_split = [isinstance(root, Split) for root in trees_of(model)]
    assert set(is_split) == {False, True}
    assert backend.call(model.apply, X)[[0, 3]].T.tolist() == [[s, 2 * s] for s in is_split]
    assert backend.call(model.predict_proba, X)[3, 1] == pytest.approx(np.mean(is_split))


@pytest.mark.only_on("cpu", "numpy", "cuda", "cupy")
def test_many_rows_on_two_threads_equal_each_row_on_its_own(backend):
    model = make_case(1, "gini", 200).fit(CPU, 5, n_jobs=1)
    X = awkward_rows(model, 101, float)
    probabilities, leaves = model.predict_proba(X), model.apply(X)
    on(backend, model).set_params(n_jobs=2)
    rows = np.random.default_rng(0).integers(0, 101, 40_001)
    np.testing.assert_array_equal(backend.call(model.predict_proba, X[rows]), probabilities[rows])
    np.testing.assert_array_equal(backend.call(model.apply, X[rows]), leaves[rows])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n_categories", [4, 40, 62, 63, 64, 65, 150])
def test_tiles_agree_with_rows_that_are_traversed_in_place(dtype, order, n_categories):
    """The trees reach well below their top levels, and the last tile is not full.

    Sets of the first 63 categories are held as bits, and other sets are searched.
    """
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(2200, 2)), rng.integers(n_categories, size=2200)])
    X[:700:9, 2] = n_categories  # This category is new.
    X[rng.random(X.shape) < 0.1] = np.nan
    model = CPU.regressor(3, categorical_features=[2]).fit(X[700:], rng.normal(size=1500))
    X, routes = X[:700], model._forest.routes
    assert np.diff(routes.first_split).min() > 127
    on_edge = rng.choice(np.flatnonzero(routes.column[:100] >= 0), 700)
    X[np.arange(700), routes.column[on_edge]] = routes.threshold[on_edge]
    X = X.astype(dtype, order=order)
    for method in (model.predict, model.apply):
        one_by_one = np.concatenate([method(part) for part in np.split(X, 35)])
        np.testing.assert_array_equal(method(X), one_by_one)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_value_that_equals_a_rounded_threshold_keeps_its_side(dtype):
    """Neighbouring float64 values share a float32, so many thresholds round to a row's value."""
    rng = np.random.default_rng(0)
    X = 1.0 + rng.integers(0, 400, (1500, 2)) * 2.0**-26
    model = CPU.regressor(2).fit(X, rng.normal(size=1500))
    X = X[:300].astype(dtype)
    np.testing.assert_allclose(model.predict(X), answers_by_tree(model, X).mean(axis=0)[:, 0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_wide_sparse_rows_agree_with_their_dense_copy(monkeypatch, n_classes, dtype):
    """There are missing values, stored zeros, empty rows, and zeros on both sides of splits."""
    monkeypatch.setattr(routing, "NARROW_COLUMNS", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 300)) * (rng.random((1100, 300)) < rng.random(300) ** 8)
    X[rng.random(X.shape) < 0.01], X[::50] = np.nan, 0.0
    rows = sparse.csr_array(X.astype(dtype))
    rows.data[::17] = 0.0
    X, y = rows.toarray(), rng.integers(3, size=1100)
    make = CPU.classifier if n_classes else CPU.regressor
    model, expected = (make(37, oob_score=True, n_jobs=2).fit(each, y) for each in (rows, X))
    name = "oob_decision_function_" if n_classes else "oob_prediction_"
    np.testing.assert_array_equal(getattr(model, name), getattr(expected, name))
    for method in (model.apply, model.predict_proba if n_classes else model.predict):
        for n_rows in (1, 64, 1100):
            np.testing.assert_array_equal(method(rows[-n_rows:]), method(X[-n_rows:]))


@pytest.mark.parametrize("y", [[0, 0, 0, 1], [0, 0, 0, 0]])
def test_wide_sparse_rows_in_trees_of_one_leaf(y):
    X = sparse.csr_array(np.tile(np.arange(4.0)[:, None], routing.NARROW_COLUMNS + 1))
    model = CPU.classifier(12).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(X.toarray()))


@pytest.mark.parametrize("index", [-1, 5000])
def test_a_column_index_outside_wide_sparse_rows_is_refused(index):
    model = CPU.classifier(2, bootstrap=False).fit(sparse.eye_array(4, 5000), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="column index outside"):
        model.predict(sparse.csr_array(([1.0], [index], [0, 1]), (1, 5000)))

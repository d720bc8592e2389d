"""Tables past the reach of small integers, and tables with next to nothing in them."""

import os
import pickle

import numpy as np
import pytest
from scipy import sparse

import gpuforest
from gpuforest import export, inspection
from gpuforest._rules.packing import MAX_CLASSES, MAX_ROWS
from tests.backends import CPU
from tests.trees import assert_same_forest


def one_tree(make, **settings):
    return make(1, bootstrap=False, max_features=None, **settings)


def deep():
    """Each split can only peel off one row."""
    X = sparse.eye_array(1100, dtype=np.float32).toarray()
    return one_tree(CPU.regressor), X, np.arange(1100.0)


def wide():
    """Only the last columns vary."""
    X = np.zeros((8, 66_000), np.float32)
    X[:, -3:] = np.arange(8)[:, None] >> np.arange(3) & 1
    return one_tree(CPU.regressor), X, np.arange(8.0)


def levels():
    X = np.arange(66_000.0)[:, None]
    y = np.where(X[:, 0] >= 65_990, X[:, 0] % 2, 0.0)
    return one_tree(CPU.regressor, categorical_features=[0]), X, y


def classes():
    X = np.arange(900.0)[:, None]
    return one_tree(CPU.classifier), X, np.arange(900) // 3


def one_row():
    return CPU.regressor(2), np.array([[np.nan, 1.0]]), np.array([3.0])


def nothing_varies():
    return CPU.classifier(2), np.tile([np.nan, 5.0], (4, 1)), np.full(4, 7)


@pytest.fixture(scope="module", params=[deep, wide, levels, classes, one_row, nothing_varies])
def fitted(request):
    """A model that returns its targets, some of its rows, and its answers for them."""
    model, X, y = request.param()
    np.testing.assert_array_equal(model.fit(X, y).predict(X), y)
    assert request.param is not deep or model[0].get_depth() == 1099
    rows = X[np.unique(np.r_[0, len(X) // 2, max(0, len(X) - 6) : len(X)])]
    return model, rows, answers(model, rows)


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def test_files_and_pickles(fitted, tmp_path):
    model, X, expected = fitted
    gpuforest.save(model, tmp_path / "model")
    for copy in (gpuforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_same_forest(copy, model)
        np.testing.assert_array_equal(answers(copy, X), expected)


def test_paths_end_in_the_leaves(fitted):
    model, X, _ = fitted
    paths = model[0].decision_path(X).toarray()
    assert [np.flatnonzero(path)[-1] for path in paths] == model.apply(X)[:, 0].tolist()


def test_shap_values_add_up(fitted):
    model, X, expected = fitted
    found = inspection.shap_values(model, X[-2:])
    total = found.values.sum(axis=1) + found.base_values
    np.testing.assert_allclose(total, expected[-2:], atol=1e-7)


def test_proximities_and_importances(fitted):
    model, X, _ = fitted
    leaves = model.apply(X)
    expected = (leaves[:, None] == leaves).mean(axis=2)
    np.testing.assert_array_equal(inspection.proximity(model, X), expected)
    n_splits = sum(tree.get_n_leaves() - 1 for tree in model)
    assert inspection.impurity_importance(model).split_counts.sum() == n_splits
    assert model.feature_importances_.sum() == pytest.approx(min(n_splits, 1))


def test_partial_dependence_on_the_last_column(fitted):
    model, X, _ = fitted
    found = inspection.partial_dependence(model, X, [X.shape[1] - 1])
    moved = X.copy()
    moved[:, -1] = found.grid_values[0][-1]
    np.testing.assert_allclose(found.average[:, -1], answers(model, moved).mean(axis=0))


def test_text_and_graphs_show_every_leaf(fitted):
    model, _, _ = fitted
    tree = model[0]
    assert export.to_graphviz(tree, max_depth=None).count("->") == 2 * tree.get_n_leaves() - 2
    assert len(export.to_text(tree, max_depth=None).splitlines()) >= tree.get_n_leaves()


def test_scikit_learn(fitted):
    model, X, expected = fitted
    if model.is_categorical_.any():
        with pytest.raises(ValueError, match="more than 2,000,000 nodes"):
            export.to_sklearn(model)
        return
    np.testing.assert_allclose(answers(export.to_sklearn(model), export.encode(model, X)), expected)


def test_treelite(fitted):
    model, X, expected = fitted
    predict = pytest.importorskip("treelite").gtil.predict
    found = predict(export.to_treelite(model), export.encode(model, X))
    np.testing.assert_allclose(found.reshape(expected.shape), expected)


def test_onnx(fitted):
    model, X, expected = fitted
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(export.to_onnx(model).SerializeToString())
    dtype = np.float32 if session.get_inputs()[0].type == "tensor(float)" else np.float64
    found = session.run(None, {"X": export.encode(model, X).astype(dtype)})[-1]
    np.testing.assert_allclose(found.reshape(expected.shape), expected, 1e-6)


def test_out_of_bag_analyses_past_column_65_535_and_class_255():
    y = np.arange(2400) % 300
    X = sparse.csr_array((y + 1.0, (np.arange(2400), np.full(2400, 65_999))))
    model = CPU.classifier(3).fit(X, y)
    assert inspection.oob_curve(model, X, y).error_rate[-1] < 0.02


def test_counts_past_255_weigh_their_rows(backend):
    X, y = np.zeros((3, 1)), np.array([1.0, 10.0, 100.0])
    model = backend.fit(backend.regressor(1, max_samples=12_000), X, y)
    (drawn,) = model.estimators_samples_
    assert np.bincount(drawn).min() > 3000
    assert backend.call(model.predict, X[:1]) == pytest.approx(y[drawn].mean(), 1e-12)


def test_targets_and_weights_over_twelve_orders_of_magnitude(backend):
    """Pairs of rows that cannot be parted, so that each leaf holds a weighted mean."""
    X, y = (np.arange(14) // 2)[:, None] * 1.0, np.geomspace(1e-6, 1e6, 14)
    for weights in (y, y[::-1].copy(), np.tile([1e-6, 1e6], 7)):
        model = backend.fit(one_tree(backend.regressor), X, y, weights)
        means = np.average(y.reshape(7, 2), axis=1, weights=weights.reshape(7, 2))
        np.testing.assert_allclose(backend.call(model.predict, X[::2]), means, 1e-9)
    shares = backend.fit(backend.classifier(1, bootstrap=False), X, np.arange(14) % 2, weights)
    np.testing.assert_allclose(backend.call(shares.predict_proba, X[:1])[0], [1e-12, 1], 1e-5)


@pytest.mark.parametrize(
    "name", [name for name in gpuforest.__all__ if hasattr(getattr(gpuforest, name), "predict")]
)
@pytest.mark.parametrize("X", [[[1.0]], [[np.nan]] * 3, [[2.0, np.nan]] * 3], ids=str)
def test_every_estimator_on_a_table_that_says_nothing(name, X):
    model, y, given, expected = getattr(gpuforest, name)(random_state=0), [1] * len(X), {}, 1
    model.set_params(**{"n_estimators": 3} if hasattr(model, "n_estimators") else {})
    if name == "RandomSurvivalForest":  # Every row fails at once, which is a hazard of 1.
        y = [(True, 5.0)] * len(X)
    if name == "CausalForest":  # Each leaf holds one row, and the trees hold both treatments.
        model.set_params(n_estimators=40)
        given, expected = {"treatment": np.arange(len(X)) % 2, "propensity": 0.5}, 0
    if name in ("HonestForestRegressor", "CausalForest") and len(X) == 1:
        with pytest.raises(ValueError, match=r"at least 2 rows|treatment is constant"):
            model.fit(X, y, **given)
        return
    assert model.fit(X, y, **given).predict(np.nan_to_num(X) + 1).tolist() == [expected] * len(X)


@pytest.mark.parametrize("unit", [2.0**-1000, 2.0**1020])
def test_scores_do_not_depend_on_the_units(unit):
    X, y = np.arange(60.0)[:, None], np.sin(np.arange(60) / 5)

    def scores(unit):
        model = CPU.regressor(40, oob_score=True).fit(X, y * unit)
        weights, classifier = (y + 2) * unit, CPU.classifier(1, max_depth=1).fit(X, y > 0)
        return (
            model.oob_score_,
            model.score(X, y * unit, weights),
            classifier.score(X, y > 0, weights),
        )

    assert scores(unit) == pytest.approx(scores(1.0), 1e-12)


def test_settings_as_narrow_or_vast_integers():
    X, y = np.arange(300.0)[:, None], np.arange(300.0)
    settings = {"n_estimators": 100, "n_jobs": 2, "min_samples_leaf": 70, "max_leaf_nodes": 100}
    narrow = {name: np.int8(value) for name, value in settings.items()}
    model = CPU.regressor(**narrow, max_features=10**400, max_depth=10**400).fit(X, y)
    expected = CPU.regressor(**settings).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))


def test_too_many_rows_classes_or_draws_are_refused_with_the_limit():
    with pytest.raises(ValueError, match=f"{MAX_ROWS:,}"):
        CPU.regressor().fit(np.broadcast_to(0.0, (MAX_ROWS + 1, 1)), [0])
    with pytest.raises(ValueError, match=f"{MAX_CLASSES:,}"):
        CPU.classifier().fit(np.zeros((MAX_CLASSES + 1, 1)), np.arange(MAX_CLASSES + 1))
    with pytest.raises(ValueError, match="the most is 12,288"):
        CPU.regressor(max_samples=12_289).fit(np.zeros((3, 1)), [0, 1, 2])
    with pytest.raises(ValueError, match="the limit is"):
        CPU.regressor().fit(sparse.csr_array((2, 2**31 + 5)), [0, 1])
    with pytest.raises(ValueError, match="n_estimators"):
        CPU.regressor(10**12).fit([[0], [1]], [0, 1])


slow = pytest.mark.skipif(not os.environ.get("GPUFOREST_SLOW"), reason="set GPUFOREST_SLOW=1")


@slow
def test_more_than_2_to_the_31_cells():
    """All that there is to learn lies past cell 2**31. Untouched zeros take no memory."""
    X, y = np.zeros((2**21 + 2048, 1024), np.float32, order="F"), np.zeros(2**21 + 2048)
    X[-1000:, -1] = y[-1000:] = np.arange(1000) % 4
    model = CPU.regressor(1, max_features=None).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)
    assert model.feature_importances_[-1] == 1
    assert inspection.oob_curve(model, X, y).loss[-1] == 0

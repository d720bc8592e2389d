import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.tree import export_text, plot_tree

import gpuforest
from gpuforest.export import _sklearn_tree, encode, to_sklearn
from tests.export.models import one_regression_tree, one_tree

KINDS = [
    name + task
    for name in ("RandomForest", "ExtraTrees", "BaggedTrees", "DecisionTree")
    for task in ("Classifier", "Regressor")
]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(240, 4)).astype(np.float32)
Y = X[:, 0] + X[:, 1] * X[:, 2]
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [-0.5, 0.5])]
X[RANDOM.random(X.shape) < 0.1] = np.nan

needs_categories = pytest.mark.skipif(
    not _sklearn_tree.HAS_CATEGORIES, reason="needs scikit-learn 1.10"
)


def fitted(kind, X=X, y=None, **settings):
    model = getattr(gpuforest, kind)(random_state=0, device="cpu", **settings)
    if "n_estimators" in model.get_params():
        model.n_estimators = 6
    default = LABELS if is_classifier(model) else Y
    return model.fit(X[:160], (default if y is None else y)[:160])


def assert_exact(model, X):
    """Returns the export, after a trip through pickle."""
    pickled = pickle.dumps(to_sklearn(model))
    assert b"gpuforest" not in pickled
    exported, matrix = pickle.loads(pickled), encode(model, X)
    for method in ("apply", "predict", "predict_proba", "score_samples", "decision_function"):
        if hasattr(exported, method):
            theirs = side_by_side(getattr(exported, method)(matrix))
            ours = side_by_side(getattr(model, method)(X))
            if ours.dtype.kind == "f":
                assert_allclose(theirs, ours, rtol=1e-12, atol=1e-14, strict=True)
            else:
                assert_array_equal(theirs, ours)
    return exported


def side_by_side(answer):
    return np.hstack(answer) if isinstance(answer, list) else answer


@pytest.mark.parametrize("kind", KINDS)
def test_each_estimator(kind):
    model = fitted(kind, min_samples_leaf=2)
    exported = assert_exact(model, X)
    assert type(exported).__name__ == kind.replace("BaggedTrees", "RandomForest")
    assert exported.min_samples_leaf == 2
    assert_allclose(exported.feature_importances_, model.feature_importances_, 1e-6)
    clone(exported).fit(X, model.predict(X))


@pytest.mark.parametrize("kind", KINDS)
def test_several_outputs(kind):
    y = np.stack([np.digitize(Y, [-0.5, 0.5]), 5 + (Y > 1)], axis=1)
    assert_exact(fitted(kind, y=y, max_depth=4), X)


@pytest.mark.parametrize(
    ("kind", "y", "settings"),
    [
        ("RandomForestClassifier", LABELS, {"voting": "hard", "max_depth": 3}),
        ("RandomForestClassifier", LABELS, {"criterion": "misclassification"}),
        ("RandomForestClassifier", LABELS, {"class_weight": "balanced_subsample"}),
        ("RandomForestClassifier", np.ones(240), {}),
        ("RandomForestRegressor", np.exp(Y), {"criterion": "poisson"}),
        ("RandomForestRegressor", Y, {"monotonic_cst": [1, 0, 0, 0]}),
        ("DecisionTreeClassifier", Y > 0, {"monotonic_cst": [1, 0, 0, 0]}),
        ("IsolationForest", Y, {}),
        ("IsolationForest", Y, {"contamination": 0.1, "max_samples": 50, "bootstrap": True}),
        ("IsolationForest", Y, {"max_features": 0.5}),
    ],
)
def test_settings(kind, y, settings):
    assert_exact(fitted(kind, y=y, **settings), X)


def test_a_forest_from_any_backend(backend):
    assert_exact(backend.fit(backend.regressor(2, max_depth=3), X, Y), X)


def test_every_float32_takes_the_same_side():
    single = np.finfo(np.float32)
    marks = [0.0, 1e-50, single.smallest_subnormal, 3e-45, single.tiny, 0.1, 1.0, 1 + 2.0**-23]
    marks += [1 + 2.0**-22, 1 + 2.0**-40, 2.0**24 + 1, single.max, 1e39, 1e300, np.inf]
    marks = np.array(marks, np.float64)
    values = np.append(np.unique([-marks, marks]), np.nan)
    model = one_regression_tree(values[:, None], np.arange(len(values)))
    tree = to_sklearn(model).estimators_[0].tree_
    with np.errstate(over="ignore"):
        probes = np.concatenate([values, model._forest.routes.threshold]).astype(np.float32)
        probes = np.concatenate([probes, *(np.nextafter(probes, end) for end in (-np.inf, np.inf))])
    assert_array_equal(tree.apply(probes[:, None]), model.apply(probes[:, None])[:, 0])
    assert_array_equal(tree.threshold.astype(np.float32), tree.threshold)


def table_of_levels(n_levels):
    number = np.arange(800) % n_levels
    y = np.random.default_rng(1).integers(0, 3, n_levels)[number]
    table = {"v": np.arange(800) % 3, "port": [f"port {n}" for n in number[:-9]] + [None] * 9}
    return table, y


@needs_categories
@pytest.mark.parametrize("n_levels", [2, 40, 256])
@pytest.mark.parametrize("kind", ["RandomForestClassifier", "DecisionTreeRegressor"])
def test_categories(kind, n_levels):
    table, y = table_of_levels(n_levels)
    model = getattr(gpuforest, kind)(random_state=0, max_depth=4).fit(table, y)
    exported = assert_exact(model, table_of_levels(300)[0])
    strangers = exported.predict([[1, number] for number in (-1, 0.5, n_levels, 256, 1e30)])
    assert (strangers == model.predict({"v": 1, "port": None})).all()


@needs_categories
def test_an_isolation_forest_with_categories():
    model = gpuforest.IsolationForest(n_estimators=3, random_state=0).fit(table_of_levels(9)[0])
    assert_exact(model, table_of_levels(12)[0])


@needs_categories
def test_too_many_levels_are_refused():
    with pytest.raises(ValueError, match=r"'port'.* at most 256 levels.* has 257"):
        to_sklearn(one_tree(*table_of_levels(257), max_depth=3))


def test_categories_are_refused_where_scikit_learn_has_none(monkeypatch):
    table, y = table_of_levels(300)
    assert_exact(one_tree(table, y, categorical_features=None), table)
    assert_exact(one_tree(table, table["v"] * 0), table)
    monkeypatch.setattr(_sklearn_tree, "HAS_CATEGORIES", False)
    with pytest.raises(ValueError, match=r"categorical splits on column 'port'.* have none"):
        to_sklearn(one_tree(table, y, max_depth=3))


def test_sums_that_would_overflow_are_refused():
    with pytest.raises(ValueError, match="would overflow"):
        to_sklearn(fitted("RandomForestRegressor", y=np.full(240, 1e308)))


def test_isolation_trees_of_unequal_samples_are_refused():
    model = fitted("IsolationForest", warm_start=True)
    assert_exact(model.set_params(n_estimators=7).fit(X[80:]), X)
    with pytest.raises(ValueError, match="samples of different sizes"):
        to_sklearn(model.set_params(n_estimators=8).fit(X))


def test_the_export_shares_nothing_with_the_model():
    model = fitted("RandomForestClassifier")
    before, exported = model.predict(X), to_sklearn(model)
    exported.classes_[:] = "x"
    exported.estimators_[0].tree_.value[:] = 0
    assert_array_equal(model.predict(X), before)


def test_the_drawing_tools_of_scikit_learn():
    tree = to_sklearn(one_tree([[0], [3]], ["a", "b"])).estimators_[0]
    assert "gust <= 1.50" in export_text(tree, feature_names=["gust"])
    figure = pytest.importorskip("matplotlib.figure").Figure()
    pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    assert "x[0] <= 1.5\ngini = 0.5" in plot_tree(tree, ax=figure.subplots())[0].get_text()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", KINDS[:4])
def test_shap_values_add_up_to_the_prediction(kind):
    shap = pytest.importorskip("shap")
    model = fitted(kind)
    explained = shap.TreeExplainer(to_sklearn(model))(X)
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, expected, atol=1e-9)

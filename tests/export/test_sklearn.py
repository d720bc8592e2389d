import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.tree import export_text, plot_tree

import gpuforest
from gpuforest.export import _sklearn_tree, encode, to_sklearn
from gpuforest.inspection import shap_values
from tests.export.models import (
    KINDS,
    LABELS,
    X,
    Y,
    fitted,
    one_regression_tree,
    one_tree,
    table_of_categories,
)

needs_categories = pytest.mark.skipif(
    not _sklearn_tree.HAS_CATEGORIES, reason="needs scikit-learn 1.10"
)


def assert_exact(model, X, **options):
    """Returns the export, after a trip through pickle."""
    pickled = pickle.dumps(to_sklearn(model, **options))
    assert b"gpuforest" not in pickled
    exported, matrix = pickle.loads(pickled), encode(model, X)
    for method in ("apply", "predict", "predict_proba", "score_samples", "decision_function"):
        is_renumbered = method == "apply" and model._forest.routes.categories.size and not options
        if hasattr(exported, method) and not is_renumbered:
            theirs = side_by_side(getattr(exported, method)(matrix))
            ours = side_by_side(getattr(model, method)(X))
            if ours.dtype.kind == "f":
                assert_allclose(theirs, ours, rtol=1e-12, atol=1e-14, strict=True)
            else:
                assert_array_equal(theirs, ours)
    return exported


def side_by_side(prediction):
    return np.hstack(prediction) if isinstance(prediction, list) else prediction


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
        ("RandomForestClassifier", np.arange(240) % 70, {"min_samples_leaf": 2}),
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
    tree = to_sklearn(model, allow_rounding=True).estimators_[0].tree_
    with np.errstate(over="ignore"):
        probes = np.concatenate([values, model._forest.routes.threshold]).astype(np.float32)
        probes = np.concatenate([probes, *(np.nextafter(probes, end) for end in (-np.inf, np.inf))])
    assert_array_equal(tree.apply(probes[:, None]), model.apply(probes[:, None])[:, 0])
    assert_array_equal(tree.threshold.astype(np.float32), tree.threshold)


@needs_categories
@pytest.mark.parametrize("n_categories", [2, 40, 255])
@pytest.mark.parametrize("kind", ["RandomForestClassifier", "DecisionTreeRegressor"])
@pytest.mark.filterwarnings("ignore:Column 'port' holds values that are nearly all new")
def test_categories(kind, n_categories):
    table, y = table_of_categories(n_categories)
    model = getattr(gpuforest, kind)(random_state=0, max_depth=4).fit(table, y)
    exported = assert_exact(model, table_of_categories(300)[0], categories="native")
    strangers = exported.predict([[1, number] for number in (-1, 0.5, n_categories + 1, 256, 1e30)])
    assert (strangers == model.predict({"v": 1, "port": None})).all()


@needs_categories
def test_an_isolation_forest_with_categories():
    model = gpuforest.IsolationForest(n_estimators=3, random_state=0).fit(table_of_categories(9)[0])
    assert_exact(model, table_of_categories(12)[0], categories="native")
    with pytest.raises(ValueError, match=r"lengthen the paths.*categories='native'"):
        to_sklearn(model)


@pytest.mark.parametrize(
    "options", [{}, pytest.param({"categories": "native"}, marks=needs_categories)]
)
def test_new_categories_and_missing_values_part_ways(options):
    model = gpuforest.RandomForestRegressor(6, max_depth=4, random_state=0).fit(
        *table_of_categories(7)
    )
    table = {"v": [0, 1, 2] * 2, "port": ["new"] * 3 + [None] * 3}
    new, missing = model.predict(table).reshape(2, 3)
    assert (new != missing).any()
    assert_exact(model, table, **options)


def test_a_column_that_had_no_missing_value_needs_no_branch_for_new_categories():
    model = one_regression_tree({"port": ["a", "a", "b"] * 9}, [0, 0, 1] * 9)
    assert assert_exact(model, {"port": ["a", "b", "new"]})[0].tree_.node_count == 3


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::DeprecationWarning")
def test_shap_reads_an_isolation_forest_with_ordered_categories():
    shap = pytest.importorskip("shap")
    model = gpuforest.IsolationForest(n_estimators=3, random_state=0, categorical_features=None)
    model.fit(table := table_of_categories(9)[0])
    explainer = shap.TreeExplainer(assert_exact(model, table_of_categories(12)[0]))
    assert_allclose(
        explainer(encode(model, table)).values, shap_values(model, table).values, 0, 1e-5
    )


@needs_categories
def test_too_many_categories_are_refused():
    with pytest.raises(ValueError, match=r"'port'.* at most 256 categories.* has 257"):
        to_sklearn(one_tree(*table_of_categories(257), max_depth=3), categories="native")


def test_categories_are_refused_where_scikit_learn_has_none(monkeypatch):
    table, y = table_of_categories(300)
    assert_exact(one_tree(table, y, categorical_features=None), table)
    assert_exact(one_tree(table, table["v"] * 0), table)
    monkeypatch.setattr(_sklearn_tree, "HAS_CATEGORIES", False)
    with pytest.raises(ValueError, match=r"categorical splits on column 'port'.* have none"):
        to_sklearn(one_tree(table, y, max_depth=3), categories="native")


def two_columns_of_levels(n_categories):
    table, y = table_of_categories(n_categories)
    berth = np.random.default_rng(2).integers(0, 4, len(y))
    return table | {"berth": list(map(str, berth))}, (y + berth * table["v"]) % 3


@pytest.mark.parametrize("n_categories", [1, 2, 7, 300])
@pytest.mark.parametrize("kind", ["ExtraTreesClassifier", "DecisionTreeRegressor"])
@pytest.mark.filterwarnings("ignore:Column 'port' holds values that are nearly all new")
def test_category_sets_as_thresholds(kind, n_categories):
    table, y = two_columns_of_levels(n_categories)
    model = getattr(gpuforest, kind)(random_state=0, max_depth=3 if n_categories < 300 else 1)
    exported = assert_exact(model.fit(table, y), two_columns_of_levels(310)[0])
    assert_allclose(exported.feature_importances_, model.feature_importances_, atol=1e-9)
    for tree in (each.tree_ for each in getattr(exported, "estimators_", [exported])):
        split = np.flatnonzero(tree.children_left >= 0)
        totals = tree.value * tree.weighted_n_node_samples[:, None, None]
        below = totals[tree.children_left[split]] + totals[tree.children_right[split]]
        assert_allclose(totals[split], below)
        assert tree.max_depth == tree.compute_node_depths().max() - 1


def test_too_many_copies_are_refused(monkeypatch):
    model = gpuforest.DecisionTreeClassifier(max_depth=4).fit(*two_columns_of_levels(9))
    n_added = to_sklearn(model).tree_.node_count - model.tree_.node_count
    monkeypatch.setattr(_sklearn_tree, "MOST_ADDED_NODES", n_added)
    to_sklearn(model)
    monkeypatch.setattr(_sklearn_tree, "MOST_ADDED_NODES", n_added - 1)
    with pytest.raises(ValueError, match=r"categorical splits.*would add more than"):
        to_sklearn(model)
    with pytest.raises(ValueError, match="categories must be"):
        to_sklearn(model, categories="sets")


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


def expectation(tree, row, known, node=0):
    """The tree's prediction where only the `known` columns of the row are seen."""
    children = tree.children_left[node], tree.children_right[node]
    if children[0] < 0:
        return tree.value[node, 0, 0]
    if tree.feature[node] not in known:
        predictions = [expectation(tree, row, known, child) for child in children]
        return np.average(predictions, weights=tree.weighted_n_node_samples[list(children)])
    value = row[tree.feature[node]]
    if np.isnan(value):
        return expectation(tree, row, known, children[1 - tree.missing_go_to_left[node]])
    if tree.is_categorical[node]:
        codes, go_left = tree.level_set(node)
        return expectation(tree, row, known, children[(value in codes) != go_left])
    return expectation(tree, row, known, children[int(value > tree.threshold[node])])


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::DeprecationWarning")
def test_shap_reads_categories_as_the_model_does():
    shap = pytest.importorskip("shap")
    table, y = two_columns_of_levels(9)
    model = gpuforest.DecisionTreeRegressor(max_depth=5, random_state=0).fit(table, y)
    rows = encode(model, table)[-18:]
    expected = np.zeros(rows.shape)
    for row, values in zip(rows, expected, strict=True):
        for order in itertools.permutations(range(3)):
            steps = [expectation(model.tree_, row, order[:count]) for count in range(4)]
            values[list(order)] += np.diff(steps) / 6
    assert_allclose(shap.TreeExplainer(to_sklearn(model))(rows).values, expected, atol=1e-9)

import itertools
import math

import numpy as np
import pytest
from scipy import sparse, special

import gpuforest
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest.export import encode, to_sklearn
from gpuforest.inspection import shap_values
from tests.backends import BACKENDS
from tests.inspection.effects import (
    each_kind,
    fitted,
    moved,
    predictions,
    raw_frame,
    without_compiler,
)


def goes_left(tree, node, row):
    value = row[tree.feature[node]]
    if tree.is_categorical[node] and not np.isnan(value):
        codes, go_left = tree.level_set(node)
        return (value in codes) == go_left
    return tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]


def expectation(tree, values, row, known, node=0):
    left, right = tree.children_left[node], tree.children_right[node]
    if left < 0:
        return values[node]
    if tree.feature[node] in known:
        return expectation(tree, values, row, known, left if goes_left(tree, node, row) else right)
    weight = tree.weighted_n_node_samples
    both = (weight[child] * expectation(tree, values, row, known, child) for child in (left, right))
    return sum(both) / weight[node]


def by_definition(model, row):
    """The Shapley values (columns, outputs), from every subset of the columns."""
    n = len(row)
    subsets = [frozenset(s) for k in range(n + 1) for s in itertools.combinations(range(n), k)]
    trees, total = [each.tree_ for each in getattr(model, "estimators_", [model])], 0.0
    for tree in trees:
        values = tree.value[:, np.arange(tree.max_n_classes) < tree.n_classes[:, None]]
        if getattr(model, "voting", "soft") == "hard":
            values = np.eye(values.shape[1])[values.argmax(axis=1)]
        worth = {known: expectation(tree, values, row, known) for known in subsets}
        total += np.array(
            [
                sum(
                    (worth[known | {column}] - worth[known]) / n / math.comb(n - 1, len(known))
                    for known in subsets
                    if column not in known
                )
                for column in range(n)
            ]
        )
    return total / len(trees)


def assert_sums_to_prediction(model, X, result):
    total, expected = (
        to_host(result.values).sum(axis=1) + to_host(result.base_values),
        predictions(model, X),
    )
    np.testing.assert_allclose(total.reshape(expected.shape), expected, rtol=1e-11, atol=1e-11)


@each_kind
def test_values_are_those_of_the_definition(backend, kind):
    model, X = fitted(kind, backend)
    X = np.vstack([X[:4], [np.nan] * 4, [np.inf, -np.inf, 0, 99]])
    given = backend.array(X)
    result = shap_values(model, given)
    assert backend_of(result.values) == backend_of(result.base_values) == backend_of(given)
    expected = np.array([by_definition(model, row) for row in encode(model, X)])
    if kind in ("regressor", "isolation", "no_split"):
        expected = expected[:, :, 0]
    np.testing.assert_allclose(to_host(result.values), expected, atol=1e-10, strict=True)
    assert len(result.output_names) == np.atleast_3d(expected).shape[2]
    assert_sums_to_prediction(model, X, result)


@each_kind
def test_plain_python_gives_the_values_of_the_definition(monkeypatch, kind):
    model, X = fitted(kind, BACKENDS["numpy"])
    without_compiler(monkeypatch)
    values = np.atleast_3d(shap_values(model, X[:2]).values)
    expected = [by_definition(model, row) for row in encode(model, X[:2])]
    np.testing.assert_allclose(values, expected, atol=1e-10)


def along_a_chain(tree, row):
    """Leaf by leaf, for a tree with no column twice on a path. No term of any sum is negative."""
    result, paths = np.zeros(len(row)), {0: []}
    for node in range(tree.node_count):
        path, weight = paths.pop(node), tree.weighted_n_node_samples
        if tree.children_left[node] >= 0:
            for child, is_left in (tree.children_left[node], 1), (tree.children_right[node], 0):
                taken = float(goes_left(tree, node, row) == is_left)
                paths[child] = [*path, (tree.feature[node], taken, weight[child] / weight[node])]
            continue
        (columns, taken, fractions), depth = np.array(path).T, len(path)
        by_size = np.zeros((depth, depth))  # For each column left out, the subsets of the others.
        by_size[:, 0] = 1
        for at in range(depth):
            kept = by_size[at].copy()
            by_size = fractions[at] * by_size + taken[at] * np.roll(by_size, 1, axis=1)
            by_size[at] = kept
        weighted = by_size @ (1 / depth / special.comb(depth - 1, np.arange(depth)))
        result[columns.astype(int)] += tree.value[node, 0, 0] * (taken - fractions) * weighted
    return result


@pytest.mark.parametrize("depth", [60, 110])
def test_deep_trees_lose_no_accuracy(backend, depth):
    X, rng = np.eye(depth + 1)[:, :depth], np.random.default_rng(0)
    model = gpuforest.DecisionTreeRegressor(random_state=0)
    model.fit(X, rng.normal(size=depth + 1), 10 ** rng.uniform(-3, 3, depth + 1))
    assert model.get_depth() == depth
    rows = np.vstack([np.zeros(depth), rng.random(depth) < 0.5])
    values = to_host(shap_values(moved(model, backend), backend.array(rows)).values)
    expected = [along_a_chain(model.tree_, row) for row in rows]
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_agrees_with_the_shap_package(n_classes):
    shap = pytest.importorskip("shap")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 9)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=600)
    X[rng.random(X.shape) < 0.05] = np.nan
    kind = gpuforest.RandomForestClassifier if n_classes else gpuforest.RandomForestRegressor
    model = kind(5, random_state=0).fit(X, y.astype(int) % n_classes if n_classes else y)
    ours, theirs = shap_values(model, X[:150]), shap.TreeExplainer(to_sklearn(model))(X[:150])
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-9, strict=True)
    np.testing.assert_allclose(ours.base_values, theirs.base_values, atol=1e-9, strict=True)


@pytest.mark.only_on("cpu", "cuda")
def test_more_classes_than_bits_in_a_word(backend):
    X = np.random.default_rng(0).normal(size=(210, 3))
    model = gpuforest.RandomForestClassifier(2, max_depth=7, random_state=0)
    moved(model.fit(X, np.arange(210) % 70), backend)
    result = shap_values(model, backend.array(X[:1]))
    np.testing.assert_allclose(to_host(result.values)[0], by_definition(model, X[0]), atol=1e-13)


def test_a_small_budget_changes_nothing(backend):
    model, X = fitted("regressor", backend)
    whole = to_host(shap_values(model, backend.array(X[:9])).values)
    model.set_params(max_memory=5000)
    in_pieces = to_host(shap_values(model, backend.array(X[:9])).values)
    np.testing.assert_allclose(in_pieces, whole, atol=1e-10)


@pytest.mark.parametrize("n_rows", [1, 300])
def test_threads_share_out_rows_or_trees(monkeypatch, n_rows):
    monkeypatch.setattr("gpuforest._estimators.placement._WALKS_FOR_THREADS", 0)
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = gpuforest.RandomForestRegressor(5, random_state=0).fit(X, X.prod(axis=1))
    one, three = (shap_values(model.set_params(n_jobs=n), X[:n_rows]).values for n in (1, 3))
    np.testing.assert_allclose(three, one, atol=1e-13)


def test_sparse_rows_are_explained_like_dense_ones(backend):
    X = sparse.random_array((80, 30), density=0.2, format="csr", rng=0)
    model = moved(gpuforest.RandomForestRegressor(3, random_state=0).fit(X, X.sum(axis=1)), backend)
    result, dense = shap_values(model, X[:5]), X[:5].toarray()
    np.testing.assert_array_equal(result.values, shap_values(model, dense).values)
    np.testing.assert_array_equal(result.data, dense)
    assert_sums_to_prediction(model, dense, result)


def test_a_raw_frame_comes_back_in_its_own_terms():
    frame, y = raw_frame()
    model = gpuforest.RandomForestRegressor(5, random_state=0).fit(frame, y)
    result = shap_values(model, frame[frame.columns[::-1]])
    assert_sums_to_prediction(model, frame, result)
    assert list(result.feature_names) == list(frame)
    assert list(result.feature_names[result.is_categorical]) == ["town"]
    for name in frame.columns.drop("town"):
        np.testing.assert_array_equal(result.feature_values(name), frame[name].to_numpy())
    assert list(result.feature_values(1)) == list(frame.town.to_numpy(object, na_value=None))


def test_a_quantile_forest_is_explained_by_its_mean():
    frame, y = raw_frame()
    model = gpuforest.RandomForestQuantileRegressor(5, min_samples_leaf=3, random_state=0)
    result = shap_values(model.fit(frame, y), frame)
    means = model.predict(frame, quantiles="mean")
    np.testing.assert_allclose(result.values.sum(axis=1) + result.base_values, means, rtol=1e-12)


def test_a_result_that_cannot_fit_is_refused_at_once(monkeypatch):
    model = gpuforest.DecisionTreeRegressor().fit(np.eye(3), [1, 2, 3])
    monkeypatch.setattr("gpuforest._arrays.backend._free_host_bytes", lambda: 100)
    with pytest.raises(ValueError, match="fewer rows"):
        shap_values(model, np.eye(3))


def test_progress_shows_when_asked(capsys):
    model = gpuforest.RandomForestRegressor(3).fit(np.eye(3), [1, 2, 3])
    shap_values(model, np.eye(3))
    assert not capsys.readouterr().err
    shap_values(model, np.eye(3), verbose=True)
    assert "3/3" in capsys.readouterr().err

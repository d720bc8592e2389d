import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn import inspection

import gpuforest
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest.inspection import partial_dependence
from tests.backends import BACKENDS
from tests.inspection.effects import (
    each_kind,
    fitted,
    moved,
    predictions,
    raw_frame,
    without_compiler,
)


def by_brute_force(model, X, columns, grid_values, weights=None):
    means = []
    for point in itertools.product(*grid_values):
        changed = X.copy()
        for column, value in zip(columns, point, strict=True):
            changed[column if isinstance(column, str) else (..., column)] = value
        means.append(np.average(predictions(model, changed), axis=0, weights=weights))
    means = np.array(means).T.reshape(-1, *map(len, grid_values))
    return means[1:] if getattr(model, "n_classes_", 0) == 2 else means


def assert_equals_brute_force(result, *arguments, weights=None):
    expected = by_brute_force(*arguments, result.grid_values, weights)
    np.testing.assert_allclose(to_host(result.average), expected, 1e-12, 1e-11, strict=True)
    assert len(result.output_names) == len(expected)


@each_kind
def test_each_kind_of_model(backend, kind):
    model, X = fitted(kind, backend)
    result = partial_dependence(model, backend.array(X), [0, 3], grid_resolution=5)
    assert backend_of(result.average) == backend_of(backend.array(X))
    assert_equals_brute_force(result, model, X, [0, 3])


@each_kind
def test_plain_python_equals_brute_force(monkeypatch, kind):
    model, X = fitted(kind, BACKENDS["numpy"])
    without_compiler(monkeypatch)
    result = partial_dependence(model, X, [0, 3], sample_weight=np.arange(60), grid_resolution=3)
    assert_equals_brute_force(result, model, X, [0, 3], weights=np.arange(60))


@pytest.mark.parametrize("columns", [[0], [3], [1, 0], [3, 2]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_and_two_columns_with_weights(backend, columns, dtype):
    model, X = fitted("regressor", backend)
    X, weights = X.astype(dtype), np.arange(60) % 4 * 1e300
    result = partial_dependence(
        model, backend.array(X), columns, sample_weight=weights, grid_resolution=7
    )
    assert_equals_brute_force(result, model, X.astype(float), columns, weights=weights / 1e300)


def test_own_points_keep_their_order_and_may_be_missing(backend):
    model, X = fitted("impure_leaves", backend)
    points = {0: [1.0, np.nan, -np.inf, 0.2, 1.0], 1: [2.0, -1.0, np.inf, 0.0]}
    result = partial_dependence(model, backend.array(X), (0, 1), custom_values=points)
    np.testing.assert_equal(result.grid_values, list(points.values()))
    assert_equals_brute_force(result, model, X, [0, 1])


def test_sparse_rows_a_few_at_a_time(backend):
    X = sparse.random_array((90, 12), density=0.3, format="csc", rng=0)
    model = moved(gpuforest.RandomForestRegressor(3, random_state=0).fit(X, X.sum(axis=1)), backend)
    result = partial_dependence(model.set_params(max_memory=20_000, n_jobs=2), X, 4)
    assert_equals_brute_force(result, model, X.toarray(), [4])


@pytest.mark.only_on("cpu", "cuda")
def test_many_rows_in_either_memory_order(backend):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    model = gpuforest.RandomForestRegressor(2, random_state=0).fit(X, 3 * X[:, 0] + X.prod(axis=1))
    X[rng.random(X.shape) < 0.02] = np.nan
    for rows in X, np.asfortranarray(X):
        result = partial_dependence(
            moved(model, backend), backend.array(rows), 0, grid_resolution=20
        )
        assert_equals_brute_force(result, model, X, [0])


@pytest.mark.parametrize("kind", ["regressor", "binary", "impure_leaves"])
def test_grid_and_shape_are_those_of_scikit_learn(backend, kind):
    model, X = fitted(kind, backend)
    X = X[~np.isnan(X).any(axis=1)]
    settings = {"grid_resolution": 7, "percentiles": (0, 1)}  # Its versions differ at others.
    ours = partial_dependence(model, X, [0, 2], **settings)
    model.set_params(kernels="compiled", device="cpu")
    theirs = inspection.partial_dependence(model, X, [0, 2], **settings)
    for name in ("grid_values", "average"):
        for own, other in zip(ours[name], theirs[name], strict=True):
            np.testing.assert_allclose(own, other, atol=1e-10, strict=True)


@pytest.fixture(scope="module")
def on_frame():
    frame, y = raw_frame()
    return gpuforest.RandomForestRegressor(5, random_state=0).fit(frame, y), frame


@pytest.mark.parametrize("names", [["town", "day"], ["grade", "wait"], ["serial", "key"], ["size"]])
def test_a_raw_frame(on_frame, names):
    result = partial_dependence(*on_frame, names, grid_resolution=5)
    assert list(result.feature_names) == names
    assert_equals_brute_force(result, *on_frame, names)


def test_grids_are_in_real_values(on_frame):
    def points(name, **settings):
        return partial_dependence(*on_frame, name, **settings).grid_values[0]

    assert sorted(points("town")) == ["Lima", "Oslo", "Pune"]
    assert sorted(points("town", grid_resolution=2)) == ["Lima", "Oslo"]
    assert list(points("grade")) == ["lo", "hi"]
    assert points("key").tolist() == [-(2**62), 2**62, 2**62 + 1]
    np.testing.assert_array_equal(points("wait"), np.arange(5).astype("m8[s]"))
    ends = np.nanquantile(on_frame[1]["size"], [0.05, 0.95])
    np.testing.assert_allclose(points("size"), np.linspace(*ends, 100), atol=1e-12)
    days = on_frame[1].day
    assert list(points("day", grid_resolution=2, percentiles=(0, 1))) == [days.min(), days.max()]
    result = partial_dependence(*on_frame, ["day", "grade"])
    assert list(result.is_categorical) == [False, True]
    assert abs(result.deciles[0][4] - days.median()) <= np.timedelta64(1, "D")


def test_own_categories_and_times(on_frame):
    points = {"town": ["Pune", None], 2: np.array(["2021-03-04T05", "1999-01-01"], "M8[s]")}
    result = partial_dependence(*on_frame, ["town", "day"], custom_values=points)
    np.testing.assert_equal(list(map(list, result.grid_values)), list(map(list, points.values())))
    assert_equals_brute_force(result, *on_frame, ["town", "day"])


@pytest.mark.parametrize(
    ("features", "settings", "message"),
    [
        ("colour", {}, "no column 'colour'"),
        (7, {}, "0 to 6"),
        (1.5, {}, "name or its index"),
        ([], {}, "one column, or two"),
        ([0, "size"], {}, "two different"),
        ([0, 1, 2], {}, "one column, or two"),
        (0, {"grid_resolution": 1}, "grid_resolution"),
        (0, {"percentiles": (5, 95)}, "percentiles"),
        (0, {"sample_weight": [1]}, "sample_weight"),
        (0, {"custom_values": [1]}, "dict"),
        (0, {"custom_values": {0: []}}, "one value or more"),
        (0, {"custom_values": {0: ["big"]}}, "'size' holds text"),
        (1, {"custom_values": {1: ["Rome"]}}, "category 'Rome'"),
        ([0, 4], {"custom_values": {0: range(1000)}}, "max_memory"),
    ],
)
def test_bad_arguments_are_named(on_frame, monkeypatch, features, settings, message):
    monkeypatch.setattr(on_frame[0], "max_memory", 50_000)
    with pytest.raises((TypeError, ValueError), match=message):
        partial_dependence(*on_frame, features, **settings)


def test_the_resolution_cannot_be_none(on_frame):
    with pytest.raises(ValueError, match="grid_resolution must be an integer of at least 2"):
        partial_dependence(*on_frame, "size", grid_resolution=None)


def test_a_column_with_no_values_has_no_grid(on_frame):
    model, frame = on_frame
    with pytest.raises(ValueError, match="'size' has no finite value"):
        partial_dependence(model, frame.assign(size=np.nan), "size")

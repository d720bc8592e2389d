"""Random splits that read a table's values grow the same forest as those that read its codes."""

import tracemalloc

import numpy as np
import pytest

from gpuforest import ExtraTreesClassifier, ExtraTreesRegressor, IsolationForest
from gpuforest._kernels.portable import search
from gpuforest._training import table, train
from tests.backends import CPU
from tests.trees import assert_same_forest

pytestmark = pytest.mark.only_on("cpu", "numpy")

KINDS = ["plain", "missing", "nearly constant", "neighbours", "huge", "from R"]
KINDS += ["by column", "strided"]


def make_table(kind):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 90)) * 10.0 ** rng.integers(-8, 8, 90)
    if kind == "missing":
        X = np.where(rng.random(X.shape) < 1.1 * rng.random(90), np.nan, np.sign(X))
    if kind == "nearly constant":
        X = np.where(rng.random(X.shape) < 0.01, X, 0.0 * X)  # Zeros have both signs.
    if kind == "neighbours":
        X = X[0] + np.spacing(X[0]) * rng.integers(3, size=X.shape)
    if kind == "huge":
        X = np.finfo(float).max * rng.choice([-1.0, -0.5, 0.0, 1.0], X.shape)
    if kind == "by column":
        X = X.astype(np.float32, order="F")
    if kind == "from R":  # R's missing value is a signalling NaN.
        X.view(np.uint64)[rng.random(X.shape) < 0.1] = 0x7FF00000000007A2
    return X[:, 1:-1:2] if kind == "strided" else X


def fit(monkeypatch, model, *data):
    """The fitted model, and whether it read a raw table."""
    as_raw, calls = train.as_raw, []
    with monkeypatch.context() as patch:
        patch.setattr(train, "as_raw", lambda X: calls.append(X) or as_raw(X))
        return model.fit(*data), bool(calls)


def check(monkeypatch, backend, kind, settings, *data):
    monkeypatch.setattr(table, "_READS_WORTH_A_CODE", 10**6)
    model, was_raw = fit(monkeypatch, backend.estimator(kind, 3, **settings), *data)
    assert was_raw
    monkeypatch.setattr(train, "is_quicker_raw", lambda *_: False)
    assert_same_forest(model, CPU.estimator(kind, 3, **settings).fit(*data))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", [{}, {"bootstrap": True}, {"max_features": 0.9}])
def test_isolation_trees(backend, monkeypatch, kind, settings):
    check(monkeypatch, backend, IsolationForest, settings | {"max_samples": 100}, make_table(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_extra_trees(backend, monkeypatch, kind):
    settings, y = {"max_features": 4}, np.arange(300) % 3
    check(monkeypatch, backend, ExtraTreesClassifier, settings, make_table(kind), y)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_features": None},
        {"min_samples_leaf": 5, "bootstrap": True},
        {"max_leaf_nodes": 9},
        {"max_depth": 4, "ccp_alpha": 0.01},
        {"monotonic_cst": [1, -1, 0] * 30, "max_depth": 5},
        {"criterion": "absolute_error", "max_depth": 5},
    ],
)
def test_settings_and_weights(backend, monkeypatch, settings):
    X, (y, weights) = make_table("plain"), np.random.default_rng(0).random((2, 300))
    X[::5, ::2] = np.nan
    check(monkeypatch, backend, ExtraTreesRegressor, settings, X, y, weights)


def test_tables_that_need_a_codebook_get_one(backend, monkeypatch):
    X, y = make_table("plain"), np.arange(300) % 3
    X[:, 0] = y
    assert fit(monkeypatch, backend.estimator(ExtraTreesClassifier, 1), X, y)[1]
    by_category = backend.estimator(ExtraTreesClassifier, 1, categorical_features=[0])
    assert not fit(monkeypatch, by_category, X, y)[1]
    assert not fit(monkeypatch, backend.estimator(ExtraTreesClassifier, 1), X[::-1], y)[1]
    X[-1, -1] = -np.inf
    assert not fit(monkeypatch, backend.estimator(ExtraTreesClassifier, 1), X, y)[1]
    long = np.arange(70_000.0)
    stump = backend.estimator(ExtraTreesRegressor, 1, max_depth=1)
    assert not fit(monkeypatch, stump, long[:, None], long)[1]


def test_some_columns_of_a_table_are_read_in_place(backend):
    table = np.random.default_rng(0).random((2000, 1001))
    model = backend.estimator(ExtraTreesRegressor, 2, max_depth=2, max_features=5)
    model.fit(table[:, :-1], table[:, -1])  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(table[:, :-1], table[:, -1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 3


@pytest.mark.only_on("numpy")
def test_equal_rows_do_not_cost_a_round_for_each_column(backend, monkeypatch):
    X, rounds, measure = np.random.default_rng(0).random((8, 5000)), [], search._measure
    X[1] = X[0]
    monkeypatch.setattr(search, "_measure", lambda *given: rounds.append(1) or measure(*given))
    model = backend.estimator(IsolationForest, 10).fit(X)
    assert len(rounds) < 100
    assert_same_forest(model, CPU.estimator(IsolationForest, 10).fit(X))

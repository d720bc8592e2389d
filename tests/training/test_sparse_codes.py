"""A sparse table gives the forest and the answers of its dense copy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from gpuforest._kernels.contract import EncodedTable
from gpuforest._kernels.cpu.sparse import _scans_rows
from gpuforest._prediction import routing
from gpuforest._training import sparse_codes
from tests.backends import CPU
from tests.cases import make_case, random_mixture, target
from tests.trees import assert_same_forest, leaves_of, trees_of

TASKS = ["gini", "squared_error"]


def thinned(case, density, seed=0):
    """Mostly zeros, with empty rows and an empty column; or with one full column."""
    rng = np.random.default_rng(seed)
    kept = rng.random(case.X.shape) < density
    kept[::11] = False
    kept[:, 0] |= bool(seed % 2)
    if kept.shape[1] > 2:
        kept[:, -1] = False
    return replace(case, X=np.where(kept, case.X, 0.0))


def as_csr(X):
    """Some of the zeros are stored."""
    rows, columns = np.nonzero((X != 0) | (np.random.default_rng(0).random(X.shape) < 0.005))
    return sparse.csr_array((X[rows, columns], (rows, columns)), X.shape)


def check(backend, case, n_estimators=2, **overrides):
    X = as_csr(case.X)
    model = replace(case, X=X).train(backend, n_estimators, **overrides)
    expected = case.train(CPU, n_estimators)
    assert_same_forest(model, expected)
    np.testing.assert_array_equal(model.predictions(X[:400]), expected.predictions(case.X[:400]))
    np.testing.assert_array_equal(model.apply(X[:400]), expected.apply(case.X[:400]))
    return model


@pytest.mark.parametrize("seed", range(5))
def test_random_mixtures(backend, seed):
    check(backend, thinned(random_mixture(seed, may_have_levels=False), 0.4, seed))


@pytest.mark.parametrize("seed", range(5, 120))
def test_more_random_mixtures(seed):
    density = [0.05, 0.3, 0.9, 1.0][seed // 2 % 4]
    check(CPU, thinned(random_mixture(seed, may_have_levels=False), density, seed))


@pytest.mark.parametrize("at_once", [1, 50])
def test_blocks_of_columns_get_the_codes_of_the_whole_table(monkeypatch, at_once):
    rng = np.random.default_rng(0)
    X = rng.choice([0.0, 0.0, 0.0, -1.5, 2.0, np.nan], (40, 30))
    X[:, [0, 7, 8, 29]], X[:, 3] = 0.0, np.arange(1, 41)
    expected = sparse_codes.encode(sparse.csr_array(X))
    monkeypatch.setattr(sparse_codes, "_ENTRIES_SORTED_TOGETHER", at_once)
    np.testing.assert_equal(sparse_codes.encode(sparse.csr_array(X), 2), expected)


@pytest.mark.parametrize("random_splits", [False, True])
@pytest.mark.parametrize("criterion", [*TASKS, "entropy", "poisson"])
@pytest.mark.parametrize("max_features", [1, 4, 12])
def test_large_nodes_scan_columns_and_small_ones_rows(criterion, max_features, random_splits):
    kinds = ["distinct", "gappy", "few", "extreme", "one_or_missing"] * 40
    settings = {"max_features": max_features, "random_splits": random_splits}
    case = thinned(make_case(1, criterion, 900, kinds, "small", 6, **settings), 0.02)
    codes, _ = sparse_codes.encode(as_csr(case.X))
    table = EncodedTable(codes, *[None] * 5, *case.X.shape, 1, 0, None, None)
    assert [_scans_rows(table, max_features, n_rows) for n_rows in (10, 400)] == [True, False]
    check(CPU, case)


@pytest.mark.parametrize("criterion", TASKS)
@pytest.mark.parametrize("n_columns", [64, 130, 1500])
@pytest.mark.parametrize(("max_features", "min_leaf"), [(1, 1), (2, 1), (3, 4), (8, 2)])
def test_a_search_that_runs_past_its_patience(criterion, n_columns, max_features, min_leaf):
    settings = {"max_features": max_features, "min_samples_leaf": min_leaf}
    case = make_case(2, criterion, 300, ["gappy"] * n_columns, **settings)
    case.X[:, np.arange(n_columns) % (n_columns // 6) > 0] = 0
    model = check(CPU, thinned(case, 0.1), 3)
    assert min(len(leaves_of(root)) for root in trees_of(model)) > 5


@pytest.mark.parametrize("criterion", TASKS)
def test_more_distinct_values_than_codes(criterion):
    case = thinned(
        make_case(3, criterion, 110_000, ["distinct", "gappy"], max_samples=3000), 0.99, 1
    )
    case.X[1:3, 1] = -np.inf, np.inf
    assert min(len(np.unique(column)) for column in case.X.T) > 2**16
    check(CPU, case, 1)


@pytest.mark.parametrize("n_estimators", [1, 4])
def test_two_threads(n_estimators):
    case = thinned(make_case(4, "gini", 25_000, ["few", "gappy"] * 15, bootstrap=False), 0.1)
    case.y = target(np.random.default_rng(4), case.X, "gini")
    check(CPU, case, n_estimators, n_threads=2)


@pytest.mark.parametrize("fill", [0.0, np.nan, -1.0])
def test_a_table_of_one_value(backend, fill):
    case = make_case(5, "gini", 9, ["few", "few"])
    case.X[:] = fill
    check(backend, case)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_out_of_bag_answers_and_leaves_through_many_windows(backend, monkeypatch, n_jobs):
    monkeypatch.setattr(routing, "_WINDOW_VALUES", 150)
    monkeypatch.setattr(routing, "_GPU_WINDOW_VALUES", 150)
    case = thinned(make_case(6, "squared_error", 90, ["few", "gappy"] * 3, "small"), 0.4)
    X, settings = as_csr(case.X), {"oob_score": True, "max_depth": 3, "max_samples": 20}
    model = backend.regressor(5, n_jobs=n_jobs, **settings).fit(X, case.y, case.weights)
    expected = CPU.regressor(5, **settings).fit(case.X, case.y, case.weights)
    np.testing.assert_array_equal(model.oob_prediction_, expected.oob_prediction_)
    np.testing.assert_array_equal(model.apply(X), expected.apply(case.X))


def test_only_the_cpu_kernels_take_a_table_whose_dense_codes_exceed_the_budget(backend):
    X = sparse.eye_array(4000, 20_000, format="csr")
    model = backend.regressor(1, max_depth=2, max_memory=40_000_000)
    if backend is CPU:
        assert len(np.unique(model.fit(X, np.arange(4000.0)).apply(X))) == 3
    else:
        with pytest.raises(ValueError, match=r"dense codes.*max_memory"):
            model.fit(X, np.arange(4000.0))

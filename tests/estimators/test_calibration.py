"""Intervals keep their coverage and width with copied rows, few trees and warm starts."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpuforest import RandomForestQuantileRegressor
from gpuforest._analysis import copies as copied_rows
from tests.backends import CPU

RNG = np.random.default_rng(0)
X = RNG.random((4000, 3))
y = X[:, 0] + RNG.normal(size=4000)
NEW, TRUTH = X[2000:], y[2000:]
TWICE = np.tile(np.arange(800), 2)


def find_copies(X, y):
    return copied_rows.find_copies(y, lambda: copied_rows.row_hashes(X), lambda rows: X[rows])


def forest(n_trees=60, backend=CPU, **settings):
    return backend.estimator(RandomForestQuantileRegressor, n_trees, **settings)


def coverage(model, rows=NEW, truth=TRUTH):
    low, high = model.predict_interval(rows).T
    return np.mean((low <= truth) & (truth <= high))


def width(model):
    return np.diff(model.predict_interval(NEW)).mean()


@pytest.mark.parametrize(
    "rows",
    [TWICE, np.arange(800).repeat(10), np.r_[:800, :400], RNG.integers(0, 1000, 2000)],
    ids=["twice", "ten times", "half of them", "resampled"],
)
def test_copied_rows_do_not_narrow_the_intervals(rows):
    assert coverage(forest().fit(X[rows], y[rows])) == pytest.approx(0.9, abs=0.035)


def test_copies_in_a_frame_with_text_missing_values_and_rows_of_no_weight():
    frame = pd.DataFrame({"x": np.where(X[:, 2] < 0.2, np.nan, X[:, 0]), "z": X[:, 1]})
    frame["side"] = np.where(X[:, 1] < 0.5, "left", "right")
    model = forest().fit(frame.iloc[TWICE], y[TWICE], TWICE % 9 > 0)
    assert coverage(model, frame[2000:]) == pytest.approx(0.9, abs=0.035)


def test_copies_calibrate_alike_everywhere(backend):
    rows, both = TWICE[TWICE < 30], np.c_[y, X[:, 1]]
    expected = forest(2, max_depth=3).fit(X[rows], both[rows])
    model = backend.fit(forest(2, backend, max_depth=3), X[rows], both[rows])
    assert len(model._calibrations[0].stretches) == 30
    found = backend.call(model.predict_interval, NEW[:9])
    np.testing.assert_allclose(found, expected.predict_interval(NEW[:9]), 0, 1e-12)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("table", "target"),
    [
        (np.where(X < 0.3, 0, X), y),
        (X, np.round(y)),
        (X[:, :1], y),
        (np.floor(3 * X), y),
    ],
    ids=["zeros", "discrete y", "one column", "discrete X"],
)
def test_copies_are_found(table, target, container):
    rows = np.random.default_rng(1).integers(0, 800, 1000)
    found = find_copies(container(table[rows]), target[rows])
    np.testing.assert_array_equal(found[:, None] == found, rows[:, None] == rows)


@pytest.mark.parametrize("shape", [(1, 5), (1, 100), (3, 4), (5, 6), (10, 2)], ids=str)
def test_rows_that_repeat_by_chance_are_not_copies(shape):
    rng = np.random.default_rng(0)
    table = rng.integers(0, shape[1], (3000, shape[0])).astype(float)
    exact = table @ rng.random(shape[0])
    claims = (rng.random(3000) < 0.05) * rng.gamma(2, size=3000)
    for target in (exact, table.sum(axis=1), 1.0 * rng.poisson(1 + exact), claims):
        assert find_copies(table, target) is None


@pytest.mark.parametrize("n_trees", [2, 5, 10])
def test_few_trees_give_intervals_of_about_the_right_width(n_trees):
    few, many = (forest(count).fit(X[:1000], y[:1000]) for count in (n_trees, 100))
    assert coverage(few) >= 0.88
    assert width(few) < 1.4 * width(many)


@pytest.mark.parametrize("added", [1, 5, 40])
def test_more_trees_on_more_rows_leave_the_width_as_it_was(added):
    model = forest(warm_start=True).fit(X[:1000], y[:1000])
    before = width(model)
    model.set_params(n_estimators=60 + added).fit(X[:1100], y[:1100])
    assert width(model) == pytest.approx(before, rel=0.1)
    assert coverage(model) == pytest.approx(0.9, abs=0.035)


def test_trees_that_saw_the_rows_in_another_order_do_not_calibrate():
    target = np.sort(np.round(3 * y[:1000]))
    rows = X[np.argsort(y[:1000])]
    shuffled = rows[np.lexsort((np.random.default_rng(1).random(1000), target))]
    model = forest(warm_start=True).fit(rows, target)
    model.set_params(n_estimators=100).fit(shuffled, target)
    assert coverage(model, truth=np.round(3 * TRUTH)) == pytest.approx(0.9, abs=0.035)

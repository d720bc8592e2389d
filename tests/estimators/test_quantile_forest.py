"""Quantiles against a direct calculation, and the coverage of intervals."""

import math
import pickle
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import check_estimator

from gpuforest import RandomForestQuantileRegressor
from gpuforest._analysis import intervals, quantiles
from gpuforest._kernels.cpu import quantiles as cpu_quantiles
from gpuforest.benchmarks.tables import load_table, real_table_names
from tests.backends import CPU
from tests.cases import plain_table
from tests.estimators.test_conformance import WEIGHTS_AS_REPEATS
from tests.trees import assert_same_forest

X, y, _ = plain_table(90)
NEW = X[:8] + 0.1
LEVELS = [0.5, 0.0, 0.13, 0.9, 1.0]


def forest(n_trees=6, backend=CPU, **settings):
    return backend.estimator(RandomForestQuantileRegressor, n_trees, **settings)


def neighbours(model, row, training, trees):
    """The targets in a row's leaves, each with its exact share of a tree."""
    found = []
    for tree in trees:
        (rows, targets, weights), own = training[tree], model.estimators_[tree]
        counts = np.bincount(model.estimators_samples_[tree], minlength=len(rows))
        inside = np.flatnonzero((own.apply(rows) == own.apply(row[None])) & (counts > 0))
        masses = [int(counts[at]) * Fraction(weights[at]) for at in inside]
        members = [(targets[at], m / sum(masses)) for at, m in zip(inside, masses, strict=True)]
        found += members if len(set(targets[inside])) > 1 else [(members[0][0], 1)]
    return sorted(found)


def grid_of(members):
    """The weighted quantiles at as many evenly spaced levels as there are members."""
    reach = np.cumsum([share for _, share in members])
    levels = (Fraction(at, max(1, len(members) - 1)) for at in range(len(members)))
    return [members[np.argmax(reach >= level * reach[-1])][0] for level in levels]


def direct(model, training):
    grids = (grid_of(neighbours(model, row, training, range(len(model)))) for row in NEW)
    return [np.quantile(grid, LEVELS) for grid in grids]


def predicted(model, backend=CPU):
    return backend.call(lambda rows: model.predict(rows, LEVELS), NEW)


@pytest.mark.parametrize(
    ("settings", "is_weighted"),
    [({}, False), ({"min_samples_leaf": 4}, True), ({"max_depth": 1, "max_samples": 50}, False)],
)
def test_quantiles_are_those_of_the_weighted_neighbours(backend, settings, is_weighted):
    targets = np.round(2 * y)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 7], 90) if is_weighted else np.ones(90)
    model = backend.fit(forest(4, backend, **settings), X, targets, weights)
    ours = forest(4, **settings).fit(X, targets, weights)
    expected = direct(ours, [(X, targets, weights)] * 4)
    np.testing.assert_allclose(predicted(model, backend), expected, 0, 1e-12)
    ends = backend.call(lambda rows: model.predict_interval(rows, 0.8), NEW)
    np.testing.assert_allclose(ends, ours.predict_interval(NEW, 0.8), 0, 1e-12)


def test_sorting_and_bisection_agree_in_any_batches_and_threads(monkeypatch):
    rows, target, _ = plain_table(6000)  # More ranks than one word of words holds.
    model = forest(20, min_samples_leaf=3, n_jobs=2).fit(rows, target)
    expected = model.predict(rows, [0.3, 0.8])
    monkeypatch.setattr(cpu_quantiles, "_MEMBERS_PER_BISECTION", 0)
    monkeypatch.setattr(quantiles, "_HOST_PAIRS_AT_ONCE", 5000)
    monkeypatch.setattr(quantiles, "_GPU_PAIRS_AT_ONCE", 5000)
    np.testing.assert_array_equal(model.predict(rows[:700], [0.3, 0.8]), expected[:700])


@pytest.mark.parametrize("method", quantiles.INTERPOLATIONS)
def test_members_of_equal_weight_give_numpys_quantiles(method):
    levels = [*LEVELS, 0.25, 0.75]
    full = forest(7).fit(X, y)
    expected = np.quantile(full.predict_trees(NEW), levels, axis=1, method=method).T
    np.testing.assert_allclose(full.predict(NEW, levels, method), expected, 0, 1e-12)
    root = forest(1, bootstrap=False, min_samples_split=100).fit(X, np.round(y))
    expected = np.quantile(np.round(y), levels, method=method)
    np.testing.assert_allclose(root.predict(NEW, levels, method)[0], expected, 0, 1e-12)


def test_quantiles_never_cross_even_between_huge_targets():
    model = forest(min_samples_leaf=3).fit(X, np.sign(y) * 1e308 * np.tanh(abs(y)) / 4)
    found = model.predict(X, np.linspace(0, 1, 201))
    assert np.isfinite(found).all()
    assert (found[:, 1:] >= found[:, :-1]).all()


def test_shapes_defaults_and_means():
    model, plain = forest().fit(X, y), CPU.regressor(6).fit(X, y)
    assert_same_forest(model, plain)
    np.testing.assert_array_equal(model.predict(X, "mean"), plain.predict(X))
    np.testing.assert_array_equal(model.predict(X), model.predict(X, [0.1, 0.5])[:, 1])
    assert model.predict(X[:1], [0.3]).shape == (1,)
    model.set_params(default_quantiles=[0.1, 0.9])
    assert model.predict(X).shape == model.predict_interval(X).shape == (90, 2)
    assert model.score(X, y) == r2_score(y, model.predict(X, 0.5))
    assert model.score(X, y, quantiles="mean") == plain.score(X, y)


def test_each_output_has_its_own_quantiles_and_intervals():
    both = np.stack([y, -100 * X[:, 0]], axis=1)
    model = forest(4, min_samples_leaf=3).fit(X, both)
    for at, target in enumerate(both.T):
        expected = direct(model, [(X, target, np.ones(90))] * 4)
        np.testing.assert_allclose(predicted(model)[:, at], expected, 0, 1e-10)
    assert model.predict(X).shape == model.predict(X, "mean").shape == (90, 2)
    assert model.predict_interval(X).shape == (90, 2, 2)


def test_sparse_rows_and_rows_of_no_weight_change_nothing():
    dense = np.where(abs(X) > 0.5, X, 0)
    expected = forest(min_samples_leaf=2).fit(dense[:70], y[:70])
    model = forest(min_samples_leaf=2).fit(sparse.csr_array(dense), y, 1e9 * (np.arange(90) < 70))
    for method in ("predict", "predict_interval"):
        ours = getattr(model, method)(sparse.csr_array(dense))
        np.testing.assert_allclose(ours, getattr(expected, method)(dense), 0, 1e-12)


@pytest.mark.parametrize("most", [None, 1, 3])
def test_warm_starts_refits_and_small_batches_equal_one_fit(most, monkeypatch):
    settings = {"min_samples_leaf": 3, "max_samples_leaf": most}
    expected = forest(7, **settings).fit(X, y)
    monkeypatch.setattr("gpuforest._training.planning._MAX_BATCH_SAMPLES", 2 * len(X))
    model = forest(2, **settings).fit(X[:30], -y[:30])
    model.predict(X)
    model.fit(X, y).set_params(warm_start=True, n_estimators=7).fit(X, y)
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(predicted(each), predicted(expected))
        np.testing.assert_array_equal(each.predict_interval(X), expected.predict_interval(X))


def test_an_automatic_count_equals_asking_for_it():
    model = forest("auto", max_depth=3).fit(X, y)
    expected = forest(model.n_estimators_, max_depth=3).fit(X, y)
    np.testing.assert_array_equal(model.predict_interval(X), expected.predict_interval(X))


def test_each_tree_of_a_warm_start_keeps_its_own_targets():
    first, second = (X[:50], y[:50], np.ones(50)), (X[40:], 3 * y[40:], np.arange(1.0, 51))
    model = forest(2, min_samples_leaf=2, warm_start=True).fit(*first)
    model.set_params(n_estimators=4).fit(*second)
    expected = direct(model, [first, first, second, second])
    np.testing.assert_allclose(predicted(model), expected, 0, 1e-12)


@pytest.mark.parametrize("most", [1, 3, 0.03])
def test_a_capped_leaf_keeps_a_fair_sample(most):
    targets, weights = np.arange(90) % 3, 1 + 2 * (np.arange(90) % 3 == 2)
    model = forest(300, max_samples_leaf=most, min_samples_split=100).fit(X, targets, weights)
    assert len(model._forest.members[0].rank) == (0 if most == 1 else 900)
    shares = Counter(model.predict(X[:1], np.linspace(0, 1, 1000), "lower")[0])
    np.testing.assert_allclose([shares[at] / 1000 for at in range(3)], [0.2, 0.2, 0.6], 0, 0.06)


def test_intervals_are_calibrated_on_the_trees_that_left_each_row_out(monkeypatch):
    monkeypatch.setattr(intervals, "ENOUGH_TREES", 1)
    model = forest(4, min_samples_leaf=2).fit(X[:40], y[:40])
    training, samples = [(X[:40], y[:40], np.ones(40))] * 4, model.estimators_samples_

    def band(row, trees):
        grid = grid_of(neighbours(model, row, training, trees))
        return np.quantile(grid, [0.1, 0.5, 0.9], method="weibull")

    left_out = {at: [t for t in range(4) if at not in samples[t]] for at in range(40)}
    rows = [at for at, trees in left_out.items() if trees]
    low, median, high = np.array([band(X[at], left_out[at]) for at in rows]).T
    padding = 0.1 * np.median((high - low)[high > low])
    below, above = median - low + padding, high - median + padding
    needed = np.maximum((median - y[rows]) / below, (y[rows] - median) / above)
    stretch = np.sort(needed)[math.ceil(0.8 * (len(rows) + 1)) - 1]
    low, median, high = np.array([band(row, range(4)) for row in NEW]).T
    expected = median + stretch * np.array([low - padding - median, high + padding - median])
    np.testing.assert_allclose(model.predict_interval(NEW, 0.8), expected.T, 0, 1e-10)


def covered(ends, targets):
    return (ends[:, 0] <= targets) & (targets <= ends[:, 1])


@pytest.mark.parametrize("leaf", [1, 10])
def test_intervals_cover_and_follow_the_noise(leaf, monkeypatch):
    monkeypatch.setattr(intervals, "MOST_ROWS", 2500)
    rng = np.random.default_rng(0)
    rows = rng.random((8000, 3))
    is_noisy = rows[:, 1] > 0.5
    target = 3 * rows[:, 0] + np.where(is_noisy, 1, 0.2) * rng.normal(size=8000)
    model = forest(60, min_samples_leaf=leaf).fit(rows[:3000], target[:3000])
    for coverage in (0.5, 0.9):
        ends = model.predict_interval(rows[3000:], coverage)
        error = math.sqrt(coverage * (1 - coverage) * (1 / 2500 + 1 / 5000))
        assert covered(ends, target[3000:]).mean() == pytest.approx(coverage, abs=3 * error)
    widths = ends[:, 1] - ends[:, 0]
    assert widths[is_noisy[3000:]].mean() > 1.5 * widths[~is_noisy[3000:]].mean()


@pytest.mark.parametrize("name", ["california_housing", "diamonds", "ames"])
def test_coverage_on_real_tables(name):
    if name not in real_table_names():
        pytest.skip("GPUFOREST_DATA lacks this table.")
    table = load_table(name, raw=True)
    size = min(6000, len(table.y) // 2)
    rows, new, target, truth = train_test_split(
        table.frame, table.y, train_size=size, test_size=size, random_state=0
    )
    assert 0.88 <= covered(forest(50).fit(rows, target).predict_interval(new), truth).mean() <= 0.93


def test_a_constant_target_has_intervals_of_no_width():
    assert (forest().fit(X, np.full(90, 2.5)).predict_interval(NEW) == 2.5).all()


def test_errors_name_the_cause():
    model = forest().fit(X, y)
    for wrong in (1.5, -0.1, np.nan, [], "median", [[0.5]], [0.5, "mean"], True):
        with pytest.raises(ValueError, match="quantiles must be"):
            model.predict(X, wrong)
        with pytest.raises(ValueError, match="default_quantiles"):
            forest(default_quantiles=wrong).fit(X, y)
    for wrong in (0, 1, 90, np.nan, "0.9"):
        with pytest.raises(ValueError, match="coverage must be"):
            model.predict_interval(X, wrong)
    for wrong in (0, 1.5, True):
        with pytest.raises(ValueError, match="max_samples_leaf"):
            forest(max_samples_leaf=wrong).fit(X, y)
    with pytest.raises(ValueError, match="interpolation"):
        model.predict(X, interpolation="cubic")
    with pytest.raises(ValueError, match="one quantile"):
        model.score(X, y, quantiles=[0.1, 0.9])
    with pytest.raises(ValueError, match="bootstrap=True"):
        forest(bootstrap=False).fit(X, y).predict_interval(X)
    with pytest.raises(NotFittedError):
        forest().predict_interval(X)
    with pytest.warns(UserWarning, match="takes 999 out-of-bag rows"):
        model.predict_interval(X, 0.999)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    results = check_estimator(RandomForestQuantileRegressor(5), on_fail=None, on_skip=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert {n: e for n, e in failures.items() if not n.startswith(WEIGHTS_AS_REPEATS)} == {}

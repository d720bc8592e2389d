"""Small tables on which forests commonly go wrong. Each answer follows from how it is built."""

import itertools

import numpy as np
import pytest

from tests.backends import CPU
from tests.cases import column, plain_table
from tests.trees import depth_of, trees_of


def plain_tree(X, y, **settings):
    """One tree that sees every row, and by default every column."""
    return CPU.regressor(1, bootstrap=False, **settings).fit(X, y)


# Resolution


def test_a_long_tail_keeps_its_detail():
    sizes = np.exp(3 * np.random.default_rng(0).normal(size=90_000))
    largest = np.sort(sizes)[-200:]
    model = plain_tree(column(sizes), sizes)
    np.testing.assert_array_equal(model.predict(column(largest)), largest)


def test_one_odd_row_among_thousands_is_told_from_its_neighbours():
    ages = np.r_[np.arange(12_000) % 90, 44.25]
    model = plain_tree(column(ages), 6.0 * (ages % 1 > 0))
    assert model.predict(column([44, 44.25, 45])).tolist() == [0, 6, 0]


def test_the_few_values_of_a_nearly_empty_column_stay_apart():
    claims = np.zeros(30_000)
    claims[::100] = np.arange(1, 301)
    model = plain_tree(column(claims), claims % 2)
    np.testing.assert_array_equal(model.predict(column(claims)), claims % 2)


def test_a_change_in_the_last_rows_of_a_sorted_table_is_found():
    ticks = np.arange(250_000.0)
    model = plain_tree(column(ticks), ticks >= 249_123)
    assert model.predict(column([0, 249_122, 249_123, 249_999])).tolist() == [0, 0, 1, 1]


def test_a_threshold_halves_the_gap_in_its_own_node():
    # The rows of the second group fill the gap between 10 and 30, but lie in another node.
    X = np.array([[0, 10], [0, 30], [1, 11], [1, 12], [1, 29]])
    model = plain_tree(X, [1, 2, 50, 50, 50])
    assert model.predict([[0, 20], [0, 20.001]]).tolist() == [1, 2]


@pytest.mark.parametrize(
    "values",
    [
        np.array([3e-300, 4e-300, 5e-300]),
        np.array([1, 1 + 2**-52, 1 + 2**-51]),
        np.array([1, 1 + 2**-23, 1 + 2**-22], np.float32),
        np.array([3.1e38, 3.2e38, 3.4e38], np.float32),
        np.array([-1.7e308, 1.6e308, 1.7e308]),
        np.array([-np.inf, np.inf, np.nan]),
        np.array([2**40, 2**40 + 1, 2**40 + 2]),
    ],
    ids=str,
)
def test_values_that_differ_at_all_are_told_apart(backend, values):
    X, y = values[:, None], np.array([5.0, -1, 3])
    model = backend.fit(backend.regressor(1, bootstrap=False), X, y)
    np.testing.assert_array_equal(backend.call(model.predict, X), y)


# Growth


def test_one_live_column_among_hundreds_of_dead_ones_is_always_found():
    X = np.full((40, 300), 7.0)
    X[:, 211] = np.arange(40)
    model = CPU.classifier(bootstrap=False, max_features=1).fit(X, np.arange(40) % 4)
    np.testing.assert_array_equal(model.predict_proba(X), np.tile(np.eye(4), (10, 1)))


def test_a_tree_grows_as_deep_as_the_table_needs(backend):
    X, y = np.eye(67), np.arange(67.0)
    model = backend.fit(backend.regressor(1, bootstrap=False, max_features=1), X, y)
    assert depth_of(trees_of(model)[0]) == 66
    np.testing.assert_array_equal(backend.call(model.predict, X), y)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
def test_parity_is_learned_though_no_first_split_gains(backend, criterion):
    X = np.array(list(itertools.product([0.0, 1.0], repeat=4)))
    parity = X.sum(axis=1).astype(int) % 2
    model = backend.fit(backend.classifier(1, criterion=criterion, bootstrap=False), X, parity)
    np.testing.assert_array_equal(backend.call(model.predict, X), parity)


def test_each_node_draws_its_own_columns():
    X, y, _ = plain_table(300, 6)
    assert plain_tree(X, y, max_features=1).feature_importances_.min() > 0


@pytest.mark.parametrize("direction", [1, -1])
def test_a_leaf_limit_is_spent_where_it_gains_most_at_any_depth(direction):
    X, y = direction * column(range(6)), [0, 2, 5000, 5040, 5400, 5401]
    predicted = plain_tree(X, y, max_leaf_nodes=4).predict(X)
    assert predicted.tolist() == [1, 1, 5000, 5040, 5400.5, 5400.5]


# Arithmetic


@pytest.mark.parametrize(("offset", "scale"), [(2.0**45, 1), (0, 2.0**-1000), (0, 2.0**1000)])
def test_the_units_of_the_target_do_not_move_a_split(offset, scale):
    X, y, _ = plain_table()
    y = np.round(10 * y)
    leaves = CPU.regressor().fit(X, offset + scale * y).apply(X)
    np.testing.assert_array_equal(leaves, CPU.regressor().fit(X, y).apply(X))


def test_probabilities_are_the_class_shares_of_the_leaves():
    counts = np.array([[1, 2, 7], [99_999, 1, 0]])
    group, label = np.divmod(np.repeat(np.arange(6), counts.ravel()), 3)
    shares = CPU.classifier(3, bootstrap=False).fit(column(group), label).predict_proba([[0], [1]])
    np.testing.assert_allclose(shares, counts / counts.sum(axis=1, keepdims=True), rtol=1e-14)


# Missing values


def test_no_real_value_follows_the_missing_ones_across_their_own_split():
    model = plain_tree(column([2, 3, np.nan, np.nan, np.nan]), [1, 1, 8, 8, 8])
    assert model.predict(column([-np.inf, 1e300, np.inf, np.nan])).tolist() == [1, 1, 1, 8]


@pytest.mark.parametrize(("weights", "heavier"), [([1, 1, 1], 4), ([1, 1, 3], 9)])
def test_an_unforeseen_nan_follows_the_heavier_child(weights, heavier):
    model = CPU.regressor(1, bootstrap=False).fit(column([0, 1, 2]), [4, 4, 9], weights)
    assert model.predict([[np.nan]]) == heavier

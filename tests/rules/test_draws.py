import math
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from gpuforest._rules import draws
from tests import reference_tree

UNLIKELY = 1e-4


def column_orders(seeds, n_columns):
    shuffles = draws.column_shuffles(n_columns)
    order = draws.column_order(draws.root_key(seeds), len(shuffles) // n_columns, n_columns)
    return np.column_stack(
        [
            draws.column_at(shuffles, n_columns, order, array_backend)
            for array_backend in range(n_columns)
        ]
    )


def test_the_hash_is_splitmix64():
    # The generator's first outputs from a state of zero.
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert draws.hashed(np.zeros(3, np.int64), np.arange(3)).view(np.uint64).tolist() == published
    assert [reference_tree.hashed(0, index) for index in range(3)] == published


@pytest.mark.parametrize("n_columns", range(2, 7))
def test_every_order_of_a_few_columns_is_equally_likely(n_columns):
    orders = column_orders(draws.tree_seeds(0, 40_000), n_columns)
    counts = Counter(map(bytes, orders))
    assert len(counts) == math.factorial(n_columns)
    assert chisquare(list(counts.values())).pvalue > UNLIKELY


@pytest.mark.parametrize("n_columns", [1, 17, 3000])
def test_an_order_holds_every_column_once(n_columns):
    seeds = draws.tree_seeds(1, 5)
    for seed, order in zip(seeds.tolist(), column_orders(seeds, n_columns).tolist(), strict=True):
        assert sorted(order) == list(range(n_columns))
        assert order == reference_tree.column_order(reference_tree.node_key(seed, ""), n_columns)


@pytest.mark.parametrize("n_columns", [30, 500])
def test_each_of_many_columns_comes_first_equally_often(n_columns):
    first = column_orders(draws.tree_seeds(2, 10_000), n_columns)[:, 0]
    assert chisquare(np.bincount(first, minlength=n_columns)).pvalue > UNLIKELY


@pytest.mark.parametrize("n_rows", [3, 100])
def test_successive_draws_are_uniform_and_independent(n_rows):
    keys = draws.sample_key(draws.tree_seeds(3, 200))
    rows = draws.drawn_row(keys[:, None], np.arange(1000), n_rows)
    for first, second in [(rows[:, ::2], rows[:, 1::2]), (rows[::2], rows[1::2])]:
        pairs = np.bincount((first * n_rows + second).ravel(), minlength=n_rows**2)
        assert len(pairs) == n_rows**2
        assert chisquare(pairs).pvalue > UNLIKELY


def test_nearby_forest_seeds_share_no_trees():
    seeds = np.concatenate([draws.tree_seeds(seed, 500) for seed in [*range(200), 2**63 - 1]])
    assert seeds.min() >= 0
    assert len(np.unique(seeds)) == len(seeds)

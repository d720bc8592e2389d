"""The cpu set hands constant columns down to a node's children, and that changes no forest."""

import numpy as np
import pytest

from gpuforest import ExtraTreesClassifier, RandomForestClassifier
from tests.backends import BACKENDS, CPU
from tests.trees import assert_same_forest


def one_hot_table(n_rows, n_categories, n_values):
    """Two one-hot variables, a number, and a column that varies only by being missing."""
    rng = np.random.default_rng(0)
    codes = (n_categories * rng.random((2, n_rows)) ** 2).astype(int)
    number = rng.integers(n_values, size=n_rows)
    flag = np.where(rng.random(n_rows) < 0.1, np.nan, 1.0)
    X = np.column_stack([number, *np.eye(n_categories)[codes], flag])
    return X, (codes.sum(axis=0) % 2 ^ np.isnan(flag)) + (number > rng.permutation(number))


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize(("n_categories", "n_values"), [(20, 999), (70, 9)])
def test_the_portable_kernels_grow_the_same_forest(kind, n_categories, n_values):
    X, y = one_hot_table(600, n_categories, n_values)
    portable = BACKENDS["numpy"].estimator(kind, 3, max_depth=9)
    assert_same_forest(CPU.estimator(kind, 3, max_depth=9).fit(X, y), portable.fit(X, y))


def test_threads_that_share_a_tree_grow_the_same_one():
    X, y = one_hot_table(60_000, 20, 999)
    assert_same_forest(*(CPU.classifier(1, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)))

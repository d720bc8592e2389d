"""However rows and trees are shared among blocks, every row goes where the exact rule says."""

import gc
import weakref

import numpy as np
import pytest

from gpuforest._arrays.backend import to_host
from tests.backends import CPU
from tests.cases import make_case

pytestmark = pytest.mark.only_on("cuda")


@pytest.fixture
def route(backend):
    from gpuforest._kernels.cuda import route

    return route


@pytest.fixture
def launches(route, monkeypatch):
    """The name and the number of blocks of each launch."""
    from gpuforest._kernels.cuda import compiler

    seen, queue = [], compiler._queue

    def noted(kernel, blocks, *arguments, **options):
        seen.append((kernel.py_func.__name__, blocks))
        queue(kernel, blocks, *arguments, **options)

    monkeypatch.setattr(compiler, "_queue", noted)
    return seen


def forest_and_rows(n_trees, n_columns=3, n_classes=2):
    kinds = ["constant"] * (n_columns - 3) + ["gappy", "some_levels", "distinct"]
    case = make_case(0, "gini" if n_classes else "squared_error", 601, kinds, n_classes=n_classes)
    return case.train(CPU, n_trees, max_depth=5)._forest, case.X


def routed(kernels, forest, X):
    """The leaves, and totals that start above zero and leave out some trees for some rows."""
    array_backend, rng = kernels.backend, np.random.default_rng(0)
    trees = range(forest.n_trees > 1, forest.n_trees)
    counts = array_backend.put(rng.integers(3, size=(len(trees), len(X)), dtype=np.int32))
    totals = array_backend.put(rng.random((len(X), forest.n_outputs)))
    forest, X = forest.at(array_backend), array_backend.put(X)
    kernels.add_leaf_values(forest, X, trees, counts, totals)
    return to_host(kernels.find_leaves(forest, X)), to_host(totals)


def near_thresholds(forest, X, dtype):
    """Rows that sit on the thresholds, and one number of either width to each side."""
    routes, rng = forest.routes, np.random.default_rng(0)
    rows = X[rng.integers(len(X), size=600)]
    with np.errstate(over="ignore", under="ignore"):
        for column in np.unique(routes.column[routes.column >= 0]):
            own = routes.threshold[routes.column == column]
            own = own, own.astype(np.float32)
            sides = [np.nextafter(each, end) for each in own for end in (-np.inf, np.inf)]
            rows[:, column] = rng.choice(np.concatenate([*own, *sides, [np.nan]]), len(rows))
        return rows.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_padding", [0, 200], ids=lambda n: f"{n + 5} columns")
def test_values_at_and_beside_thresholds(backend, dtype, n_padding):
    """Packed steps hold float32. Only the narrower rows fit in shared memory."""
    kinds = ["distinct", "extreme", "gappy", "some_levels", "distinct"]
    case = make_case(0, "gini", 200, ["constant"] * n_padding + kinds, n_classes=2)
    case.X[:, -1] = 1.7e9 + case.X[:, -1]  # Times in seconds, which float32 cannot tell apart.
    forest = case.train(CPU, 3)._forest
    X = near_thresholds(forest, case.X, dtype)
    actual = routed(backend.kernel_set(), forest, X)
    np.testing.assert_equal(actual, routed(CPU.kernel_set(), forest, X))


@pytest.mark.parametrize("n_classes", [0, 8, 9])
@pytest.mark.parametrize(
    ("n_trees", "n_columns", "blocks_to_fill", "n_blocks"),
    [
        (12, 3, 1, 3),
        (12, 3, 4, 5),
        (12, 3, 1024, 19),
        (1, 3, 1024, 3),
        (5, 3, 1024, 10),
        (12, 60, 1, 5),  # Shared memory holds 128 of these rows,
        (12, 360, 1, 19),  # 32 of these,
        (12, 400, 1, 3),  # and too few of these.
    ],
)
def test_each_shape_of_block(
    backend, route, launches, monkeypatch, n_trees, n_columns, blocks_to_fill, n_blocks, n_classes
):
    monkeypatch.setattr(route, "_BLOCKS_TO_FILL_A_GPU", blocks_to_fill)
    forest, X = forest_and_rows(n_trees, n_columns, n_classes)
    actual = routed(backend.kernel_set(), forest, X)
    np.testing.assert_equal(actual, routed(CPU.kernel_set(), forest, X))
    assert launches[1:] == [("_add_leaf_values", n_blocks), ("_find_leaves", n_blocks)]


def test_ten_thousand_rows_give_each_of_132_multiprocessors_two_blocks(backend, launches):
    forest, X = forest_and_rows(9)
    routed(backend.kernel_set(), forest, np.resize(X, (10_000, 3)))
    assert all(n_blocks >= 2 * 132 for _, n_blocks in launches[1:])


def test_a_long_batch_takes_several_launches(backend, route, launches, monkeypatch):
    monkeypatch.setattr(route, "_TRAVERSALS_PER_LAUNCH", 256 * 12)
    forest, X = forest_and_rows(12)
    actual = routed(backend.kernel_set(), forest, X)
    np.testing.assert_equal(actual, routed(CPU.kernel_set(), forest, X))
    assert [n_blocks for name, n_blocks in launches if name == "_find_leaves"] == [8, 8, 3]


def test_a_forest_is_packed_once_and_takes_its_packed_splits_with_it(backend, route, launches):
    forest, X = forest_and_rows(3)
    kernels = backend.kernel_set()
    routed(kernels, forest, X)
    routed(kernels, forest, X[:1])
    assert [name for name, _ in launches].count("_pack_splits") == 1
    steps = weakref.ref(route._PACKED[forest.at(kernels.backend)])
    del forest
    gc.collect()
    assert steps() is None

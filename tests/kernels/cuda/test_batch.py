"""The cuda host code: it reaches every kernel, and its work depends on the levels alone."""

from collections import Counter

import numpy as np
import pytest

from tests.backends import CPU
from tests.cases import CRITERIA, Case, make_case
from tests.kernels.cuda.workout import all_kernels, name_of, work_out
from tests.stub_driver import machine
from tests.trees import assert_same_forest, depth_of, level_order, trees_of

KINDS = ["few", "gappy", "tied", "binary"]


@pytest.fixture
def launched(backend, monkeypatch):
    """How often each kernel has been launched."""
    from gpuforest._kernels.cuda import compiler

    counts, queue = Counter(), compiler._queue

    def counted(kernel, *arguments, **options):
        counts[name_of(kernel)] += 1
        queue(kernel, *arguments, **options)

    monkeypatch.setattr(compiler, "_queue", counted)
    return counts


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("n_rows", [500, pytest.param(14_000, marks=pytest.mark.default_tuning)])
def test_fits_and_predictions_reach_every_kernel(backend, launched, n_rows):
    work_out(backend, n_rows)
    assert set(launched) == set(map(name_of, all_kernels()))


@pytest.mark.only_on("cuda")
@pytest.mark.default_tuning
@pytest.mark.parametrize(
    ("criterion", "weights", "n_classes"),
    [("gini", "none", 2), ("entropy", "small", 50), ("squared_error", "vast", 0)],
)
def test_the_default_tuning_on_nodes_of_several_chunks(backend, criterion, weights, n_classes):
    case = make_case(0, criterion, 18_000, KINDS, weights, n_classes, max_depth=7)
    assert_same_forest(case.fit(backend, 1), case.fit(CPU, 1))


@pytest.mark.only_on("cuda")
@pytest.mark.skipif(bool(machine.gpus), reason="The stub driver runs one block at a time.")
@pytest.mark.default_tuning
@pytest.mark.parametrize("weights", ["none", "vast"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_enough_blocks_at_once_for_a_race_to_show(backend, criterion, weights):
    case = make_case(1, criterion, 200_000, KINDS * 3, weights, max_features=3)
    model, expected = case.fit(backend, 8), case.fit(CPU, 8)
    assert_same_forest(model, expected)
    assert (backend.call(model.apply, case.X) == expected.apply(case.X)).all()


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_launches_do_not_grow_with_the_trees(backend, launched, criterion):
    # With one column and every row, all trees are alike, and so need the same kernels.
    case = make_case(2, criterion, 200, ["distinct"], max_features=1, bootstrap=False)
    backend.call(case.fit(backend, 1).predict, case.X)
    for_one = launched.copy()
    launched.clear()
    backend.call(case.fit(backend, 12).predict, case.X)
    assert launched == for_one


@pytest.mark.only_on("cuda")
def test_launches_do_not_grow_with_the_nodes(backend, launched):
    trees = trees_of(make_case(3, "squared_error", 1000, KINDS).fit(backend, 4))
    n_levels = 1 + max(map(depth_of, trees))
    assert sum(len(level_order(root)) for root in trees) > 100 * n_levels
    assert max(launched.values()) <= 5 * n_levels  # The small kernel has five tiers.


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_nodes_that_look_at_more_columns_than_the_scratch_holds(backend, criterion):
    kinds = ["constant"] * 40 + ["tied", "one_or_missing", "distinct"]
    case = make_case(4, criterion, 500, kinds, max_features=1, min_samples_leaf=12)
    assert_same_forest(case.fit(backend, 4), case.fit(CPU, 4))


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("n_columns", [1, 2, 7, 9, 17, 33, 70])
@pytest.mark.parametrize("threads", [(32, 32), (64, 256)])
def test_every_shape_of_tile_that_a_block_gathers(backend, monkeypatch, n_columns, threads):
    from gpuforest._kernels.cuda import CudaKernels

    monkeypatch.setattr(CudaKernels, "tuning", CudaKernels.tuning._replace(block_threads=threads))
    case = make_case(5, "gini", 250, ["few"] * n_columns, max_features=None, max_depth=4)
    assert_same_forest(case.fit(backend, 1), case.fit(CPU, 1))


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_leaves_for_a_thread_a_warp_and_a_block(backend, criterion):
    X = np.repeat([0.0, 1.0, 2.0], [20, 300, 2500])[:, None]
    case = Case(X, np.arange(len(X)) % 3 + X[:, 0], None, {"criterion": criterion})
    assert_same_forest(case.fit(backend, 1, bootstrap=False), case.fit(CPU, 1, bootstrap=False))

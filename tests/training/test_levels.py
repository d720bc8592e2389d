"""Every backend grows the cpu set's forest bit for bit, and that forest follows the reference."""

import numpy as np
import pytest

from gpuforest._kernels.cpu import batch
from gpuforest._training.recipe import Recipe
from tests.backends import CPU
from tests.cases import COLUMNS, CRITERIA, LIMITS, WEIGHTS, make_case, random_case, target
from tests.trees import assert_follows_reference, assert_same_forest, leaves_of, trees_of

TASKS = ["gini", "squared_error"]


def check(backend, case, n_estimators=2):
    model = case.fit(backend, n_estimators)
    if backend is CPU:
        assert_follows_reference(model, case.X, case.y, case.weights)
    else:
        assert_same_forest(model, case.fit(CPU, n_estimators))
    return model


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_and_settings(backend, seed):
    check(backend, random_case(seed))


@pytest.mark.only_on("cpu", "numpy", "cuda")
@pytest.mark.parametrize("seed", range(12, 60))
def test_more_random_tables_and_settings(backend, seed):
    check(backend, random_case(seed))


@pytest.mark.parametrize("criterion", TASKS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_each_kind_of_column_alone(backend, kind, criterion):
    check(backend, make_case(1, criterion, 120, [kind], max_features=1, max_depth=5))


@pytest.mark.parametrize(("criterion", "weights"), [("gini", "none"), ("squared_error", "small")])
@pytest.mark.parametrize("limit", LIMITS)
def test_each_limit(backend, limit, criterion, weights):
    setting = {limit: LIMITS[limit](np.random.default_rng(2), 130)}
    case = make_case(2, criterion, 130, ["distinct", "gappy", "few"], weights, **setting)
    model = check(backend, case)
    del case.settings[limit]
    assert model._forest.differences(case.fit(CPU)._forest), "the limit did not bind"


@pytest.mark.only_on("cpu", "numpy", "cuda", "cupy")
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_more_distinct_values_than_buckets(backend, criterion, weights):
    kinds = ["distinct", "gappy", "tied"]
    check(backend, make_case(3, criterion, 700, kinds, weights, max_depth=5), 1)


@pytest.mark.parametrize("n_distinct", [255, 256, 257, 513])
def test_the_edges_of_a_code_width_and_of_a_bucket_width(backend, n_distinct):
    case = make_case(4, "gini", n_distinct + 20, ["distinct"], max_features=1, max_depth=3)
    case.X[:20] = np.nan
    case.settings["bootstrap"] = False
    check(backend, case, 1)


@pytest.mark.only_on("cpu", "numpy", "cuda", "cupy")
@pytest.mark.parametrize(
    ("n_classes", "criterion", "weights"),
    [
        (8, "entropy", "none"),
        (17, "gini", "vast"),
        (42, "gini", "none"),
        (43, "misclassification", "none"),
        (70, "entropy", "small"),
        (300, "gini", "none"),
    ],
)
def test_many_classes(backend, n_classes, criterion, weights):
    kinds = ["gappy", "few", "tied"]
    check(backend, make_case(5, criterion, 330, kinds, weights, n_classes, max_depth=6), 1)


@pytest.mark.only_on("cpu", "numpy", "cuda", "cupy")
@pytest.mark.parametrize("criterion", TASKS)
@pytest.mark.parametrize(("max_features", "min_leaf"), [(1, 1), (2, 1), (3, 15), (40, 1)])
def test_a_search_that_runs_past_its_patience(backend, criterion, max_features, min_leaf):
    kinds = ["constant", "missing"] * 40 + ["tied", "gappy", "binary"]
    settings = {"max_features": max_features, "min_samples_leaf": min_leaf, "max_depth": 7}
    check(backend, make_case(6, criterion, 250, kinds, **settings), 3)


@pytest.mark.only_on("cpu", "numpy", "cuda", "cupy")
@pytest.mark.parametrize("criterion", TASKS)
@pytest.mark.parametrize("max_features", [9, 70])
def test_many_candidates(backend, criterion, max_features):
    kinds = ["few", "binary", "one_or_missing", "tied", "constant"] * 14
    check(backend, make_case(7, criterion, 200, kinds, max_features=max_features, max_depth=4), 1)


@pytest.mark.parametrize(("offset", "scale"), [(1e12, 1), (0, 1e-120), (-1e120, 1e119)])
def test_targets_far_from_one(backend, offset, scale):
    case = make_case(8, "squared_error", 70, ["distinct", "few"], max_depth=5)
    case.y = offset + scale * case.y
    check(backend, case, 1)


def test_an_outlier_does_not_flatten_the_other_targets(backend):
    case = make_case(9, "squared_error", 70, ["distinct", "few"], bootstrap=False, max_depth=6)
    case.y[0] = 1e30
    check(backend, case, 1)


@pytest.mark.parametrize("n_rows", [1, 2, 3])
@pytest.mark.parametrize("criterion", TASKS)
def test_tiny_tables(backend, criterion, n_rows):
    check(backend, make_case(10, criterion, n_rows, ["distinct", "gappy"]), 6)


def test_a_bootstrap_far_larger_than_the_table(backend):
    check(backend, make_case(11, "gini", 20, max_samples=9000), 1)


def test_float32_gives_the_forest_of_the_same_values_in_float64(backend):
    case = make_case(12, "gini", 280, ["distinct", "gappy", "few"], max_depth=4)
    case.X = case.X.astype(np.float32)
    narrow = check(backend, case, 1)
    case.X = case.X.astype(np.float64)
    assert_same_forest(narrow, case.fit(CPU, 1))


@pytest.mark.only_on("numpy", "cuda", "cupy")
@pytest.mark.parametrize("criterion", CRITERIA)
def test_weights_that_no_float_holds_exactly(backend, criterion):
    case = make_case(13, criterion, 200)
    case.weights = 10 ** np.random.default_rng(13).uniform(-6, 6, 200)
    check(backend, case)


@pytest.mark.only_on("numpy", "cuda", "cupy")
@pytest.mark.parametrize("criterion", TASKS)
def test_more_distinct_values_than_codes(backend, criterion):
    rng = np.random.default_rng(14)
    case = make_case(14, criterion, 100_000, ["distinct", "gappy"], max_samples=600)
    case.X[:2, 0] = -np.inf, np.inf
    case.y = target(rng, case.X, criterion)
    check(backend, case, 1)


def test_thresholds_between_merged_codes_part_the_rows_as_growth_did():
    case = make_case(14, "squared_error", 150_000, ["distinct"], bootstrap=False, max_depth=11)
    model = case.fit(CPU, 1)
    arrivals = np.unique(model.apply(case.X), return_counts=True)[1]
    assert arrivals.tolist() == [leaf.n_rows for leaf in leaves_of(trees_of(model)[0])]


def test_a_tree_does_not_depend_on_how_many_grow_beside_it(backend):
    case = make_case(15, "gini", 80, max_leaf_nodes=7)
    assert trees_of(case.fit(backend, 5))[:2] == trees_of(case.fit(backend, 2))


@pytest.mark.parametrize("settings", [{}, {"max_depth": 3}, {"min_samples_leaf": 7}])
@pytest.mark.parametrize("steps_per_call", [1, 2**26])
def test_whole_trees_equal_those_grown_level_by_level(monkeypatch, settings, steps_per_call):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 5)), rng.normal(size=300)
    monkeypatch.setattr(batch, "_STEPS_PER_CALL", steps_per_call)
    whole = CPU.regressor(7, **settings).fit(X, y)
    monkeypatch.delattr(batch.CpuBatch, "split_to_the_leaves")
    monkeypatch.setattr(Recipe, "acts_between_levels", True)
    assert_same_forest(whole, CPU.regressor(7, **settings).fit(X, y))

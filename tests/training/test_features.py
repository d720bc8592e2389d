"""Levels, random cuts, bounds, Poisson, several outputs, balancing and pruning, alone and mixed.

Every backend grows the cpu set's forest bit for bit, and that forest follows the reference.
"""

import numpy as np
import pytest

from tests.backends import CPU
from tests.cases import COLUMNS, LEVELS, WEIGHTS, make_case, random_mixture, widest_codes
from tests.trees import answers_by_tree, assert_follows_reference, assert_same_forest

TASKS = ["gini", "squared_error"]
NUMBERS = ["distinct", "gappy", "few", "extreme"]
not_on_strict = pytest.mark.only_on("cpu", "numpy", "cuda", "cupy")


def check(backend, case, n_estimators=2):
    model, settings = case.train(backend, n_estimators), case.settings
    rows = case.X[:300]
    if backend is not CPU:
        expected = case.train(CPU, n_estimators)
        assert_same_forest(model, expected)
        np.testing.assert_array_equal(model.predictions(rows), expected.predictions(rows))
        np.testing.assert_array_equal(model.apply(rows), expected.apply(rows))
        return model
    walked = answers_by_tree(model, rows).mean(axis=0)
    np.testing.assert_allclose(model.predictions(rows), walked, rtol=1e-12, atol=1e-12)
    # Balanced classes have equal weights and means but for rounding, which then orders levels
    # and decides what is within bounds. The reference cannot foresee that.
    if not (settings.get("balanced") and {"categorical", "monotonic"} & set(settings)):
        assert_follows_reference(model, case.X, case.y, case.weights)
    return model


@pytest.mark.parametrize("seed", range(15))
def test_random_mixtures(backend, seed):
    check(backend, random_mixture(seed))


@pytest.mark.only_on("cpu", "numpy", "cuda")
@pytest.mark.parametrize("seed", range(15, 75))
def test_more_random_mixtures(backend, seed):
    check(backend, random_mixture(seed))


@not_on_strict
@pytest.mark.parametrize("random_splits", [False, True])
@pytest.mark.parametrize("criterion", TASKS)
@pytest.mark.parametrize("kind", LEVELS)
def test_each_kind_of_levels_alone(backend, kind, criterion, random_splits):
    settings = {"max_features": 1, "max_depth": 6, "random_splits": random_splits}
    check(backend, make_case(1, criterion, 220, [kind], **settings))


@not_on_strict
@pytest.mark.parametrize("kind", COLUMNS)
def test_random_cuts_in_each_kind_of_column(backend, kind):
    check(backend, make_case(2, "squared_error", 120, [kind], max_features=1, random_splits=True))


@not_on_strict
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    ("criterion", "feature"),
    [
        ("gini", {"monotonic": (1, -1, 0, 1)}),
        ("entropy", {"monotonic": (-1, 1, 1, 0)}),
        ("squared_error", {"monotonic": (1, -1, 0, 1)}),
        ("poisson", {"monotonic": (-1, 1, 1, 0)}),
        ("gini", {"balanced": True}),
        ("entropy", {"ccp_alpha": 0.03}),
        ("poisson", {"ccp_alpha": 0.01}),
        ("poisson", {"min_impurity_decrease": 0.01}),
        ("squared_error", {"random_splits": True}),
    ],
    ids=str,
)
def test_each_feature(backend, criterion, feature, weights):
    case = make_case(3, criterion, 150, NUMBERS, weights, 2, max_depth=6, **feature)
    model = check(backend, case)
    del case.settings[next(iter(feature))]
    assert model._forest.differences(case.train(CPU)._forest), "the feature had no effect"


@not_on_strict
@pytest.mark.parametrize("weights", ["none", "vast"])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_several_outputs(backend, criterion, weights):
    kinds = ["gappy", "few", "gappy_levels"]
    case = make_case(4, criterion, 150, kinds, weights, n_outputs=3, min_impurity_decrease=0.003)
    check(backend, case, 1)


@not_on_strict
@pytest.mark.parametrize(("n_classes", "n_outputs"), [(50, 1), (30, 2)])
def test_levels_with_many_classes(backend, n_classes, n_outputs):
    kinds = ["gappy_levels", "some_levels", "ids"]
    check(backend, make_case(5, "gini", 330, kinds, "small", n_classes, n_outputs, max_depth=5), 1)


@not_on_strict
@pytest.mark.parametrize("n_rows", [127, 128, 132])
@pytest.mark.parametrize("n_levels", [32, 33])
def test_the_edges_of_ordering_by_mean(backend, n_levels, n_rows):
    case = make_case(6, "squared_error", n_rows, ["ids"], max_features=1, bootstrap=False)
    case.X[:, 0] = np.arange(n_rows) % n_levels
    check(backend, case, 1)


@not_on_strict
@pytest.mark.parametrize(("criterion", "random_splits"), [("gini", False), ("squared_error", True)])
def test_more_levels_than_16_bits_can_number(backend, criterion, random_splits):
    check(backend, widest_codes(7, criterion, 250, random_splits=random_splits), 1)


@not_on_strict
@pytest.mark.parametrize("n_rows", [64, 65, 200])
@pytest.mark.parametrize(
    ("criterion", "settings"),
    [
        ("gini", {"n_classes": 2}),
        ("gini", {"n_classes": 9, "min_samples_leaf": 3}),
        ("entropy", {"weights": "small"}),
        ("squared_error", {}),
        ("squared_error", {"n_outputs": 2, "min_samples_leaf": 2}),
        ("poisson", {"monotonic": (1, -1, 0, 0) * 3}),
    ],
    ids=str,
)
def test_many_random_cuts_with_every_row_once(backend, criterion, settings, n_rows):
    settings = settings | {"random_splits": True, "bootstrap": False, "max_features": 11}
    check(backend, make_case(9, criterion, n_rows, NUMBERS * 3, max_depth=5, **settings), 1)


@not_on_strict
@pytest.mark.parametrize("random_splits", [False, True])
def test_more_classes_than_a_byte_can_number(backend, random_splits):
    settings = {"random_splits": random_splits, "bootstrap": False, "max_depth": 2}
    case = make_case(10, "gini", 330, ["few", "few", "few"], **settings)
    case.y[:258], case.y[258:] = np.arange(258), 256 * (case.X[258:, 0] > case.X[:, 0].mean())
    order = np.random.default_rng(0).permutation(330)
    case.X[:], case.y[:] = case.X[order], case.y[order]
    check(backend, case, 1)


@pytest.mark.only_on("numpy", "cuda", "cupy")
def test_random_cuts_between_merged_codes(backend):
    kinds = ["distinct", "gappy"]
    check(backend, make_case(8, "gini", 100_000, kinds, max_samples=600, random_splits=True), 1)

"""What splits on sets of levels are for."""

import itertools

import numpy as np
import pytest

from tests.backends import CPU
from tests.cases import column, make_case
from tests.recipes import Trainer
from tests.reference_tree import Levels, Split
from tests.trees import assert_same_forest, level_order, trees_of


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
def test_a_stump_finds_the_best_subset_of_a_few_levels(backend, criterion, seed):
    rng = np.random.default_rng(seed)
    level, weights = rng.integers(0, 8, 300), rng.integers(1, 5, 300).astype(float)
    y = rng.normal(size=8)[level] + rng.normal(size=300)
    y = 1.0 * (y > 0) if criterion == "gini" else y

    def means(subset):
        inside = np.isin(level, subset)
        return np.where(inside, *(np.average(y[s], weights=weights[s]) for s in (inside, ~inside)))

    subsets = [s for size in range(1, 5) for s in itertools.combinations(range(8), size)]
    best = min(map(means, subsets), key=lambda mean: weights @ (y - mean) ** 2)
    stump = Trainer(backend, 1, criterion, bootstrap=False, max_depth=1, categorical=(0,))
    answers = stump.fit(column(level), y, weights).predictions(column(level))
    np.testing.assert_allclose(answers[:, -1], best, rtol=1e-12)


def test_a_tree_memorises_70_000_levels():
    rng = np.random.default_rng(0)
    X, y = column(rng.permutation(70_000)), rng.integers(0, 5, 70_000)
    tree = Trainer(CPU, 1, "gini", bootstrap=False, categorical=(0,)).fit(X, y)
    np.testing.assert_array_equal(tree.predictions(X), np.eye(5)[y])


@pytest.mark.parametrize("kind", ["few_levels", "gappy_levels", "ids", "gappy_ids"])
def test_a_new_category_follows_missing_values_only_where_training_had_none(backend, kind):
    case = make_case(1, "squared_error", 80, [kind, "distinct"], max_depth=5)
    case.X[:, 0] = 2 * case.X[:, 0] + 1
    model = case.train(backend)

    def leaves_with(level):
        return model.apply(np.column_stack([np.full(80, level), case.X[:, 1]]))

    for level in (4.0, 2.0**31 - 1):
        np.testing.assert_array_equal(leaves_with(level), leaves_with(0.0))
    assert (leaves_with(0.0) != leaves_with(np.nan)).any() == kind.startswith("gappy")


@pytest.mark.parametrize("missing_joins", [0, 1, 5])
@pytest.mark.parametrize("heavier", [0, 1])
def test_a_category_that_the_node_did_not_hold_joins_its_heavier_side(
    backend, missing_joins, heavier
):
    # The root splits on the number. Only its right side holds category 2.
    rows = [[0, 0], [0, 1], [0, np.nan], [1, 0], [1, 1], [1, 2], [1, np.nan]]
    counts = [12 - 2 * heavier, 10 + 2 * heavier, 30, 10, 10, 10, 10]
    X, y = np.repeat(rows, counts, axis=0), np.repeat([0, 1, missing_joins, 99, 99, 99, 99], counts)
    tree = Trainer(backend, max_features=2, bootstrap=False, categorical=(1,)).fit(X, y)
    for n_copies in (1, 100):  # The cpu set routes a long batch in another way.
        asked = np.tile([[0.0, 0], [0, 1], [0, 2], [0, np.nan]], (n_copies, 1))
        np.testing.assert_allclose(tree.predictions(asked)[-4:, 0], [0, 1, heavier, missing_joins])


@pytest.mark.parametrize("rows_per_id", [1, 4])
def test_id_columns_leak_nothing_into_the_out_of_bag_score(rows_per_id):
    rng = np.random.default_rng(2)
    X, y = rng.integers(0, 2000 // rows_per_id, (2000, 3)), rng.normal(size=2000)
    model = CPU.regressor(50, categorical_features=[0, 1, 2], oob_score=True).fit(X, y)
    assert model.score(X, y) > 0.7
    assert -0.3 < model.oob_score_ < 0


def test_out_of_bag_rows_have_no_say_in_a_tree():
    case = make_case(3, "squared_error", 300, ["few_levels", "ids"], bootstrap=False)
    model = case.train(CPU, 1, max_samples=200)
    left_out = model.predictions(case.X)[:, 0] != case.y  # A full tree recalls the rest, bar twins.
    twins = np.unique(case.X, axis=0, return_inverse=True)[1]
    left_out &= np.bincount(twins)[twins] == 1
    assert left_out.sum() > 80
    case.y[left_out] *= -1
    assert_same_forest(case.train(CPU, 1, max_samples=200), model)


@pytest.mark.only_on("cpu", "numpy", "cuda", "cupy")
def test_batches_keep_their_level_sets_under_any_budget(backend):
    kinds = ["few_levels", "ids", "distinct", "distinct", "few", "distinct", "distinct"]
    case = make_case(4, "gini", 200, kinds, max_features=1, max_depth=2)
    whole = case.train(backend, 9)
    n_sets = [
        sum(isinstance(node, Split) and isinstance(node.test, Levels) for node in level_order(root))
        for root in trees_of(whole)
    ]
    assert min(n_sets) == 0 < 1 < max(n_sets)

    # The least budget that the error asks for holds one tree.
    with pytest.raises(ValueError, match="max_memory") as refusal:
        case.train(backend, 9, budget=1)
    least = int(str(refusal.value).partition("needs ")[2].split()[0])
    batchings = {tuple(whole.batches)}
    for budget in (least, least + 50_000, least + 200_000):
        model = case.train(backend, 9, budget=budget)
        batchings.add(tuple(model.batches))
        assert_same_forest(model, whole)
        np.testing.assert_array_equal(model.predictions(case.X), whole.predictions(case.X))
    assert {(9,), (1,) * 9} <= batchings

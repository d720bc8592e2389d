"""Each tree's own order of many categories: what it learns, and what it must not see."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

import gpuforest
from gpuforest._arrays.backend import HOST
from gpuforest._recipes.honest import HonestSampler
from tests.backends import CPU
from tests.cases import make_case
from tests.estimators.family import build
from tests.training.test_features import check, not_on_strict
from tests.trees import assert_same_forest

CODED = {"categorical_features": [0], "n_estimators": 40}


def shops(n_shops, n_rows, n_classes=0, effect=1.0):
    """Training rows and 2,000 test rows, with a shop in column 0 and three numbers."""
    rng, n_all, width = np.random.default_rng(n_shops), n_rows + 2000, max(n_classes, 1)
    shop, numbers = rng.integers(0, n_shops, n_all), rng.normal(size=(n_all, 3))
    scores = effect * rng.normal(size=(n_shops, width))[shop] + 0.3 * rng.normal(
        size=(n_all, width)
    )
    scores[:, 0] += 0.5 * numbers[:, 0]
    X, y = np.column_stack([shop, numbers]), scores.argmax(axis=1) if n_classes else scores[:, 0]
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def loss(model, X, y):
    if is_classifier(model):
        return np.mean((model.predict_proba(X) - (y[:, None] == model.classes_)) ** 2)
    return np.mean((model.predict(X) - y) ** 2)


def forest_for(n_classes, **settings):
    return (CPU.classifier if n_classes else CPU.regressor)(**CODED | settings)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("n_shops", [30, 33, 50, 257])
def test_a_forest_learns_as_much_as_with_a_target_encoder(n_shops, n_classes):
    X, y, new_X, new_y = shops(n_shops, 20 * n_shops, n_classes)
    encoder = TargetEncoder(cv=KFold(5))
    encoded = np.column_stack([encoder.fit_transform(X[:, :1], y), X[:, 1:]])
    new_encoded = np.column_stack([encoder.transform(new_X[:, :1]), new_X[:, 1:]])
    peer = forest_for(n_classes, categorical_features=None).fit(encoded, y)
    own = forest_for(n_classes).fit(X, y)
    assert loss(own, new_X, new_y) < 1.05 * loss(peer, new_encoded, new_y)


@pytest.mark.parametrize("kind", [gpuforest.ExtraTreesRegressor, gpuforest.DecisionTreeRegressor])
def test_extra_trees_and_single_trees_learn_many_categories(kind):
    X, y, new_X, new_y = shops(200, 4000)
    assert build(kind, categorical_features=[0]).fit(X, y).score(new_X, new_y) > 0.8


def test_each_output_gets_its_own_effects():
    X, y, new_X, new_y = shops(100, 3000)
    effect = np.random.default_rng(1).normal(size=100)
    model = forest_for(0).fit(X, np.column_stack([y, effect[X[:, 0].astype(int)]]))
    errors = model.predict(new_X) - np.column_stack([new_y, effect[new_X[:, 0].astype(int)]])
    assert (np.mean(errors**2, axis=0) < 0.2).all()


@pytest.mark.parametrize("n_classes", [0, 4])
def test_categories_with_no_effect_cost_little(n_classes):
    X, y, new_X, new_y = shops(500, 2500, n_classes, effect=0.0)
    numeric = forest_for(n_classes, categorical_features=None).fit(X, y)
    own = forest_for(n_classes).fit(X, y)
    assert loss(own, new_X, new_y) < 1.05 * loss(numeric, new_X, new_y)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("effect", [0.0, 1.0])
def test_the_out_of_bag_score_is_that_of_new_rows(effect, n_classes):
    X, y, new_X, new_y = shops(400, 2500, n_classes, effect)
    model = forest_for(n_classes, n_estimators=80, oob_score=True).fit(X, y)
    assert model.oob_score_ == pytest.approx(model.score(new_X, new_y), abs=0.04)


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_no_out_of_bag_target_shapes_a_tree(n_classes, has_groups):
    X, y, *_ = shops(60, 600, n_classes)
    extra = {"sample_weight": 1 + np.arange(600) % 3, "groups": np.arange(600) // 3}
    extra = extra if has_groups else {}
    model = forest_for(n_classes, n_estimators=1).fit(X, y, **extra)
    left_out = np.setdiff1d(np.arange(600), model.estimators_samples_[0])
    y[left_out] = y[left_out[::-1]]
    assert_same_forest(clone(model).fit(X, y, **extra), model)


def test_no_held_out_target_shapes_an_honest_tree():
    X, y, *_ = shops(30, 1200)
    model = build(gpuforest.HonestForestRegressor, categorical_features=[0], n_estimators=2)
    tree = model.fit(X, y)[0]
    counts = HonestSampler(1200, 300, False).counts(CPU.kernel_set(), np.array([tree.random_state]))
    assert tree.tree_.n_node_samples[0] == (counts > 0).sum() == 300
    other = clone(model).fit(X, np.where(counts[0] > 0, y, -y))[0]
    np.testing.assert_array_equal(other.apply(X), tree.apply(X))
    assert (other.predict(X) != tree.predict(X)).all()


def relabelled_forests(backend, n_rows, n_estimators):
    """Each recipe, on 100 shops. Yields the model and the effect that it should find in each."""
    rng, effect = np.random.default_rng(0), np.random.default_rng(1).normal(size=100)
    shop, treated, noise = (
        np.arange(n_rows) % 100,
        rng.random(n_rows) < 0.5,
        rng.normal(size=n_rows),
    )
    X = np.column_stack([shop, rng.normal(size=(n_rows, 3))])
    settings = CODED | {"backend": backend, "n_estimators": n_estimators}
    y, time = effect[shop] + noise / 2, np.exp(noise / 2 - effect[shop])
    yield build(gpuforest.HonestForestRegressor, **settings).fit(X, y), effect
    absolute = build(gpuforest.RandomForestRegressor, criterion="absolute_error", **settings)
    yield absolute.fit(X, y), effect
    events = np.rec.fromarrays([rng.random(n_rows) < 0.8, time], names="event,time")
    yield build(gpuforest.RandomSurvivalForest, **settings).fit(X, events), effect
    causal, outcome = build(gpuforest.CausalForest, **settings), effect[shop] * treated + noise / 2
    yield causal.fit(X, outcome, treatment=treated), effect


def test_every_recipe_learns_many_categories():
    asked = np.column_stack([np.arange(100), np.zeros((100, 3))])
    for model, effect in relabelled_forests(CPU, 6000, 40):
        assert spearmanr(model.predict(asked), effect).statistic > 0.9, model


@pytest.mark.only_on("numpy", "cuda", "cupy")
def test_every_recipe_has_the_same_orders_on_each_backend(backend):
    pairs = zip(relabelled_forests(backend, 800, 4), relabelled_forests(CPU, 800, 4), strict=True)
    for (model, _), (expected, _) in pairs:
        assert_same_forest(model, expected)


def test_weights_decide_the_order():
    shop = np.arange(1000) % 100
    is_heavy, effect = np.arange(1000) < 500, np.random.default_rng(0).permutation(100) % 2
    y = np.where(is_heavy, effect[shop], 2 * (shop % 2))
    stump = build(gpuforest.ExtraTreesRegressor, **CODED | {"n_estimators": 1, "max_depth": 1})
    stump.fit(shop[:, None], y, sample_weight=np.where(is_heavy, 1000.0, 1.0))
    is_high = stump.predict(np.arange(100)[:, None]) > effect.mean()
    assert effect[is_high].all() or not effect[~is_high].any()


def test_a_column_that_names_the_groups_gets_no_order():
    """New rows come from new groups, so an order would only memorise the sample."""
    X, y, *_ = shops(300, 3000)
    stumps = forest_for(0, max_depth=1, max_features=None)
    assert stumps.fit(X, y).feature_importances_[0] == 1.0
    assert stumps.fit(X, y, groups=X[:, 0]).feature_importances_[0] < 0.1


def test_monotonic_constraints_hold_beside_many_categories():
    X, y, new_X, new_y = shops(200, 4000)
    model = forest_for(0, monotonic_cst=[0, 1, 0, 0]).fit(X, y)
    assert model.score(new_X, new_y) > 0.75
    assert (model.predict(new_X + np.array([0, 0.3, 0, 0])) >= model.predict(new_X)).all()


def test_copies_of_a_column_stay_hidden():
    X, y, *_ = shops(100, 2000, n_classes=6)
    model = forest_for(6, n_estimators=3).fit(X, y)
    assert model.feature_importances_.shape == (4,)
    assert {*model[0].tree_.feature} == {-2, 0, 1, 2, 3}


def test_a_set_is_never_far_larger_than_its_node():
    X, y, *_ = shops(2000, 8000)
    tree = forest_for(0, n_estimators=1).fit(X, y)[0]
    n_listed = np.diff(tree._forest.at(HOST).routes.first_category)
    n_rows = tree.tree_.n_node_samples[tree.tree_.is_categorical]
    assert (np.sort(n_listed) <= 4 * np.sort(n_rows)).all()
    assert n_listed.sum() < 6 * len(X)


def case_with(n_categories, n_rows, criterion, **settings):
    """Column 0 has exactly `n_categories` with real effects, and some missing values."""
    case = make_case(n_categories, criterion, n_rows, ["ids", "gappy"], max_depth=4, **settings)
    category = np.arange(n_rows) % n_categories
    case.X[:, 0] = np.where(np.arange(n_rows) < n_rows - 9, category, np.nan)
    shift = np.random.default_rng(0).integers(0, 3, n_categories)[category]
    case.y = (case.y.T // 2 + shift).T
    return case


@not_on_strict
@pytest.mark.parametrize("n_categories", [8, 9, 30, 32, 33, 38, 50, 200, 255, 256, 257, 1000])
@pytest.mark.parametrize(
    ("criterion", "settings"),
    [("squared_error", {"weights": "small"}), ("gini", {}), ("gini", {"random_splits": True})],
    ids=str,
)
def test_every_count_of_categories(backend, n_categories, criterion, settings):
    check(backend, case_with(n_categories, 3 * n_categories + 150, criterion, **settings), 1)


@pytest.mark.default_tuning
@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("n_categories", [20, 50])
def test_ranks_with_the_default_cuda_tuning(backend, n_categories):
    check(backend, case_with(n_categories, 600, "gini"))


@not_on_strict
@pytest.mark.parametrize("random_splits", [False, True])
def test_more_ranks_than_16_bits_can_number(backend, random_splits):
    n_categories = 66_000
    effect = np.random.default_rng(0).integers(0, 4, n_categories)
    case = make_case(0, "squared_error", 2 * n_categories, ["ids"], bootstrap=False, max_depth=2)
    case.X[:, 0], case.y = np.arange(2 * n_categories) // 2, effect.repeat(2).astype(float)
    model = case.train(backend, 1, max_features=1, random_splits=random_splits)
    assert_same_forest(model, case.train(CPU, 1, max_features=1, random_splits=random_splits))
    # Every leaf is a range of the order, so predictions never fall as the effect rises.
    predicted = model.predictions(case.X)[:, 0]
    by_effect = [predicted[case.y == value] for value in range(4)]
    assert all(by_effect[value].max() <= by_effect[value + 1].min() for value in range(3))
    assert by_effect[0].min() < by_effect[3].max()

"""What the auto forests learn, and from which tables."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.utils.estimator_checks import check_estimator

from gpuforest import AutoForestClassifier, AutoForestRegressor
from gpuforest._auto import bagging, boosting, problem
from gpuforest._training import table as encoding
from gpuforest._training.samplers import Groups
from gpuforest._training.targets import Targets
from tests.auto.models import CATEGORY, KINDS, auto, predictions, table
from tests.backends import CPU
from tests.estimators.test_conformance import WEIGHTS_AS_REPEATS
from tests.storage.files import assert_same


@pytest.fixture
def few_rounds(monkeypatch):
    monkeypatch.setattr(boosting, "MOST_ROUNDS", 3)


def assert_same_model(ours, theirs):
    parts = [model._to_record()["parts"] for model in (ours, theirs)]
    for key in ("forest", "boosted_forest", "blend"):
        assert_same(parts[0][key], parts[1][key])


@pytest.mark.parametrize("kind", KINDS)
def test_it_beats_the_default_forest(kind):
    new, y = table(kind, 2000, seed=1)
    is_classifier = kind is AutoForestClassifier
    forest = (CPU.classifier if is_classifier else CPU.regressor)(
        100, categorical_features=[CATEGORY]
    )
    truth = np.eye(3)[y] if is_classifier else y[:, None]
    ours, theirs = (
        np.square(predictions(model.fit(*table(kind, 1000)), new) - truth).mean()
        for model in (auto(kind, n_trees="auto"), forest)
    )
    assert ours < (1.0 if is_classifier else 0.8) * theirs


def test_probabilities_are_near_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    true = expit(2 * X[:, 0] - X[:, 1] - 2)
    model = auto(AutoForestClassifier, categorical_features=None)
    model.fit(X[:1500], rng.random(1500) < true[:1500])
    assert np.abs(model.predict_proba(X[1500:])[:, 1] - true[1500:]).mean() < 0.04


def test_with_groups_it_is_not_confident_about_new_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 10
    X, y = rng.normal(size=(60, 5))[groups], (rng.random(60) < 0.5)[groups]  # X says nothing new.
    new, model = rng.normal(size=(500, 5)), auto(AutoForestClassifier, categorical_features=None)
    assert model.fit(X, y).predict_proba(new).max(axis=1).mean() > 0.75
    assert model.fit(X, y, groups=groups).predict_proba(new).max(axis=1).mean() < 0.65


def test_weights_shift_the_probabilities_and_the_mean():
    X, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) % 2
    for kind in KINDS:
        model = auto(kind, categorical_features=None).fit(X, y, 1 + 3 * y)
        assert predictions(model, X + 0.01)[:, -1].mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.parametrize("kind", KINDS)
def test_rows_without_weight_and_the_scale_of_weights_change_nothing(kind):
    (X, y), weights = table(kind, 120), np.arange(120) % 3
    kept = auto(kind).fit(X[weights > 0], y[weights > 0], weights[weights > 0])
    assert_same_model(*(auto(kind, n_jobs=n).fit(X, y, weights) for n in (1, 2)))
    scaled = auto(kind).fit(X, y, weights * 1e200)
    np.testing.assert_array_equal(predictions(scaled, X), predictions(kept, X))


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.parametrize("kind", KINDS)
def test_one_seed_gives_one_model_on_every_backend(kind, backend, monkeypatch):
    monkeypatch.setattr(bagging, "N_TRIAL_TREES", 12)
    X, y = table(kind, 60)
    expected = auto(kind, n_trees=4).fit(X, y)
    model = backend.fit(auto(kind, backend, 4), X, y)
    assert expected._blend.boosted is not None
    assert_same_model(model, expected)
    method = "predict_proba" if kind is AutoForestClassifier else "predict"
    found = backend.call(getattr(model, method), X)
    np.testing.assert_allclose(found, getattr(expected, method)(X), 1e-12, 1e-12)
    np.testing.assert_allclose(backend.call(model.predict, X), expected.predict(X), 1e-12)


@pytest.mark.usefixtures("few_rounds")
def test_a_small_memory_budget_gives_the_same_model():
    X, y = table(AutoForestRegressor, 2000)
    models = (auto(AutoForestRegressor, max_memory=each).fit(X, y) for each in (None, 2_000_000))
    assert_same_model(*models)


@pytest.mark.usefixtures("few_rounds")
def test_the_table_is_encoded_once(monkeypatch):
    calls, make_codebook = [], encoding.make_codebook
    monkeypatch.setattr(
        encoding, "make_codebook", lambda X, *rest: calls.append(len(X)) or make_codebook(X, *rest)
    )
    monkeypatch.setattr(bagging, "_TRIAL_ROWS", 100)
    for n_rows in (100, 300):
        auto(AutoForestRegressor).fit(*table(AutoForestRegressor, n_rows))
    assert calls == [100, 100, 300]  # The larger table's settings are chosen on a sample.


@pytest.mark.parametrize("has_groups", [False, True])
def test_a_large_table_is_validated_on_some_of_its_rows(has_groups, monkeypatch):
    monkeypatch.setattr(problem, "_LARGE_TABLE", 600)
    monkeypatch.setattr(problem, "_ENOUGH_CASES", 100)
    monkeypatch.setattr(bagging, "_TRIAL_ROWS", 200)
    monkeypatch.setattr(boosting, "_MOST_ROWS_PER_TREE", 400)
    groups = np.arange(800) // 4 if has_groups else None
    model = auto(AutoForestRegressor).fit(*table(AutoForestRegressor, 800), groups=groups)
    assert model._blend.n_fits == 1
    assert model.score(*table(AutoForestRegressor, seed=1)) > 0.85


def test_a_large_table_validates_on_every_rare_row_and_on_each_of_a_few_groups():
    row = np.arange(200_000)
    balanced, rare = (Targets(1.0 * (row % step == 0), None, 2) for step in (2, 1000))
    folds = problem.Folds.of(balanced, None, 0)
    assert (folds.n_fits, len(folds.validation)) == (1, 20_000)
    assert rare.values[problem.Folds.of(rare, None, 0).validation].sum() == 200
    folds = problem.Folds.of(balanced, Groups.of(row % 7, None), 0)
    assert (folds.n_fits, len(np.unique(folds.validation % 7))) == (5, 7)


@pytest.mark.parametrize("n_rows", [1, 2, 9, 10, 11])
@pytest.mark.parametrize("kind", KINDS)
def test_tiny_tables(kind, n_rows):
    X, y = table(kind, n_rows)
    groups = np.arange(n_rows) % 2 if n_rows == 11 else None
    found = predictions(auto(kind).fit(X, y, groups=groups), X)
    assert np.isfinite(found).all()
    if kind is AutoForestClassifier:
        np.testing.assert_allclose(found.sum(axis=1), 1)


def test_a_class_of_one_row_gets_a_small_probability():
    X, y = table(AutoForestClassifier, 200)
    y[0] = 3
    found = (
        auto(AutoForestClassifier).fit(X, y).predict_proba(table(AutoForestClassifier, seed=1)[0])
    )
    assert found.min() > 0
    assert found[:, 3].mean() < 0.02


def test_very_many_classes_get_a_calibrated_forest():
    rng = np.random.default_rng(0)
    y = np.arange(1600) % 100
    X = rng.normal(size=(100, 6))[y] + rng.normal(0, 0.3, (1600, 6))
    model = auto(AutoForestClassifier, n_trees=100, categorical_features=None).fit(X[:800], y[:800])
    assert model._blend.boosted is None
    accuracy = model.score(X[800:], y[800:])
    assert accuracy > 0.75
    assert model.predict_proba(X[800:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.08)


def test_a_wide_table_of_many_small_effects():
    rng = np.random.default_rng(0)
    y = rng.normal(size=260)
    X = 0.2 * y[:, None] + rng.normal(size=(260, 400))
    model = auto(AutoForestRegressor, categorical_features=None).fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) > 0.85


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.parametrize("kind", KINDS)
def test_a_sparse_table_predicts_as_its_dense_form(kind):
    X, y = table(kind, 150)
    X[np.abs(X) < 0.7] = 0
    models = [
        auto(kind, categorical_features=None).fit(each, y) for each in (X, sparse.csr_array(X))
    ]
    expected = predictions(models[0], X)
    np.testing.assert_allclose(predictions(models[0], sparse.csr_array(X)), expected, 1e-12)
    np.testing.assert_allclose(predictions(models[1], X), expected, 1e-6)


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_extreme_values_and_units(unit):
    X, y = table(AutoForestRegressor, 100)
    X[:4, 0], X[:2, 4] = [np.inf, -np.inf, 1.7e308, -1.7e308], [5e-324, 0]
    expected = auto(AutoForestRegressor).fit(X, y).predict(X)
    np.testing.assert_allclose(
        auto(AutoForestRegressor).fit(X, y * unit).predict(X) / unit, expected, 1e-12
    )


def test_an_exact_line_and_several_outputs():
    X = np.random.default_rng(0).uniform(size=(300, 2))
    y = X @ [[1, -2], [3, 0.5]] + [7, -7]
    model = auto(AutoForestRegressor, categorical_features=None).fit(X, y)
    np.testing.assert_allclose(model.predict([[0.5, 0.5]]), [[9, -7.75]], atol=1e-3)
    with pytest.raises(ValueError, match="takes one output"):
        auto(AutoForestClassifier).fit(X, y > 0)


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_checks(kind):
    results = check_estimator(kind(20, kernels="compiled"), on_fail=None, on_skip=None)
    failures = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert {name: why for name, why in failures.items() if WEIGHTS_AS_REPEATS not in name} == {}
    assert sum(each["status"] == "passed" for each in results) > 40

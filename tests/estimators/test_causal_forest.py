import numpy as np
import pandas as pd
import pytest

from gpuforest import CausalForest, export, inspection
from gpuforest._arrays.backend import to_host
from tests.estimators.family import build
from tests.estimators.studies import trial
from tests.trees import assert_same_forest

X, y, treated, _ = trial(300)


def fit(X=X, y=y, treatment=treated, n_estimators=20, **given):
    return build(CausalForest, n_estimators=n_estimators).fit(X, y, treatment=treatment, **given)


@pytest.fixture(scope="module")
def large():
    rows, outcome, treatment, effect = trial(3000)
    return fit(rows, outcome, treatment, 200), rows, effect


def test_one_seed_gives_one_forest(backend):
    weights = np.arange(300) % 4 / 3
    model = build(CausalForest, backend, n_estimators=4)
    rows, outcome, treatment = map(backend.array, (X, y, treated))
    model.fit(rows, outcome, treatment=treatment, sample_weight=weights)
    expected = fit(n_estimators=4, sample_weight=weights)
    assert_same_forest(model, expected)
    found = list(map(to_host, model.predict(rows, return_std=True)))
    np.testing.assert_allclose(found, expected.predict(X, return_std=True), 1e-9)


def test_effects_are_found_despite_confounding(large):
    model, _, effect = large
    assert np.abs(model.oob_prediction_ - effect).mean() < 0.2
    new, _, _, truth = trial(300, seed=1)
    estimate, error = model.predict(new, return_std=True)
    assert np.mean(np.abs(estimate - truth) < 1.96 * error) > 0.85
    assert np.median(error) < 0.3


def test_the_average_effect_is_found_overall_and_in_a_subset(large):
    model, rows, effect = large
    for subset in (np.ones(len(rows), bool), rows[:, 0] < 0.4):
        for target in ("all", "overlap"):
            found = model.average_effect(subset, target=target)
            assert found.estimate == pytest.approx(effect[subset].mean(), abs=3 * found.std_error)
            assert 1.8 < found.std_error * np.sqrt(subset.sum()) < 3.2


def test_importance_goes_to_the_column_that_moves_the_effect_and_not_the_outcome(large):
    importances = large[0].feature_importances_
    assert importances[0] > 0.8
    np.testing.assert_allclose(
        inspection.impurity_importance(large[0]).importances_mean, importances
    )


def test_permutation_importance_is_the_increase_in_the_r_loss(large):
    model, rows, _ = large
    found = inspection.oob_permutation_importance(model, rows, trial(3000)[1])
    # Twice the variance of the effect, which is 1, times that of the treatment.
    np.testing.assert_allclose(found.importances_mean, [2 * 0.23, 0, 0, 0], atol=0.08)


def test_a_continuous_treatment_has_the_effect_of_one_unit():
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(1500, 3))
    dose = 500 * (rows[:, 1] + rng.normal(size=1500))
    found = fit(rows, 0.02 * dose + 10 * rows[:, 1] + rng.normal(size=1500), dose, 100)
    assert found.average_effect().estimate == pytest.approx(0.02, abs=3e-4)


def test_the_treatments_coding_scales_the_effect():
    expected = fit(propensity=0.5).average_effect()
    found = fit(treatment=np.where(treated, 1, -1), propensity=0.0).average_effect()
    assert 2 * found.estimate == pytest.approx(expected.estimate)
    assert 2 * found.std_error == pytest.approx(expected.std_error)


def test_copies_of_a_row_in_one_group_do_not_shrink_the_standard_error():
    rows = np.arange(300).repeat(5)
    alone = fit(n_estimators=100, propensity=0.5).average_effect()
    grouped = fit(X[rows], y[rows], treated[rows], 100, propensity=0.5, groups=rows)
    assert grouped.average_effect().std_error == pytest.approx(alone.std_error, rel=0.25)


def test_rows_of_weight_zero_have_no_effect():
    weights = (np.arange(300) < 200) * 1.0
    found, expected = fit(sample_weight=weights), fit(X[:200], y[:200], treated[:200])
    np.testing.assert_allclose(found.predict(X), expected.predict(X))
    assert found.average_effect().estimate == pytest.approx(expected.average_effect().estimate)


def test_a_treatment_in_another_order_gets_a_warning():
    with pytest.warns(UserWarning, match="treatment has the same index as X, but in another order"):
        fit(pd.DataFrame(X), treatment=pd.Series(treated)[::-1], n_estimators=2)


def test_the_summary_gives_the_average_effect_or_the_reason_for_none():
    model = fit()
    assert f"{model.average_effect().estimate:.4g}" in str(model.summary())
    assert "near 0 or 1" in str(fit(propensity=np.where(X[:, 0] < 0.1, 0.01, 0.5)).summary())
    assert "determines" in str(fit(X[:, :1] > 0.5, treatment=X[:, 0] > 0.5).summary())


def test_a_treatment_that_the_columns_determine_has_no_average_effect():
    with pytest.raises(ValueError, match="determines the treatment"):
        fit(X[:, :1] > 0.5, treatment=X[:, 0] > 0.5).average_effect()
    extreme = np.where(X[:, 0] < 0.1, 0.01, 0.5)
    with pytest.warns(UserWarning, match="near 0 or 1"):
        fit(propensity=extreme).average_effect()
    assert fit(propensity=extreme).average_effect(X[:, 0] > 0.1).std_error < 0.5


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"treatment": np.ones(300)}, "treatment is constant"),
        ({"treatment": None}, "pass treatment="),
        ({"treatment": treated[:9]}, "treatment has the shape"),
        ({"treatment": np.where(treated, "drug", "placebo")}, "pass a comparison"),
        ({"treatment": pd.Series([None, *treated[1:]], dtype="boolean")}, "none missing"),
        ({"propensity": 1.0}, "strictly between 0 and 1"),
        ({"propensity": np.where(X[:, 0] < 0.1, 0, 0.5)}, "strictly between 0 and 1"),
    ],
)
def test_bad_input_is_refused_with_the_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        fit(**given)


@pytest.mark.parametrize(
    "use",
    [
        export.to_text,
        export.to_graphviz,
        export.to_sklearn,
        lambda model: inspection.shap_values(model, X),
        lambda model: inspection.partial_dependence(model, X, 0),
        lambda model: inspection.oob_curve(model, X, y),
    ],
)
def test_what_reads_predictions_from_leaves_is_refused(use):
    with pytest.raises(TypeError, match="CausalForest"):
        use(fit(n_estimators=2))


def test_estimated_propensities_do_not_shrink_a_large_effect():
    rng = np.random.default_rng(0)
    rows, treatment = rng.uniform(size=(40_000, 2)), rng.random(40_000) < 0.5
    found = fit(rows, 10 * treatment + rng.normal(size=40_000), treatment, 4).average_effect()
    assert found.estimate == pytest.approx(10, abs=0.025)

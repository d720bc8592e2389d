"""shap's explainers take a model as it is, or raise an error that names our own function."""

import io

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from sklearn.exceptions import NotFittedError

import gpuforest
from gpuforest import export, inspection
from tests.estimators.family import ESTIMATORS, fit_any
from tests.other_tools.models import ENCODED, LABELS, NUMBERS, X, fitted, with_encoded_column

shap = pytest.importorskip("shap")
WITH_MISSING = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)


def assert_explains(model, rows):
    expected = inspection.shap_values(model, rows)
    for explainer in (shap.TreeExplainer(model), shap.Explainer(model)):
        found = explainer(rows)
        np.testing.assert_allclose(found.values, expected.values, atol=1e-9)
        np.testing.assert_allclose(found.base_values, expected.base_values, atol=1e-9)


@pytest.mark.parametrize("name", [kind.__name__ for kind in ESTIMATORS])
def test_every_estimator_with_missing_values(name):
    model = fitted(name, WITH_MISSING)
    assert_explains(model, WITH_MISSING)
    if hasattr(model, "estimators_"):
        assert_explains(model.estimators_[0], WITH_MISSING)


def test_hard_votes_and_columns_sampled_for_each_tree():
    model = fitted("RandomForestClassifier", voting="hard")
    found = shap.Explainer(model)(X)
    np.testing.assert_allclose(
        found.values.sum(axis=1) + found.base_values, model.predict_proba(X), atol=1e-12
    )
    assert_explains(fitted("IsolationForest", max_features=2), X)


@pytest.mark.parametrize(
    "rows",
    [X + 1.7e9, X / 1e6 + 51.5, (X / 7).astype(np.float32), X.astype(str), X > 10],
    ids=["epoch seconds", "coordinates", "float32", "numbers as text", "flags"],
)
def test_thresholds_are_exact(rows):
    assert_explains(fitted("ExtraTreesRegressor", rows, max_depth=6), rows)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_every_mode_equals_that_of_scikit_learns_tree(name):
    results, output = [], "probability" if name.endswith("Classifier") else "raw"
    for library in (gpuforest, sklearn.tree):
        model = fitted(name, library=library, max_depth=2)
        plain, background = shap.TreeExplainer(model), shap.Explainer(model, X[:50])
        results.append(
            [
                plain.shap_interaction_values(X),
                plain.shap_values(X, approximate=True),
                background(X).values,
                shap.TreeExplainer(model, X[:50], model_output=output).expected_value,
                shap.TreeExplainer(model, X[:100], feature_perturbation="tree_path_dependent")(
                    X
                ).values,
            ]
        )
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("kind", ENCODED)
def test_an_encoded_column_is_refused_with_advice_that_works(kind):
    rows = with_encoded_column(kind)
    model = fitted("RandomForestRegressor", rows)
    matrix = export.encode(model, rows)
    for explain in (shap.TreeExplainer, shap.Explainer, lambda m: shap.Explainer(m, matrix[:9])):
        with pytest.raises(ValueError, match=r"'special'.*gpuforest.inspection.shap_values"):
            explain(model)
    found = shap.TreeExplainer(export.to_sklearn(model))(matrix)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(rows))


def test_a_categorical_column_that_no_tree_splits_on_is_harmless():
    rows = X.assign(constant=pd.Categorical([7] * len(X)))
    assert_explains(fitted("RandomForestRegressor", rows), rows)


def test_quantile_forests_and_unfitted_models_are_refused():
    for explain in (shap.TreeExplainer, shap.Explainer):
        with pytest.raises(ValueError, match=r"mean of the trees.*inspection.shap_values"):
            explain(fitted("RandomForestQuantileRegressor"))
    with pytest.raises(NotFittedError):
        shap.TreeExplainer(gpuforest.RandomForestRegressor())


def test_stray_cells_among_numbers_are_refused():
    rows = X.astype(str)
    rows.iloc[0, 0] = "?"
    with pytest.warns(UserWarning, match="Column 'a'"):
        model = fitted("RandomForestRegressor", rows)
    with pytest.raises(ValueError, match=r"'\?' as a missing value.*inspection.shap_values"):
        shap.TreeExplainer(model)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_explainers_of_a_function_take_any_model():
    rows = with_encoded_column("integer categories")
    model, matrix = fitted("RandomForestRegressor", rows), rows.to_numpy(float)[:9]
    explainer = shap.Explainer(model.predict, matrix)
    found = explainer(matrix)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(matrix))
    explainer.save(io.BytesIO())
    kernel = shap.KernelExplainer(model.predict, matrix)
    np.testing.assert_allclose(kernel.shap_values(matrix, silent=True), found.values, atol=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")  # So few trees leave rows never out of bag.
@pytest.mark.parametrize("name", ["HonestForestRegressor", "RandomSurvivalForest", "CausalForest"])
def test_forests_that_scikit_learn_lacks_are_refused(name):
    model = fit_any(getattr(gpuforest, name)(8, random_state=0), X, NUMBERS, LABELS)
    with pytest.raises(ValueError, match="mean of the trees"):
        shap.Explainer(model)
    with pytest.raises((TypeError, ValueError), match=name):
        export.to_sklearn(model)


def test_leaves_that_hold_medians():
    model = fitted("RandomForestRegressor", criterion="absolute_error")
    found = shap.Explainer(model)(X)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X))

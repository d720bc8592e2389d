import numpy as np
import pytest

from tests.other_tools.models import X, fitted, with_encoded_column

# eli5 0.16 cannot be imported with scikit-learn 1.10.
eli5 = pytest.importorskip("eli5", exc_type=ImportError)
ROWS = X.to_numpy()
NAMES = [
    family + task
    for family in ("DecisionTree", "RandomForest", "ExtraTrees", "BaggedTrees")
    for task in ("Classifier", "Regressor")
]


@pytest.mark.parametrize("name", NAMES)
def test_weights_are_the_importances(name):
    model = fitted(name, ROWS)
    explanation = eli5.explain_weights(model, feature_names=list(X))
    weights = {each.feature: each.weight for each in explanation.feature_importances.importances}
    np.testing.assert_allclose([weights.get(name, 0) for name in X], model.feature_importances_)
    assert ("--->" in eli5.format_as_text(explanation)) == name.startswith("DecisionTree")


@pytest.mark.parametrize("name", NAMES)
def test_contributions_add_up_to_the_prediction(name):
    model = fitted(name, ROWS)
    totals = [
        sum(each.weight for each in target.feature_weights.pos + target.feature_weights.neg)
        for target in eli5.explain_prediction(model, ROWS[0]).targets
    ]
    expected = getattr(model, "predict_proba", model.predict)(ROWS[:1])
    np.testing.assert_allclose(totals, expected.ravel(), atol=1e-12)


def test_categorical_splits_and_hard_votes_are_refused():
    rows = with_encoded_column("integer categories")
    with pytest.raises(ValueError, match=r"gpuforest\.plotting\.plot_tree"):
        eli5.explain_weights(fitted("DecisionTreeRegressor", rows))
    forest = fitted("RandomForestRegressor", rows.to_numpy(), categorical_features=[1])
    with pytest.raises(ValueError, match=r"gpuforest\.inspection\.shap_values"):
        eli5.explain_prediction(forest, rows.to_numpy()[0])
    with pytest.raises(ValueError, match=r"gpuforest\.inspection\.shap_values"):
        eli5.explain_prediction(fitted("RandomForestClassifier", ROWS, voting="hard"), ROWS[0])

"""Results as pandas frames, and as the shap package's explanations."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuforest
from gpuforest import inspection

pd = pytest.importorskip("pandas")

ROW = np.arange(120)
X = pd.DataFrame(
    {
        "fee": np.where(ROW % 7 == 1, np.nan, ROW / 4),
        "contract": np.array(["One year", "Monthly", "Two years"])[ROW % 3],
        "joined": pd.date_range("2024-03-01", periods=120),
        "paperless": ROW % 2 == 0,
    }
).set_axis(ROW + 1000)
Y = ROW / 40 + (ROW % 3 == 1)
LABELS = np.where(Y > 2, "left", "stayed")


@pytest.fixture(scope="module")
def classifier():
    return gpuforest.RandomForestClassifier(12, random_state=0).fit(X, LABELS)


@pytest.fixture(scope="module")
def regressor():
    return gpuforest.RandomForestRegressor(12, random_state=0).fit(X, Y)


def test_importances(regressor):
    shuffled = inspection.oob_permutation_importance(regressor, X, Y)
    impurity = inspection.impurity_importance(regressor)
    for result in (shuffled, impurity):
        frame = result.to_frame()
        assert frame.index.tolist() == list(X)
        assert_array_equal(frame.importances_mean, result.importances_mean)
        assert_allclose(frame.std_error, result.importances.std(axis=1, ddof=1) / np.sqrt(12))
    assert_array_equal(frame.split_counts, impurity.split_counts)
    tree = gpuforest.DecisionTreeRegressor().fit(X, Y)
    assert np.isnan(inspection.impurity_importance(tree).std_error).all()


def test_curves_and_correlations(classifier, regressor):
    curve = inspection.oob_curve(classifier, X, LABELS)
    assert curve.to_frame().loc[12].tolist() == [curve.loss[-1], curve.error_rate[-1]]
    assert list(inspection.oob_curve(regressor, X, Y).to_frame()) == ["loss"]
    result = inspection.tree_correlation(regressor, X, Y)
    assert result.to_frame().to_dict("records") == [vars(result)]


def test_partial_dependence(classifier, regressor):
    frame = inspection.partial_dependence(classifier, X, "contract").to_frame()
    expected = classifier.predict_proba(X.assign(contract="Monthly"))[:, 1].mean()
    assert frame.loc["Monthly", "stayed"] == pytest.approx(expected)
    both = inspection.partial_dependence(regressor, X, ["joined", "contract"], grid_resolution=4)
    (day, contract), found = list(both.to_frame()["prediction"].items())[5]
    assert found == pytest.approx(regressor.predict(X.assign(joined=day, contract=contract)).mean())


def test_shap_values_keep_the_index(classifier, regressor):
    result = inspection.shap_values(regressor, X[5:9])
    pd.testing.assert_frame_equal(
        result.to_frame(), pd.DataFrame(result.values, X.index[5:9], list(X))
    )
    result = inspection.shap_values(classifier, X.to_dict("list"))
    assert_array_equal(result.to_frame()["stayed"][list(X)], result.values[:, :, 1])


def test_an_explanation_has_the_real_values(classifier, regressor):
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    rows = X[:3].assign(contract=["One year", None, "Weekly"]).iloc[:, ::-1]
    result = pickle.loads(pickle.dumps(inspection.shap_values(classifier, rows)))
    explanation = result.to_explanation()
    assert_allclose(
        explanation.values.sum(1) + explanation.base_values,
        classifier.predict_proba(rows),
        atol=1e-12,
    )
    assert list(map(str, explanation.display_data.ravel())) == [
        *("0.0", "One year", "2024-03-01", "True"),
        *("nan", "nan", "2024-03-02", "False"),
        *("0.5", "Weekly", "2024-03-03", "True"),
    ]
    pyplot.switch_backend("agg")
    for one in (explanation[0, :, 1], inspection.shap_values(regressor, rows).to_explanation()[0]):
        ax = shap.plots.waterfall(one, show=False)
        assert "One year = contract" in [
            each.get_text() for each in ax.figure.axes[0].get_yticklabels()
        ]
        pyplot.close("all")

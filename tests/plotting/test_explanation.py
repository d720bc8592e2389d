import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuforest
from gpuforest.inspection import shap_values
from tests.plotting.figures import BROKEN_MATH, assert_readable, row_names
from tests.plotting.test_analyses import TABLE, model_of, shap_of

pyplot = pytest.importorskip("matplotlib.pyplot")
plot_explanation = pytest.importorskip("gpuforest.plotting").plot_explanation


@pytest.mark.parametrize(
    ("target", "output", "at"),
    [("numbers", None, 0), ("two", None, 1), ("many", 7, 7), ("pair", None, 0), ("pair", 1, 1)],
)
def test_the_bars_lead_from_the_baseline_to_the_prediction(target, output, at):
    model, result = model_of(target), shap_of(target)
    ax = plot_explanation(result, 12, output=output)
    assert {"Baseline (average)", "15 other columns", "Prediction"} < set(assert_readable(ax))
    starts, widths = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    predicted = getattr(model, "predict_proba", model.predict)(TABLE)[12]
    assert_allclose(starts[0], np.atleast_1d(result.base_values[12])[at])
    assert_allclose(starts + widths, [*starts[1:], np.atleast_1d(predicted)[at]], atol=1e-9)
    assert (np.diff(np.abs(widths[:-1])) <= 1e-12).all()


def test_of_many_classes_the_most_probable_is_explained():
    probabilities = model_of("many").predict_proba(TABLE)[-1]
    title = plot_explanation(shap_of("many"), -1).get_title("left")
    assert title == f"Probability of class {probabilities.argmax()}: {probabilities.max():.1%}"


def test_labels_have_the_rows_own_values():
    table = {
        "contract": ["One year", "Monthly"],
        BROKEN_MATH: [f"<b>{BROKEN_MATH}", "b"],
        "fee": np.array([19.99, 5], np.float32),
        "paperless": [True, False],
        "joined": np.array(["2024-03-01", "2024-05-01"], "M8[D]"),
        "age": [np.nan, 30],
    }
    model = gpuforest.DecisionTreeRegressor().fit(table, [1_250_000, 250_000])
    ax = plot_explanation(shap_values(model, table))
    assert {"Prediction: 1,250,000", "750,000", "+500,000"} < set(assert_readable(ax))
    assert set(row_names(ax)[1:-1]) == {
        "contract = One year",
        f"{BROKEN_MATH} = <b>{BROKEN_MATH}",
        "fee = 19.99",
        "paperless = True",
        "joined = 2024-03-01",
        "age is missing",
    }
    unseen = table | {"contract": ["Weekly", None], "joined": ["2024-03-01T18:00", None]}
    names = row_names(plot_explanation(shap_values(model, unseen)))
    assert {"contract = Weekly", "joined = 2024-03-01T18:00"} < set(names)


@pytest.mark.parametrize("y", [np.zeros(9), np.arange(9) * 1e-30, np.arange(9) * -1e30])
def test_extreme_targets_stay_readable(y):
    X = np.arange(9.0)[:, None]
    assert_readable(plot_explanation(shap_values(gpuforest.DecisionTreeRegressor().fit(X, y), X)))


def test_a_quantile_forest_says_that_its_mean_is_explained():
    X = np.arange(9.0)[:, None]
    model = gpuforest.RandomForestQuantileRegressor(12, random_state=0).fit(X, X[:, 0])
    _, ax = pyplot.subplots(layout="constrained")
    assert plot_explanation(shap_values(model, X), ax=ax) is ax
    assert ax.get_title("left").startswith("Mean prediction: ")


def test_refusals_open_no_figure():
    for arguments, error, message in [
        ((model_of("two"), TABLE), TypeError, "result of gpuforest.inspection.shap_values"),
        ((shap_of("two"), 200), IndexError, "positions are 0 to 199"),
        ((shap_of("two"), "a"), TypeError, "integer position"),
    ]:
        with pytest.raises(error, match=message):
            plot_explanation(*arguments)
    assert not pyplot.get_fignums()

import numpy as np
import pandas as pd
import pytest

from gpuforest import RandomForestRegressor, RandomSurvivalForest
from gpuforest.plotting import plot_survival
from tests.estimators.family import build
from tests.estimators.studies import lifetimes

X, y, _ = lifetimes(700)
FRAME = pd.DataFrame(X, columns=list("abcd"))


@pytest.fixture(scope="module")
def model():
    return build(RandomSurvivalForest).fit(FRAME, y)


@pytest.mark.parametrize("measure", ["survival", "cumulative_hazard"])
def test_each_line_is_a_rows_curve_under_its_name(model, measure):
    rows = FRAME[:2].set_axis([r"$\broken$", "_second"])
    ax = plot_survival(model, rows, measure=measure)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(rows.index)
    times = ax.lines[0].get_xdata()
    assert (times[0], times[-1]) == (0, y.time.max())
    expected = getattr(model, f"predict_{measure}_function")(rows, times)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], expected)


def test_many_rows_are_thinned_and_their_mean_is_that_of_all(model):
    *thin, mean = plot_survival(model, FRAME).lines
    assert len(thin) == 200
    expected = model.predict_survival_function(FRAME, mean.get_xdata()).mean(axis=0)
    np.testing.assert_allclose(mean.get_ydata(), expected)


def test_other_models_and_miscounted_labels_are_refused(model):
    with pytest.raises(TypeError, match="Expected a RandomSurvivalForest"):
        plot_survival(build(RandomForestRegressor).fit(X, y.time), X)
    with pytest.raises(ValueError, match="1 names, but X has 2 rows"):
        plot_survival(model, FRAME[:2], labels=["a"])

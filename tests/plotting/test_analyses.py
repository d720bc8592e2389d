import functools
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuforest
from gpuforest import inspection
from tests.plotting.figures import BROKEN_MATH, assert_readable, row_names

pyplot = pytest.importorskip("matplotlib.pyplot")
plotting = pytest.importorskip("gpuforest.plotting")

RANDOM = np.random.default_rng(0)
LONG = "The reading of gauge {} at the harbour wall, taken at the top of the spring tide"
PORT, DAY = RANDOM.integers(0, 30, 200), RANDOM.integers(0, 900, 200)
TABLE = {
    BROKEN_MATH: RANDOM.normal(size=200),
    "port": [f"{BROKEN_MATH} {number}" for number in PORT],
    "day": np.datetime64("2020-01-01") + DAY,
    "wait": RANDOM.integers(0, 9000, 200).astype("m8[s]"),
    "side": ["north", "south"] * 100,
} | {LONG.format(number): RANDOM.normal(size=200) for number in range(20)}
TARGET = 3 * TABLE[BROKEN_MATH] + PORT / 10 + DAY / 300
LABELS = np.array([BROKEN_MATH, "$b^$"])[(TARGET > 3).astype(int)]
MANY = np.argsort(np.argsort(TARGET)) // 5
TABLE[BROKEN_MATH][:10] = np.nan
TARGETS = {"numbers": TARGET, "two": LABELS, "many": MANY, "pair": np.stack([TARGET, DAY], 1)}


@functools.cache
def model_of(target):
    is_class = target in ("two", "many")
    kind = gpuforest.RandomForestClassifier if is_class else gpuforest.RandomForestRegressor
    return kind(8, max_depth=5, random_state=0, device="cpu").fit(TABLE, TARGETS[target])


@functools.cache
def shap_of(target):
    return inspection.shap_values(model_of(target), TABLE)


def test_importances_are_ranked_from_the_top():
    result = inspection.oob_permutation_importance(model_of("numbers"), TABLE, TARGET)
    ax = plotting.plot_importances(model_of("numbers"), TABLE, TARGET)
    assert "Top 20 of 25" in assert_readable(ax)
    assert [bar.get_width() for bar in ax.patches] == sorted(result.importances_mean)[:4:-1]
    assert ax.yaxis_inverted()
    assert row_names(ax)[0] == BROKEN_MATH
    assert len(set(row_names(ax))) == 20  # The long names differ only in the middle.
    assert ax.get_xlabel().startswith(result.measure)
    whiskers = [np.ptp(line[:, 0]) / 2 for line in ax.collections[0].get_segments()]
    errors = result.importances.std(axis=1, ddof=1) / np.sqrt(8)
    assert_allclose(whiskers, errors[np.argsort(-result.importances_mean, stable=True)[:20]])


def test_a_model_alone_gives_its_impurity_importances():
    ax = plotting.plot_importances(model_of("two"), max_features=None)
    assert_readable(ax)
    assert "overrates columns with many distinct values" in ax.get_xlabel()
    assert not ax.collections
    assert_allclose(
        [bar.get_width() for bar in ax.patches][::-1], np.sort(model_of("two").feature_importances_)
    )


def test_curves_share_axes_and_a_legend():
    curve = inspection.oob_curve(model_of("two"), TABLE, LABELS)
    ax = plotting.plot_oob_curve(curve, measure="error_rate", label=BROKEN_MATH)
    plotting.plot_oob_curve(model_of("many"), TABLE, MANY, measure="error_rate", label=2, ax=ax)
    assert_readable(ax)
    assert_array_equal(ax.lines[0].get_data(), (curve.n_trees, curve.error_rate))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [BROKEN_MATH, "2"]
    assert_array_equal(plotting.plot_oob_curve(curve).lines[0].get_ydata(), curve.loss)


def test_proximity_by_class():
    points = inspection.proximity_embedding(model_of("two"), TABLE)
    ax = plotting.plot_proximity(points, LABELS)
    assert_readable(ax)
    for dots, name in zip(ax.collections, ax.get_legend().get_texts(), strict=True):
        assert_array_equal(dots.get_offsets(), points[name.get_text() == LABELS])
    assert_array_equal(plotting.plot_proximity(points).collections[0].get_offsets(), points)
    ax = plotting.plot_proximity(model_of("many"), TABLE, MANY)
    assert "13 others" in assert_readable(ax)
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 200


def test_proximity_by_number():
    points = np.stack([TARGET, DAY], axis=1)
    y = pytest.importorskip("pandas").Series(TARGET, name=BROKEN_MATH)
    ax = plotting.plot_proximity(points, y=y)
    assert BROKEN_MATH in assert_readable(ax)
    assert_array_equal(ax.collections[0].get_array(), ax.collections[0].get_offsets()[:, 0])


def test_a_curve_of_partial_dependence():
    result = inspection.partial_dependence(model_of("two"), TABLE, BROKEN_MATH)
    ax = plotting.plot_partial_dependence(result)
    assert_readable(ax)
    assert_array_equal(ax.lines[0].get_data(), (result.grid_values[0], result.average[0]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == (BROKEN_MATH, f"Mean probability of {BROKEN_MATH}")


def test_the_categories_that_matter_most():
    result = inspection.partial_dependence(model_of("numbers"), TABLE, "port")
    ax = plotting.plot_partial_dependence(result, max_levels=5)
    assert "Highest and lowest 5 of 30 categories" in assert_readable(ax)
    means = dict(zip(result.grid_values[0], result.average[0], strict=True))
    assert ax.lines[0].get_xdata().tolist() == [means[name] for name in row_names(ax)]
    assert_array_equal(ax.lines[0].get_xdata(), np.sort(result.average[0])[[-1, -2, -3, 1, 0]])


@pytest.mark.parametrize(
    ("target", "features", "expected"),
    [
        ("many", "day", "6 of 40 outputs"),
        ("many", "side", "Mean probability"),
        ("pair", "wait", "wait (minutes)"),
        ("pair", ["day", BROKEN_MATH], "2021"),
        ("two", ["port", "side"], "north"),
    ],
)
def test_each_kind_of_dependence(target, features, expected):
    assert expected in assert_readable(
        plotting.plot_partial_dependence(model_of(target), TABLE, features)
    )


@pytest.mark.parametrize("features", [["side", "day"], ["day", "side"]])
def test_a_map_has_its_categories_in_rows(features):
    result = inspection.partial_dependence(model_of("pair"), TABLE, features)
    ax = plotting.plot_partial_dependence(result, output=1)
    assert (row_names(ax), ax.get_xlabel()) == (["north", "south"], "day")
    assert_array_equal(
        ax.collections[0].get_array(), np.moveaxis(result.average[1], features.index("side"), 0)
    )


def test_points_of_the_callers_own():
    def plot(points):
        options = {"custom_values": {BROKEN_MATH: points}}
        result = inspection.partial_dependence(model_of("numbers"), TABLE, BROKEN_MATH, **options)
        return plotting.plot_partial_dependence(result)

    assert plot([1, -1, 0]).lines[0].get_xdata().tolist() == [-1, 0, 1]
    assert row_names(plot([1, None])) == ["1", "(missing)"]


@pytest.mark.parametrize(("target", "output", "at"), [("two", None, 1), ("many", 7, 7)])
def test_each_swarm_holds_its_columns_values(target, output, at):
    result = shap_of(target)
    ax = plotting.plot_shap(result, output=output, max_features=25)
    assert {"Category", "Missing"} < set(assert_readable(ax))
    assert f"of {result.output_names[at]})" in ax.get_xlabel()
    x, y = ax.collections[0].get_offsets().T
    values = result.values[:, :, at]
    for row, column in enumerate(np.argsort(-abs(values).mean(axis=0), stable=True)):
        assert_array_equal(np.sort(x[np.rint(y) == row]), np.sort(values[:, column]))


def test_high_values_are_orange():
    dots = plotting.plot_shap(model_of("numbers"), TABLE, max_features=1).collections[0]
    assert np.corrcoef(dots.get_offsets()[:, 0], dots.get_facecolors()[:, 0])[0, 1] > 0.8


def test_one_columns_values():
    result = shap_of("numbers")
    ax = plotting.plot_shap(result, feature=BROKEN_MATH)
    assert "Grey, at the left: missing" in assert_readable(ax)
    known, missing = (dots.get_offsets() for dots in ax.collections)
    assert_array_equal(known.T, (TABLE[BROKEN_MATH][10:], result.values[10:, 0]))
    assert_array_equal(missing[:, 1], result.values[:10, 0])
    assert "2021" in assert_readable(plotting.plot_shap(result, feature="day"))

    ax = plotting.plot_shap(result, feature="port")
    assert "Most frequent 20 of 30 categories" in assert_readable(ax)
    x, y = ax.collections[0].get_offsets().T
    for row, name in enumerate(row_names(ax)):
        own = result.values[np.array(TABLE["port"]) == name, 1]
        assert_array_equal(np.sort(x[np.rint(y) == row]), np.sort(own))


def test_a_forest_that_learnt_nothing():
    table, y = {"v": [1.0] * 9, "blank": [np.nan] * 9}, np.zeros(9)
    model = gpuforest.RandomForestRegressor(2, random_state=0).fit(table, y)
    assert "v" in assert_readable(plotting.plot_importances(model))
    assert "Trees" in assert_readable(plotting.plot_oob_curve(model, table, y))
    assert "y" in assert_readable(plotting.plot_proximity(model, table, y))
    assert "v" in assert_readable(plotting.plot_partial_dependence(model, table, "v"))
    assert "blank" in assert_readable(plotting.plot_shap(model, table))
    assert "blank" in assert_readable(plotting.plot_shap(model, table, feature="blank"))


def test_every_plot_draws_on_the_axes_that_it_is_given(backend):
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = backend.fit(backend.regressor(3, max_depth=2), X, X[:, 0])
    X, y = backend.array(X), backend.array(X[:, 0])
    figure, axes = pyplot.subplots(2, 3)
    calls = {
        "tree": (),
        "importances": (),
        "oob_curve": (X, y),
        "proximity": (X, y),
        "partial_dependence": (X, [0, 1]),
        "shap": (X,),
    }
    for ax, (name, data) in zip(axes.flat, calls.items(), strict=True):
        assert getattr(plotting, f"plot_{name}")(model, *data, ax=ax) is ax
        assert ax.has_data()
    assert pyplot.get_fignums() == [figure.number]
    if backend.name == "cpu":
        figure.savefig(io.BytesIO(), format="svg")


@pytest.mark.parametrize(
    ("name", "arguments", "options", "error", "message"),
    [
        ("importances", [TABLE], {}, TypeError, "model with X and y"),
        ("importances", [], {"max_features": 0}, ValueError, "max_features must be"),
        ("oob_curve", [], {}, TypeError, "result of gpuforest.inspection.oob_curve"),
        ("oob_curve", [TABLE, TARGET], {"measure": "error_rate"}, ValueError, "no error rate"),
        ("proximity", [], {}, TypeError, "model with X"),
        ("proximity", [TABLE, TARGET[1:]], {}, ValueError, "inconsistent numbers"),
        ("partial_dependence", [TABLE], {}, TypeError, "X and features"),
        ("shap", [TABLE], {"output": "late"}, ValueError, "output must be one of"),
        ("shap", [TABLE], {"feature": "tide"}, ValueError, "no column 'tide'"),
    ],
)
def test_refusals_open_no_figure(name, arguments, options, error, message):
    with pytest.raises(error, match=message):
        getattr(plotting, f"plot_{name}")(model_of("numbers"), *arguments, **options)
    assert not pyplot.get_fignums()


def test_a_matrix_of_proximities_is_no_embedding():
    with pytest.raises(ValueError, match="result of proximity_embedding"):
        plotting.plot_proximity(np.eye(9))


def test_new_categories_have_their_own_row_of_shap_values():
    model = gpuforest.DecisionTreeRegressor().fit({"wood": ["ash", "elm", None]}, [0, 1, 9])
    ax = plotting.plot_shap(model, {"wood": ["ash", "yew", "oak", None]}, feature="wood")
    assert sorted(row_names(ax)) == ["(missing)", "(new)", "ash"]

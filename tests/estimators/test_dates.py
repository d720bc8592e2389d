"""Forests use the calendar of a date, and to the user the date stays one column."""

import io
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import export_text

import gpuforest
from gpuforest import export, inspection
from gpuforest._model.schema import Schema, Zone
from tests.estimators.family import ESTIMATORS, build, fit_any, target_for
from tests.inspection.effects import moved
from tests.inspection.test_shap import expectation
from tests.tables.dated import ZONE, calendar_names, fitted, pd, rides

X, Y = rides()
LATER = X.assign(time=X["time"] + pd.Timedelta(weeks=261))
OTHERS = [
    gpuforest.RandomForestQuantileRegressor,
    gpuforest.RandomSurvivalForest,
    gpuforest.HonestForestRegressor,
    gpuforest.CausalForest,
]


@pytest.fixture
def model():
    return fitted(X, Y)


def test_later_dates_are_forecast(model):
    errors = [
        abs(each.predict(LATER) - Y).mean()
        for each in (model, fitted(X, Y, calendar_features=False))
    ]
    assert errors[0] < 0.4
    assert errors[1] > 2.5


def test_chicago_ridership():
    path = Path(os.environ.get("GPUFOREST_DATA", "")) / "more" / "chicago_ridership.parquet"
    if not path.exists():
        pytest.skip("This test needs the table of Chicago's ridership.")
    days = pd.read_parquet(path)
    riders = days.pop("ridership")
    model = fitted(days[:-365], riders[:-365], n_estimators=100)
    assert calendar_names(model) == ["weekday of date", "day of year of date"]
    assert abs(model.predict(days[-365:]) - riders[-365:]).mean() < 1.1


@pytest.mark.parametrize("kind", [*ESTIMATORS, *OTHERS])
def test_each_estimator(kind):
    rows = ~(X["time"].dt.hour < 5)  # So that the hour means something with no target.
    data = X[rows], Y[rows], (Y > 8)[rows]
    model = fit_any(build(kind), *data)
    assert "hour of time" in calendar_names(model)
    assert model.n_features_in_ == len(model.is_categorical_) == len(model.feature_names_in_) == 3
    gpuforest.save(model, file := io.BytesIO())
    for copy in (gpuforest.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))):
        assert_array_equal(export.encode(copy, LATER), export.encode(model, LATER))
        assert_array_equal(copy.predict(LATER), model.predict(LATER))
    assert calendar_names(fit_any(build(kind, calendar_features=False), *data)) == []
    with pytest.raises(ValueError, match=r"'calendar_features' parameter .* must be a bool"):
        fit_any(build(kind, calendar_features="no"), *data)


def test_one_forest_on_every_backend(backend, model):
    ours = backend.regressor(4).fit(X, Y)
    assert ours._forest.differences(model._forest) == []
    assert_allclose(ours.predict(LATER), model.predict(LATER), rtol=1e-12)


def test_dates_that_are_noise_change_nothing():
    noise = X.assign(time=X["time"].array[::-1])
    with_calendar, without = (fitted(noise, Y, calendar_features=on) for on in (True, False))
    assert with_calendar._forest.differences(without._forest) == []


def test_two_columns_of_dates():
    both = X.assign(booked=X["time"].array[::-1].tz_convert("Asia/Tokyo"))
    y = Y + 5 * (both["booked"].dt.hour > 11)
    model = fitted(both, y)
    assert calendar_names(model) == ["hour of time", "weekday of time", "hour of booked"]
    grid = inspection.partial_dependence(model, both[:30], ["booked", "time"], grid_resolution=3)
    booked, time = grid.grid_values
    expected = [
        [model.predict(both[:30].assign(booked=b, time=t)).mean() for t in time] for b in booked
    ]
    assert_allclose(grid.average[0], expected)


def test_rows_of_no_weight_choose_nothing():
    weights = np.arange(2 * len(X)) % 2
    model = gpuforest.RandomForestRegressor(4, random_state=0)
    model.fit(X.loc[X.index.repeat(2)], np.where(weights, Y.repeat(2), 99), weights)
    assert model._forest.differences(fitted(X, Y)._forest) == []


def test_a_warm_start_keeps_the_calendar_and_its_zone():
    settings = {"oob_score": True, "warm_start": True}
    warm = fitted(X, Y, n_estimators=30, **settings).set_params(n_estimators=32)
    warm.fit(X.assign(time=X["time"].dt.tz_convert("UTC")), Y)
    cold = fitted(X, Y, n_estimators=32, **settings)
    assert warm._forest.differences(cold._forest) == []
    assert warm.oob_score_ == cold.oob_score_ > 0.9
    with pytest.raises(ValueError, match="'time', whose calendar"):
        warm.set_params(n_estimators=33, monotonic_cst={"time": 1}).fit(X, Y)


def test_monotonic_constraints():
    assert calendar_names(fitted(X, Y, monotonic_cst=[0, 1, 0])) == []
    model = fitted(X, Y, monotonic_cst=[-1, 0, 0])
    assert len(calendar_names(model)) == 2
    assert model[0].monotonic_cst == (-1, 0, 0)
    assert (model.predict(X.assign(rain=0.6)) <= model.predict(X.assign(rain=0.5))).all()


@pytest.mark.parametrize(("setting", "count", "encoded"), [("sqrt", 1, 2), (2, 2, 3), (1.0, 3, 5)])
def test_max_features_counts_the_columns_of_the_table(setting, count, encoded):
    model = fitted(X, Y, max_features=setting)
    assert model._fits[0].recipe.splitting.max_features == encoded
    assert model[0].max_features == model[0].max_features_ == count
    assert gpuforest.DecisionTreeRegressor(max_features=setting).fit(X, Y).max_features_ == count


def test_an_isolation_forest_finds_the_night():
    by_day = X[X["time"].dt.hour.between(8, 17)]
    model = fitted(by_day, None, gpuforest.IsolationForest, n_estimators=50, max_features=2)
    noon, night = (by_day.assign(time=pd.Timestamp(2022, 6, 1, h, tz=ZONE)) for h in (12, 3))
    assert model.score_samples(night).mean() < model.score_samples(noon).mean() - 0.01
    for tree, columns in zip(model, model.estimators_features_, strict=True):
        used = tree.tree_.feature[tree.tree_.feature >= 0]
        assert len(columns) == 2
        assert set(model._schema.sources[used]) == set(columns)


def test_importances(model):
    by_encoded = np.mean([tree.tree_.compute_feature_importances() for tree in model], axis=0)
    expected = [by_encoded[0], by_encoded[[1, 3, 4]].sum(), by_encoded[2]]
    assert_allclose(model.feature_importances_, expected)
    assert_allclose(inspection.impurity_importance(model).importances_mean, expected)
    rain, time, line = inspection.oob_permutation_importance(model, X, Y).importances_mean
    assert time == pytest.approx(2 * Y.var(), rel=0.2)
    assert max(rain, line) < 1


@pytest.mark.only_on("cpu", "cuda")
def test_a_date_is_one_player_in_shap_values(backend):
    model, rows = fitted(X, Y, n_estimators=1, max_depth=6), X[:8]
    tree, predictions, encoded = model[0].tree_, model.predict(rows), export.encode(model, rows)
    result, players = inspection.shap_values(moved(model, backend), rows), [{0}, {1, 3, 4}, {2}]
    assert result.data.shape == result.values.shape == (8, 3)
    assert_allclose(result.values.sum(axis=1) + result.base_values, predictions)
    for row, found in zip(encoded, result.values[:, 1], strict=True):
        gains = [
            expectation(tree, tree.value[:, 0, 0], row, known | players[1])
            - expectation(tree, tree.value[:, 0, 0], row, known)
            for known in (set(), players[0], players[2], players[0] | players[2])
        ]
        assert found == pytest.approx(np.dot(gains, [1 / 3, 1 / 6, 1 / 6, 1 / 3]))


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("points", [None, ["2030-01-05T18:00Z", None, "2022-07-04T03:00-05:00"]])
def test_partial_dependence_moves_the_calendar_with_the_date(backend, model, points):
    rows, settings = X[:20], {"grid_resolution": 9, "custom_values": points and {"time": points}}
    result = inspection.partial_dependence(
        moved(fitted(X, Y), backend), rows, ["line", "time"], **settings
    )
    lines, times = result.grid_values
    expected = [[model.predict(rows.assign(line=a, time=b)).mean() for b in times] for a in lines]
    assert_allclose(result.average[0], expected)


@pytest.mark.parametrize("kind", [gpuforest.AutoForestRegressor, gpuforest.AutoForestClassifier])
def test_auto_forests(kind):
    y, rows = target_for(kind, Y, Y > 8), LATER[:9]
    model = pickle.loads(pickle.dumps(fitted(X, y, kind, n_estimators=20)))
    assert calendar_names(model) == ["hour of time", "weekday of time"]
    assert model.score(LATER, y) > 0.95
    predict = getattr(model, "predict_proba", model.predict)
    grid = inspection.partial_dependence(model, rows, "time", grid_resolution=4)
    expected = [predict(rows.assign(time=time)).mean(axis=0) for time in grid.grid_values[0]]
    assert_allclose(grid.average[0], np.reshape(expected, (4, -1))[:, -1])
    importances = inspection.oob_permutation_importance(model, X, y).importances_mean
    assert importances[1] > 10 * max(importances[::2])
    if kind is gpuforest.AutoForestRegressor:
        result = inspection.shap_values(model, rows)
        assert_allclose(result.values.sum(axis=1) + result.base_values, predict(rows))


def test_the_imputer_fills_from_the_calendar():
    table = X.assign(riders=np.where(np.arange(len(X)) % 10 == 0, np.nan, Y))
    errors = []
    for is_on in (False, True):
        imputer = gpuforest.ForestImputer(5, random_state=0, calendar_features=is_on).fit(table)
        filled = pickle.loads(pickle.dumps(imputer)).transform(table)
        assert filled.notna().all(axis=None)
        errors.append(abs(filled["riders"] - Y)[::10].mean())
    assert errors[1] < errors[0] / 2
    (of_time,) = (own.model for own in imputer._forests if own.at == 1)
    assert of_time.feature_importances_[1] == 0


@pytest.mark.parametrize(
    "damage",
    [
        {"calendar": ("hour",)},
        {"calendar": ("hour", "century")},
        {"zone": Zone("", np.arange(2), np.arange(2))},
        {"zone": Zone("", np.arange(2)[::-1], np.arange(3))},
    ],
)
def test_the_checks_of_a_file_refuse_a_wrong_calendar(model, damage):
    rain, time, line = model._schema.columns
    model._schema = Schema(model._schema.names, (rain, replace(time, **damage), line))
    with pytest.raises(ValueError, match=r"description is wrong|split is on no column"):
        gpuforest.save(model, io.BytesIO())  # `load` makes the same checks.


def test_groups():
    model = gpuforest.RandomForestRegressor(30, oob_score=True, random_state=0)
    assert model.fit(X, Y, groups=np.arange(len(X)) // 9).oob_score_ > 0.9


def test_words():
    days = pd.date_range("2020-01-01", periods=1461)
    y = 10 * (days.day_of_week < 5) + 3 * (days.month > 10)
    tree = gpuforest.DecisionTreeRegressor(random_state=0).fit({"date": days}, y)
    text = export.to_text(tree)
    assert "weekday of date <= 'Friday'" in text
    assert "day of year of date > 'Oct 31'" in text
    assert "weekday of day" in export.to_graphviz(tree, feature_names=["day"])
    model = fitted(X, Y)
    assert "hour of time <= 6 " in export.to_text(model)
    assert ["time", "hour,", "weekday", ZONE] in map(str.split, str(model.summary()).splitlines())


def test_other_tools_refuse_a_tree_that_splits_only_on_the_calendar():
    tree = gpuforest.DecisionTreeRegressor(max_depth=1).fit(X, Y)
    with pytest.raises(ValueError, match="misread the splits on column 'time'"):
        export_text(tree)

"""Exports of a model that uses the calendar predict as it does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuforest
from gpuforest.export import encode, encoded_names, to_onnx, to_sklearn, to_treelite
from tests.export.test_onnx_columns import feeds_of, session_of
from tests.tables.dated import ZONE, fitted, pd, rides


def test_the_calendar_follows_the_columns_of_the_table():
    model = fitted(*rides())
    assert encoded_names(model) == ["rain", "time", "line", "hour of time", "weekday of time"]
    row = {"rain": 0.5, "time": "2030-07-01T03:30Z", "line": "red"}
    assert encode(model, row)[0, [0, 2, 3, 4]].tolist() == [0.5, 1, 22, 6]
    assert model[0].tree_.apply(encode(model, row)) == model[0].apply(row)


@pytest.mark.parametrize("kind", [gpuforest.RandomForestRegressor, gpuforest.IsolationForest])
def test_exports_of_a_matrix(kind):
    X, y = rides()
    X, y = X[rows := ~(X["time"].dt.day_of_week == 6)], y[rows]
    X = X.assign(time=X["time"].dt.tz_localize(None).dt.floor("D"), line=X["line"] == "red")
    model = fitted(X, y, kind, max_features=2)
    assert "weekday of time" in encoded_names(model)
    matrix = encode(model, X).astype(np.float32)
    method = "score_samples" if kind is gpuforest.IsolationForest else "predict"
    expected = getattr(model, method)(X)
    assert_allclose(getattr(to_sklearn(model), method)(matrix), expected)
    assert_allclose(session_of(to_onnx(model, dtype="f4")).run(None, {"X": matrix})[-1], expected)
    found = pytest.importorskip("treelite").gtil.predict(to_treelite(model), matrix)[:, 0, 0]
    assert_allclose(abs(found), abs(expected))


def test_an_auto_forest_in_onnx():
    X, y = rides()
    model = fitted(X, y, gpuforest.AutoForestRegressor, n_estimators=20)
    (found,) = session_of(to_onnx(model)).run(None, {"X": encode(model, X)})
    assert_allclose(found, model.predict(X), atol=1e-12)


@pytest.mark.parametrize("zone", [ZONE, "+05:30", "UTC"])
def test_onnx_works_out_the_calendar_from_text(zone):
    X, y = rides(zone=zone)
    time = X["time"].dt
    model = fitted(X, y + 8 * (time.month > 6) + 6 * (time.day > 20) + 6 * (time.minute > 40))
    assert len(encoded_names(model)) == 8
    session = session_of(to_onnx(model, inputs="columns"))
    for years in (0, 40, -70):
        new = X.assign(time=time.tz_convert("Asia/Tokyo") + pd.Timedelta(days=365 * years))
        assert_allclose(session.run(None, feeds_of(session, new))[0], model.predict(new))

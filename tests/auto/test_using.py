"""Analysing, exporting and loading an auto forest: each result describes the whole model."""

import copy
import io
import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse

import gpuforest
from gpuforest import AutoForestClassifier, AutoForestRegressor, export, inspection
from gpuforest._auto import boosting
from tests.auto.models import CATEGORY, KINDS, NOISE, auto, fitted, predictions, table


@pytest.mark.parametrize("features", [[0], [CATEGORY, 1]])
@pytest.mark.parametrize("kind", KINDS)
def test_partial_dependence_is_the_mean_prediction(kind, features):
    model, X, weights = fitted(kind), table(kind, 30, seed=1)[0], np.arange(30) % 3
    points = {0: [1.0, -9.0, np.nan], 1: [0.3, np.nan], CATEGORY: [2.0, 1.0]}
    result = inspection.partial_dependence(
        model, X, features, sample_weight=weights, custom_values=points
    )
    for index in np.ndindex(result.average.shape[1:]):
        X[:, features] = [points[column][at] for column, at in zip(features, index, strict=True)]
        expected = np.average(predictions(model, X), axis=0, weights=weights)
        np.testing.assert_allclose(result.average[:, *index], expected, 1e-10)


def test_a_regressors_shap_values_add_up_and_credit_the_trend():
    model, X = fitted(AutoForestRegressor), table(AutoForestRegressor, 30, seed=1)[0]
    result = inspection.shap_values(model, X)
    np.testing.assert_allclose(
        result.values.sum(axis=1) + result.base_values, model.predict(X), 1e-11
    )
    assert np.abs(result.values[:, 0] - 2 * X[:, 0]).mean() < 0.3
    assert result.base_values[0] == pytest.approx(table(AutoForestRegressor)[1].mean(), abs=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_permutation_importance_matches_that_on_new_rows(kind):
    model, (X, y), (new, truth) = fitted(kind), table(kind), table(kind, 3000, seed=1)
    loss = "brier" if kind is AutoForestClassifier else "auto"
    found = inspection.oob_permutation_importance(model, X, y, loss=loss).importances_mean
    truth, shuffled = np.eye(3)[truth] if loss == "brier" else truth[:, None], new.copy()
    shuffled[:, 0] = new[::-1, 0]
    before, after = (
        np.square(predictions(model, each) - truth).sum(axis=1).mean() for each in (new, shuffled)
    )
    assert found[0] == pytest.approx(after - before, rel=0.2)
    assert abs(found[NOISE]) < 0.02 * found[0]
    with pytest.raises(ValueError, match="X is not the training set"):
        inspection.oob_permutation_importance(model, X[::-1], y)


def test_permutation_importance_gives_no_credit_for_memorising_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(400) // 5
    X = np.column_stack([rng.normal(size=400), rng.normal(size=80)[groups], np.zeros(400)])
    y, X = X[:, 0] + rng.normal(size=80)[groups], sparse.csr_array(X)
    model = auto(AutoForestRegressor, categorical_features=None).fit(
        X, y, np.arange(400) % 7, groups
    )
    signal, identity, constant = inspection.oob_permutation_importance(model, X, y).importances_mean
    assert signal > 1
    assert abs(identity) < 0.15
    assert constant == 0


@pytest.mark.parametrize("kind", KINDS)
def test_onnx_predicts_the_same(kind):
    model, X = fitted(kind), table(kind, 200, seed=1)[0]
    X[0], X[1, :3] = np.nan, [np.inf, -np.inf, 1e300]
    X[2, CATEGORY] = 99
    session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
    outputs = session.run(None, {"X": export.encode(model, X)})
    np.testing.assert_allclose(outputs[0], model.predict(X), 1e-12)
    np.testing.assert_allclose(outputs[-1].reshape(200, -1), predictions(model, X), 1e-11)


@pytest.mark.parametrize("kind", KINDS)
def test_what_would_describe_only_a_part_is_refused(kind):
    model, (X, y) = fitted(kind), table(kind)
    for function, *arguments in [
        (export.to_text,),
        (export.to_graphviz,),
        (export.to_sklearn,),
        (export.to_treelite,),
        (inspection.impurity_importance,),
        (inspection.oob_curve, X, y),
        (inspection.tree_correlation, X, y),
        (inspection.proximity, X),
        (inspection.proximity_embedding, X),
    ]:
        with pytest.raises(TypeError, match="only part of it"):
            function(model, *arguments)
    for name, reason in {"oob_score_": "biased", "feature_importances_": "comparable"}.items():
        with pytest.raises(AttributeError, match=reason):
            getattr(model, name)
    if kind is AutoForestClassifier:
        with pytest.raises(TypeError, match="not a sum over trees"):
            inspection.shap_values(model, X)


def saved(model):
    gpuforest.save(model, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_predicts_and_explains_the_same(kind):
    model, (X, y) = fitted(kind), table(kind)
    loaded = gpuforest.load(io.BytesIO(saved(model)))
    np.testing.assert_array_equal(predictions(loaded, X), predictions(model, X))
    results = [
        inspection.oob_permutation_importance(each, X, y, groups=[0]) for each in (loaded, model)
    ]
    np.testing.assert_array_equal(results[0].importances, results[1].importances)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("column", lambda own: own + 5, "a term is on no column"),
        ("coefficients", lambda own: own[:, :2], "the terms are miscounted"),
        ("intercept", lambda own: own[:1], "the intercept does not match"),
        ("smoothing", lambda _: 0.0, "the link is wrong"),
    ],
)
def test_a_file_with_a_wrong_blend_is_refused(key, value, message, monkeypatch):
    model = fitted(AutoForestClassifier)
    record = model._to_record()
    record["parts"]["blend"][key] = value(record["parts"]["blend"][key])
    monkeypatch.setattr(AutoForestClassifier, "_to_record", lambda _: record)
    with pytest.raises(ValueError, match=message):
        gpuforest.load(io.BytesIO(saved(model)))


def test_a_boosted_tree_may_not_split_on_an_absent_column():
    model = copy.copy(fitted(AutoForestRegressor))
    boosted = model._blend.boosted
    column = np.where(boosted.routes.is_categorical, boosted.routes.column, 5)
    model._blend = replace(model._blend, boosted=boosted.replace(column=column))
    with pytest.raises(ValueError, match="a split is on no column"):
        gpuforest.load(io.BytesIO(saved(model)))


@pytest.mark.parametrize("kind", KINDS)
def test_the_summary_says_what_was_chosen(kind):
    model = fitted(kind)
    sections = {each.title: each for each in model.summary().sections}
    assert sections["Bagged trees"].rows[0] == ("Trees", "40")
    rows = sections["Components"].rows
    assert [row[0] for row in rows] == [each["name"] for each in model.components_]
    assert rows[-1][1:] == (
        f"{model.components_[-1]['weight']:.2f}",
        f"n_terms={len(model._blend.additive.centres)}",
    )
    assert "would be biased" in str(pickle.loads(pickle.dumps(model)).summary())


def raw_frame(n_rows, seed):
    rng = np.random.default_rng(seed)
    day, shop = rng.integers(700, size=n_rows), rng.integers(40, size=n_rows)
    X = pd.DataFrame(
        {
            "shop": pd.Series([f"shop {at}" for at in shop]).mask(day % 11 == 0),
            "day": np.datetime64("2020-01-01", "s") + day * 86_400,
            "price": np.where(day % 13 == 0, np.nan, rng.normal(size=n_rows)),
        }
    )
    y = shop % 3 + 2 * (day % 7 == 0) + day / 300 + X["price"].fillna(0)
    return X, y + rng.normal(0, 0.3, n_rows)


@pytest.mark.parametrize("kind", KINDS)
def test_a_raw_frame_from_the_fit_to_onnx(kind, monkeypatch):
    monkeypatch.setattr(boosting, "MOST_ROUNDS", 10)
    (X, y), (new, _) = raw_frame(500, 0), raw_frame(50, 1)
    y = y > 2.5 if kind is AutoForestClassifier else y
    model = auto(kind, categorical_features="from_dtype").fit(X, y)
    new.loc[0, "shop"] = "a new shop"
    inputs = {
        "shop": new["shop"].fillna("<NA>").to_numpy(object),
        "day": new["day"].astype(str).to_numpy(object),
        "price": new["price"].to_numpy(),
    }
    graph = export.to_onnx(model, inputs="columns").SerializeToString()
    found = onnxruntime.InferenceSession(graph).run(None, inputs)[-1]
    np.testing.assert_allclose(found.reshape(50, -1), predictions(model, new), 1e-10)

    importances = inspection.oob_permutation_importance(model, X, y).to_frame()
    assert importances.index.tolist() == list(X)
    assert (importances["importances_mean"] > 0.03).all()
    days = new["day"][:3]
    found = inspection.partial_dependence(model, new, "day", custom_values={"day": days}).average
    expected = [predictions(model, new.assign(day=day))[:, -1].mean() for day in days]
    np.testing.assert_allclose(found[0], expected, 1e-10)
    if kind is AutoForestRegressor:
        shap = inspection.shap_values(model, new)
        assert shap.values.shape == new.shape
        np.testing.assert_allclose(shap.values.sum(axis=1) + shap.base_values, model.predict(new))

"""With default arguments, an export predicts as the model does, or is refused with the cause."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuforest
from gpuforest.export import encode, to_onnx, to_sklearn, to_treelite

onnxruntime = pytest.importorskip("onnxruntime")

RANDOM = np.random.default_rng(0)
UNIFORM = RANDOM.random((1200, 2))
Y = np.sin(9 * UNIFORM[:, 0]) + UNIFORM[:, 1] + RANDOM.normal(0, 0.1, 1200)
WHOLE = (UNIFORM * 1000).astype(np.int64)
KINDS = ["RandomForestRegressor", "ExtraTreesRegressor", "IsolationForest"]

TOO_FINE = {
    "coordinates": [40.7, -74.0] + 0.1 * UNIFORM,
    "coordinates to six places": ([40.7, -74.0] + 0.1 * UNIFORM).round(6),
    "epoch seconds": 1_700_000_000 + WHOLE,
    "epoch seconds as floats": 1_700_000_000.0 + WHOLE,
    "beyond float32": 1e60 * UNIFORM,
    "below float32": 1e-60 * UNIFORM,
}
EXACT = {
    "float32": TOO_FINE["coordinates"].astype(np.float32),
    "float32 held as float64": TOO_FINE["coordinates"].astype(np.float32).astype(np.float64),
    "whole numbers": 16_000_000 + WHOLE,
    "whole numbers and missing values": np.where(WHOLE % 9 == 0, np.nan, WHOLE),
    "times": np.datetime64("2024-01-01T00:00:00") + WHOLE,
}


def fitted(kind, X, **settings):
    return getattr(gpuforest, kind)(n_estimators=30, random_state=0, **settings).fit(
        X[:800], Y[:800]
    )


def predictions(model, X):
    return getattr(model, "score_samples", model.predict)(X)


def onnx_input(model, X):
    """The type of the default export's input, once its predictions are seen to be the model's."""
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    dtype = {"tensor(float)": "float32", "tensor(double)": "float64"}[session.get_inputs()[0].type]
    rows = encode(model, X).astype(dtype)
    found = session.run(None, {"X": rows.toarray() if sparse.issparse(rows) else rows})[-1]
    assert_allclose(found, predictions(model, X), rtol=1e-12, atol=1e-13)
    return dtype


def assert_needs_float64(model, X, column=r"\d"):
    assert onnx_input(model, X) == "float64"
    with pytest.raises(ValueError, match=f"float32 is too coarse for column {column}"):
        to_sklearn(model)


def assert_takes_float32(model, X):
    assert onnx_input(model, X) == "float32"
    found = predictions(to_sklearn(model), encode(model, X))
    assert_allclose(found, predictions(model, X), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", TOO_FINE)
def test_values_too_fine_for_float32(name, kind):
    assert_needs_float64(fitted(kind, TOO_FINE[name]), TOO_FINE[name])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", EXACT)
def test_a_model_that_is_exact_in_float32_keeps_that_input(name, kind):
    assert_takes_float32(fitted(kind, EXACT[name]), EXACT[name])


@pytest.mark.parametrize("places", [1, 2, 4])
def test_short_decimals_keep_their_sides_in_float32(places):
    X = ([-120.0, -2.0] + 4 * UNIFORM).round(places)
    assert_takes_float32(fitted("RandomForestRegressor", X), X)


@pytest.mark.parametrize("least", [-120, 36])
def test_standardised_decimals_keep_their_sides_in_float32(least):
    """Many lie on a threshold but for an error in their last digits."""
    X = (least + 3 * UNIFORM).round(2)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = fitted("RandomForestRegressor", X)
    assert_array_equal(to_sklearn(model).apply(X), model.apply(X))


@pytest.mark.parametrize("kind", KINDS)
def test_ordinary_float64_values_are_not_refused(kind):
    model = fitted(kind, UNIFORM)
    assert onnx_input(model, UNIFORM) == "float64"
    assert_allclose(predictions(to_sklearn(model), UNIFORM), predictions(model, UNIFORM))


def test_a_single_split_is_judged_by_the_range_of_its_column():
    table = {"size": WHOLE[:, 1], "at": 1_700_000_000 + WHOLE[:, 0]}
    y = (WHOLE[:, 0] > 500) * 1.0
    assert_needs_float64(gpuforest.DecisionTreeRegressor().fit(table, y), table, "'at'")
    # A column with no split does not count.
    assert_takes_float32(gpuforest.DecisionTreeRegressor().fit(table, WHOLE[:, 1] // 500), table)
    to_sklearn(gpuforest.DecisionTreeRegressor().fit(UNIFORM, y))


def test_sparse_rows():
    X = sparse.csr_array(TOO_FINE["epoch seconds as floats"] * (WHOLE % 3 > 0))
    assert_needs_float64(fitted("RandomForestRegressor", X), X)
    X = sparse.csr_array(WHOLE * 1.0)
    assert_takes_float32(fitted("ExtraTreesRegressor", X), X)


def test_any_backend(backend):
    X = TOO_FINE["epoch seconds as floats"][:200]
    assert_needs_float64(backend.fit(backend.regressor(2, max_depth=3), X, Y[:200]), X)


def test_a_model_keeps_what_its_fits_saw(tmp_path):
    X = TOO_FINE["epoch seconds"]
    model = fitted("ExtraTreesRegressor", X, warm_start=True, max_depth=1)
    model.set_params(n_estimators=31).fit(WHOLE, Y)
    gpuforest.save(model, tmp_path / "model")
    for each in (gpuforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model[0]):
        assert_needs_float64(each, X)
    assert_takes_float32(model.set_params(warm_start=False).fit(WHOLE, Y), WHOLE)


def test_a_model_of_the_first_release_is_judged_by_its_trees():
    def stored_then(X):
        model = fitted("RandomForestRegressor", X)
        model._rounded = None
        return model

    assert_needs_float64(stored_then(TOO_FINE["coordinates"]), TOO_FINE["coordinates"])
    assert_takes_float32(stored_then(UNIFORM.astype(np.float32)), UNIFORM.astype(np.float32))


def test_rounding_can_be_accepted():
    X = TOO_FINE["coordinates"]
    model = fitted("RandomForestRegressor", X)
    found = to_sklearn(model, allow_rounding=True).predict(X)
    assert_allclose(found, model.predict(X.astype(np.float32)))
    assert not np.allclose(found, model.predict(X))


def test_treelite_has_no_test_that_includes_infinity():
    """nvForest turns `x <= t` into `x < nextafter(t)`, which fails for `x = t = inf`."""
    treelite = pytest.importorskip("treelite")
    X = np.array([[1.0], [2.0], [np.inf], [-np.inf], [np.nan]])
    model = gpuforest.DecisionTreeRegressor().fit(X, [0, 0, 0, 0, 1])
    assert model.tree_.threshold[0] == np.inf
    exported = to_treelite(model)
    assert '"<="' not in exported.dump_as_json()
    assert_array_equal(treelite.gtil.predict(exported, X).ravel(), [0, 0, 0, 0, 1])

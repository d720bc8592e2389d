"""With many classes, neither the leaves nor `predict` hold a value for every class."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuforest
from gpuforest import _prediction, export, inspection
from gpuforest._arrays import backend as array_backend
from gpuforest._arrays.backend import to_host
from gpuforest._prediction import routing
from gpuforest._training import leaves
from tests.backends import CPU

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 6, (400, 3)).astype(np.float64)
Y = np.arange(400) % 70
WEIGHTS = RANDOM.integers(1, 5, 400)


def peak_megabytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def fitted_dense(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(leaves, "MOST_DENSE_CLASSES", 1000)
        assert model.fit(X, Y, WEIGHTS)._forest.sparse_values is None
    return model


@pytest.fixture
def in_small_steps(monkeypatch):
    monkeypatch.setattr(leaves, "leaves_at_once", lambda *_: 50)
    monkeypatch.setattr(routing, "_SMALL_DENSE_VALUES", 0)
    monkeypatch.setattr(routing, "_VALUES_WORTH_AN_ENTRY", 0)
    monkeypatch.setattr(routing, "_ENTRIES_AT_ONCE", 2000)
    monkeypatch.setattr(_prediction, "_VALUES_PER_THREAD", 5000)
    monkeypatch.setattr(_prediction, "_GPU_VALUES_AT_ONCE", 5000)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_sparse_leaves_predict_as_dense_ones(backend, in_small_steps, voting):
    settings = {"voting": voting, "oob_score": True, "max_samples": 0.2}
    dense = fitted_dense(CPU.classifier(4, **settings))
    model = backend.fit(backend.classifier(4, **settings), X, Y, WEIGHTS)
    probabilities = dense.predict_proba(X)
    assert_array_equal(backend.call(model.predict_proba, X), probabilities)
    assert_array_equal(backend.call(model.predict, X), probabilities.argmax(axis=1))
    assert_array_equal(backend.call(model.predict_trees, X), dense.predict_trees(X))
    assert_array_equal(model.oob_decision_function_, dense.oob_decision_function_)
    assert "leaf_values" not in vars(model._forest)
    assert_array_equal(to_host(model._forest.leaf_values.values), dense._forest.leaf_values.values)


def test_sparse_rows_and_several_outputs_are_predicted_in_blocks(in_small_steps):
    model = CPU.classifier(3).fit(X, Y)
    assert_array_equal(model.predict(sparse.csr_array(X)), model.predict_proba(X).argmax(axis=1))
    model.fit(X, both := np.c_[Y, Y % 3])
    expected = np.stack([each.argmax(axis=1) for each in model.predict_proba(X)], axis=1)
    assert_array_equal(model.predict(X), expected)
    assert model.score(X, both) == (expected == both).all(axis=1).mean()


def test_sparse_leaves_are_stored_and_analysed_as_dense_ones(tmp_path):
    dense, model = fitted_dense(CPU.classifier(3)), CPU.classifier(3).fit(X, Y, WEIGHTS)
    gpuforest.save(model, tmp_path / "model")
    for copy in (gpuforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy._forest.differences(model._forest) == []
    assert_array_equal(model[2].tree_.value, dense[2].tree_.value)
    assert_array_equal(*(inspection.shap_values(each, X[:2]).values for each in (model, dense)))


def test_a_warm_start_goes_on_from_either_form():
    expected = CPU.classifier(4).fit(X, Y, WEIGHTS).predict_proba(X)
    for model in (fitted_dense(CPU.classifier(2)), CPU.classifier(2).fit(X, Y, WEIGHTS)):
        model.set_params(n_estimators=4, warm_start=True).fit(X, Y, WEIGHTS)
        assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize(("n_values", "settings"), [(20, {}), (10**6, {"min_samples_leaf": 3})])
def test_mixed_leaves_and_predictions_stay_small(n_values, settings):
    """Dense, the leaves would take over 150 MB, and so would the probabilities."""
    X, y = np.random.default_rng(0).integers(0, n_values, (20_000, 3)), np.arange(20_000) % 2000
    model = CPU.classifier(4, n_jobs=2, **settings)
    model.fit(X, y).predict(X)  # The compiler's memory is not the fit's.
    assert peak_megabytes(lambda: model.fit(X, y)) < 40
    assert len(pickle.dumps(model)) < 4 * 2**20
    assert peak_megabytes(lambda: (model.predict(X), model.score(X, y), model.apply(X))) < 40


@pytest.mark.parametrize("max_memory", [10**7, None])
def test_several_outputs_are_refused_before_their_classes_get_columns(monkeypatch, max_memory):
    rng = np.random.default_rng(0)
    X, Y = rng.random((10_000, 5)), rng.integers(0, 2500, (10_000, 2))
    monkeypatch.setattr(array_backend, "_free_host_bytes", lambda: 10**7)

    def fit():
        with pytest.raises(ValueError, match=r"needs \d+ bytes.*max_memory"):
            CPU.classifier(1, max_memory=max_memory).fit(X, Y)

    fit()
    assert peak_megabytes(fit) < 10


def test_results_that_cannot_be_held_are_refused(monkeypatch):
    model, rows = CPU.classifier(20).fit(X, Y), np.zeros((200_000, 3))
    monkeypatch.setattr(array_backend, "_free_host_bytes", lambda: 6 * 10**7)
    for method in (model.predict_proba, model.apply, model.predict_trees):
        with pytest.raises(ValueError, match=r"200,000 x \d0 values.* only 60,000,000 are free"):
            method(rows)
    assert len(model.predict(rows)) == 200_000
    with pytest.raises(ValueError, match="The out-of-bag results for oob_score"):
        model.set_params(oob_score=True).fit(rows, np.arange(200_000) % 70)


def test_exports_that_cannot_be_held_are_refused_while_the_leaves_are_sparse(monkeypatch):
    X, y = np.random.default_rng(0).random((9000, 2)), np.arange(9000) % 2000
    model = CPU.classifier(2, min_samples_leaf=2).fit(X, y)
    monkeypatch.setattr(array_backend, "_free_host_bytes", lambda: 6 * 10**7)
    monkeypatch.setattr("gpuforest.export._onnx._MOST_BYTES", 10**7)
    for convert in (export.to_onnx, export.to_sklearn, export.to_treelite):
        with pytest.raises(ValueError, match="bytes"):
            convert(model)
    assert "leaf_values" not in vars(model._forest)

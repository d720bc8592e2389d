"""Pickling, refitting, and fits that fail."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpuforest._arrays import gpu
from gpuforest._training import levels
from tests.backends import CPU
from tests.cases import plain_table
from tests.trees import assert_same_forest

X, y, sign = plain_table(60)


def test_a_model_fitted_anywhere_opens_where_there_is_no_gpu(backend, monkeypatch):
    model = backend.fit(backend.classifier(3, max_depth=3), X, sign)
    expected = backend.call(model.predict_proba, X)
    pickled = pickle.dumps(model)
    assert b"cupy" not in pickled
    assert b"array_api_strict" not in pickled

    monkeypatch.undo()
    monkeypatch.setattr(gpu, "problem", lambda _=None: "There is no GPU.")
    loaded = pickle.loads(pickled)
    np.testing.assert_allclose(loaded.predict_proba(X), expected, 0, 1e-12)
    assert_same_forest(loaded, CPU.classifier(3, max_depth=3).fit(X, sign))


def test_a_pure_leaf_costs_the_same_with_any_number_of_classes():
    def size(n_classes):
        rows = np.arange(600)
        model = CPU.classifier(5, bootstrap=False).fit(rows[:, None], rows % n_classes)
        assert len(np.unique(model.apply(rows[:, None])[:, 0])) == 600
        return len(pickle.dumps(model._forest))

    assert size(200) < 1.01 * size(2)


def test_a_refit_keeps_nothing_of_the_earlier_fit():
    model = CPU.classifier(30, oob_score=True).fit(X, sign)
    model.predict(X)
    settings = {"n_estimators": 4, "oob_score": False, "max_depth": 2}
    model.set_params(**settings).fit(X[:, 2:], sign + 5)
    fresh = CPU.classifier(**settings).fit(X[:, 2:], sign + 5)
    assert vars(model).keys() == vars(fresh).keys()
    np.testing.assert_array_equal(model.predict(X[:, 2:]), fresh.predict(X[:, 2:]))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_failed_fit_leaves_the_earlier_model_whole(monkeypatch, error, n_jobs):
    def fail(*arguments, **options):
        raise error

    model = CPU.classifier(30, oob_score=True, n_jobs=n_jobs).fit(X, sign)
    before = pickle.dumps(model)
    monkeypatch.setattr(levels, "grow", fail)
    with pytest.raises(error):
        model.fit(X[:, :2], np.arange(60) % 3)
    assert pickle.dumps(model) == before


def test_fits_in_several_threads_do_not_disturb_each_other():
    rows, target, _ = plain_table(3000)

    def fit(seed):
        return CPU.regressor(4, random_state=seed, n_jobs=2).fit(rows, target)

    with ThreadPoolExecutor(4) as pool:
        for seed, model in enumerate(pool.map(fit, range(4))):
            assert_same_forest(model, fit(seed))

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import gpuforest.dask
from gpuforest import IsolationForest, RandomForestClassifier, RandomForestRegressor
from tests.dask.clusters import cut
from tests.dask.test_fitting import FRAME, LABELS, NUMBERS, X
from tests.estimators.family import build

TWO_LABELS = np.column_stack([LABELS, NUMBERS > 101])


@pytest.mark.parametrize(
    ("kind", "y", "method"),
    [
        (RandomForestClassifier, LABELS, "predict"),
        (RandomForestClassifier, pd.Series(LABELS), "predict"),
        (RandomForestClassifier, LABELS, "predict_proba"),
        (RandomForestClassifier, TWO_LABELS, "predict"),
        (RandomForestClassifier, TWO_LABELS, "predict_proba"),
        (RandomForestRegressor, NUMBERS, "predict"),
        (RandomForestRegressor, np.column_stack([NUMBERS] * 3), "predict"),
        (IsolationForest, None, "predict"),
        (IsolationForest, None, "decision_function"),
        (IsolationForest, None, "score_samples"),
    ],
)
def test_lazy_results_are_the_models_own(kind, y, method):
    array = da.from_array(X, ((0, 1, 299), (2, 2)))
    for table, lazy in ((X, array), (FRAME, cut(FRAME.iloc[:, ::-1], 0, 1, 70, 70))):
        model = build(kind).fit(table, y)
        expected, results = (
            getattr(model, method)(table),
            getattr(gpuforest.dask, method)(model, lazy),
        )
        if not isinstance(expected, list):
            expected, results = [expected], [results]
        for result, own in zip(results, expected, strict=True):
            assert (result.dtype, result.shape[1:]) == (own.dtype, own.shape[1:])
            np.testing.assert_array_equal(result.compute(scheduler="sync"), own, strict=True)


def test_nothing_runs_until_asked_and_a_later_fit_changes_nothing():
    seen, model = [], build(RandomForestRegressor).fit(X, NUMBERS)
    table = da.from_array(X, (100, 4)).map_blocks(lambda b: seen.append(1) or b, meta=X[:0])
    lazy, expected = gpuforest.dask.predict(model, table), model.predict(X)
    model.fit(X, -NUMBERS)
    assert (seen, lazy.chunks) == ([], ((100, 100, 100),))
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), expected)


def test_mistakes_are_refused_at_once():
    model = build(RandomForestRegressor)
    with pytest.raises(NotFittedError):
        gpuforest.dask.predict(model, X)
    with pytest.raises(ValueError, match=r"lacks columns .* 'date'"):
        gpuforest.dask.predict(model.fit(FRAME, NUMBERS), cut(FRAME.drop(columns="date"), 5))
    with pytest.raises(ValueError, match="X has 3 features"):
        gpuforest.dask.predict(model.fit(X, NUMBERS), da.from_array(X[:, :3]))
    with pytest.raises(AttributeError, match="predict_proba"):
        gpuforest.dask.predict_proba(model, X)

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gpuforest.dask
from gpuforest.dask import _rounds
from tests.backends import CPU
from tests.cases import plain_table
from tests.dask.clusters import assert_same_fit, cut

X, y, sign = plain_table(200)
GROUPS = pd.Series([f"p{label}" for label in np.random.default_rng(0).integers(0, 40, 200)])
WEIGHTS = np.where((np.arange(200) < 40) | (GROUPS == "p3"), 0.0, 1.0)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "settings", [{}, {"max_samples": 3}, {"max_samples": 4, "bootstrap": False}]
)
def test_groups_give_the_forest_of_one_machine(client, settings, weights, monkeypatch):
    monkeypatch.setattr(_rounds, "_MOST_TREES_THAT_SHARE_ROWS", 2)
    model = CPU.regressor(6, oob_score=True, **settings)
    given = {"sample_weight": weights, "groups": cut(GROUPS, 0, 77), "client": client}
    ours = gpuforest.dask.fit(clone(model), da.from_array(X, (35, 4)), y, **given)
    assert_same_fit(ours, model.fit(X, y, weights, GROUPS))
    np.testing.assert_equal(ours.estimators_samples_, model.estimators_samples_)


def test_a_warm_start_checks_the_rows_where_they_lie(client):
    def fit(model, rows):
        given = {"sample_weight": WEIGHTS, "groups": GROUPS, "client": client}
        return gpuforest.dask.fit(model, da.from_array(rows, (35, 4)), sign, **given)

    model = CPU.classifier(20, warm_start=True).fit(X, sign, WEIGHTS, GROUPS)
    model.set_params(n_estimators=30, oob_score=True)
    with pytest.raises(ValueError, match="X has changed"):
        fit(model, X[::-1])
    whole = clone(model).fit(X, sign, WEIGHTS, GROUPS)
    assert_same_fit(fit(model, X), whole)


def test_a_missing_label_is_refused(client):
    groups = cut(GROUPS.where(np.arange(200) != 150), 100)
    with pytest.raises(ValueError, match="missing label in row 150"):
        gpuforest.dask.fit(CPU.regressor(2), X, y, groups=groups, client=client)

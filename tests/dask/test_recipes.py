"""Survival, honest and causal forests and medians, which have no code of their own for Dask."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import gpuforest
import gpuforest.dask
from tests.dask.clusters import assert_same_fit, check_against_one_machine, cut
from tests.estimators.family import build
from tests.estimators.studies import lifetimes, trial

X, y, treated, _ = trial(300)
SPREAD = da.from_array(X, (110, 4))
WEIGHTS = np.arange(300) % 4 / 3


def test_a_survival_forest(client):
    target = pd.DataFrame(lifetimes(300)[1])
    model = build(gpuforest.RandomSurvivalForest, n_estimators=30, oob_score=True)
    spread = SPREAD, cut(target, 0, 70), WEIGHTS
    fitted = check_against_one_machine(client, model, (X, target, WEIGHTS), spread)
    curves = model.fit(X, target, WEIGHTS).predict_survival_function(X)
    np.testing.assert_array_equal(fitted.predict_survival_function(X), curves)


@pytest.mark.parametrize("max_samples", [0.5, 0.04])
def test_an_honest_forest(client, max_samples):
    model = build(gpuforest.HonestForestRegressor, max_samples=max_samples, min_samples_leaf=1)
    check_against_one_machine(client, model, (X, y, WEIGHTS), (SPREAD, y, WEIGHTS))


def test_absolute_error(client):
    model = build(gpuforest.RandomForestRegressor, criterion="absolute_error")
    check_against_one_machine(client, model, (X, y, WEIGHTS), (SPREAD, y, WEIGHTS))


@pytest.mark.parametrize("propensity", [None, 0.5])
def test_a_causal_forest(client, propensity):
    given = {"propensity": propensity, "sample_weight": WEIGHTS, "groups": np.arange(300) // 3}
    ours, theirs = build(gpuforest.CausalForest), build(gpuforest.CausalForest)
    gpuforest.dask.fit(
        ours, SPREAD, y, treatment=da.from_array(treated, 70), client=client, **given
    )
    assert_same_fit(ours, theirs.fit(X, y, treatment=treated, **given))
    assert ours.average_effect(target="overlap") == theirs.average_effect(target="overlap")
    effects = client.compute(gpuforest.dask.predict(ours, SPREAD)).result()
    np.testing.assert_allclose(effects, theirs.predict(X))


def test_only_a_causal_forest_takes_a_treatment(client):
    with pytest.raises(TypeError, match="takes no treatment"):
        gpuforest.dask.fit(
            gpuforest.RandomForestRegressor(), SPREAD, y, treatment=treated, client=client
        )

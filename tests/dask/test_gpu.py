"""A worker in a process of its own grows its trees, and predicts, on its GPU."""

import dask.array as da
import numpy as np
import pytest

import gpuforest.dask
from tests.backends import CPU
from tests.cases import plain_table
from tests.dask.clusters import local_client
from tests.stub_driver import machine
from tests.trees import assert_same_forest

pytestmark = pytest.mark.only_on("cuda", "cupy")


def launches_here():
    return machine.counts["launches"], machine.counts["array launches"]


@pytest.fixture(scope="module")
def client():
    with local_client(1, processes=True) as client:
        yield client


@pytest.mark.parametrize("task", ["classifier", "regressor"])
def test_a_fit_and_a_prediction(backend, client, task):
    X, y, sign = plain_table(600)
    y, settings = sign if task == "classifier" else y, {"max_depth": 5, "oob_score": True}
    expected = getattr(CPU, task)(30, **settings).fit(X, y)
    lazy = da.from_array(X, chunks=(250, -1))
    (before,) = client.run(launches_here).values()

    model = gpuforest.dask.fit(getattr(backend, task)(30, **settings), lazy, y, client=client)
    assert_same_forest(model, expected)
    assert model.oob_score_ == expected.oob_score_
    predicted = client.compute(gpuforest.dask.predict(model, lazy)).result()
    np.testing.assert_array_equal(predicted, expected.predict(X))
    if machine.gpus:
        (after,) = client.run(launches_here).values()
        assert (np.greater(after, before) == [backend.name == "cuda", True]).all()

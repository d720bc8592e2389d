import dask.array as da
import numpy as np
import pytest

import gpuforest.dask
from tests.auto.models import KINDS, auto, fitted, table


@pytest.mark.parametrize("kind", KINDS)
def test_an_auto_forest_predicts_on_a_cluster_but_is_not_fitted_there(client, kind):
    model, (X, y) = fitted(kind), table(kind)
    lazy = da.from_array(X, ((0, 1, 399), 5))
    for method in {"predict", "predict_proba"}.intersection(dir(model)):
        found = client.compute(getattr(gpuforest.dask, method)(model, lazy), sync=True)
        np.testing.assert_array_equal(found, getattr(model, method)(X), strict=True)
    with pytest.raises(TypeError, match="cannot be fitted on a cluster"):
        gpuforest.dask.fit(auto(kind), lazy, y, client=client)

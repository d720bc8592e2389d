import numpy as np
import pandas as pd
import pytest

import gpuforest.dask
from gpuforest.export import to_sklearn
from tests.backends import CPU
from tests.dask.clusters import cut


def test_a_cluster_notes_the_columns_that_float32_would_round(client):
    y = np.arange(600.0)
    X = pd.DataFrame({"step": y, "at": y + 1_700_000_000})
    model = CPU.regressor(2, max_depth=1)
    with pytest.raises(ValueError, match="float32 is too coarse for column 'at'"):
        to_sklearn(gpuforest.dask.fit(model, cut(X[["at"]], 100, 250), y, client=client))
    assert gpuforest.dask.fit(
        model, cut(X, 100, 250), y, client=client
    )._rounded.columns.tolist() == [1]

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuforest.dask
from gpuforest.export import to_sklearn, to_treelite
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


def test_a_cluster_notices_nan_in_any_partition_of_a_sparse_table(client):
    X = np.random.default_rng(0).integers(3, size=(200, 4)).astype(float)
    X[15, 2] = np.nan  # The second of twenty partitions is not among those that are sampled.
    lazy = da.from_array(X, chunks=(10, 4)).map_blocks(sparse.csr_array)
    model = gpuforest.dask.fit(CPU.regressor(2), lazy, X[:, 0], client=client)
    with pytest.raises(ValueError, match="sparse matrix that holds NaN"):
        to_treelite(model)

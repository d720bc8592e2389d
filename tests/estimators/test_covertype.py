"""A GPU gives the CPU's forest, out-of-bag score and predictions on a real table."""

import numpy as np
import pytest

from gpuforest import RandomForestClassifier
from gpuforest.benchmarks.tables import load_table, real_table_names
from tests.trees import assert_same_forest

N_ROWS, N_TREES = 20_000, 30


@pytest.mark.only_on("cuda")
@pytest.mark.default_tuning
@pytest.mark.skipif(
    "covertype_7class" not in real_table_names(), reason="needs covertype in GPUFOREST_DATA"
)
def test_20_000_rows(backend):
    pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    table = load_table("covertype_7class")
    train, test = np.random.default_rng(0).permutation(len(table.y))[: 2 * N_ROWS].reshape(2, -1)
    on_gpu, on_cpu = (
        RandomForestClassifier(N_TREES, device=device, oob_score=True, random_state=0).fit(
            table.X[train], table.y[train]
        )
        for device in (backend.device, "cpu")
    )
    assert on_gpu.device_.startswith("cuda")
    assert_same_forest(on_gpu, on_cpu)
    assert on_gpu.oob_score_ == on_cpu.oob_score_ > 0.75
    np.testing.assert_array_equal(on_gpu.oob_decision_function_, on_cpu.oob_decision_function_)
    for method in ("predict", "predict_proba"):
        found, expected = (getattr(model, method)(table.X[test]) for model in (on_gpu, on_cpu))
        np.testing.assert_array_equal(found, expected)

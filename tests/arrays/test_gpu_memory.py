"""Uploads, exports and CuPy's memory pool."""

import dataclasses
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from gpuforest import RandomForestQuantileRegressor, inspection
from gpuforest._arrays import gpu, pool
from gpuforest._arrays.backend import adopted, backend_of, on_gpu, to_host
from tests.backends import CPU
from tests.cases import plain_table
from tests.stub_driver import machine

pytestmark = pytest.mark.only_on("cuda", "cupy")

X, y, _ = plain_table(60)


@pytest.fixture
def cupy_pool(backend):
    import cupy

    assert gpu.problem() is None
    cupy.get_default_memory_pool().free_all_blocks()
    pool._grown.clear()
    return cupy.get_default_memory_pool()


LAYOUTS = {
    "rows": lambda table: table,
    "columns": np.asfortranarray,
    "gaps": lambda table: table[::-1, ::2],
    "other byte order": lambda table: table.astype(table.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_table_travels_with_no_pinned_copy(backend, stub, layout):
    table = LAYOUTS[layout](np.arange(600_000.0).reshape(-1, 6))
    before = machine.pinned.used_bytes
    np.testing.assert_array_equal(to_host(on_gpu(None).put(table)), table)
    assert machine.pinned.used_bytes <= before


def test_another_library_gets_results_that_are_contiguous(backend):
    def from_dlpack(array):
        assert array.flags.c_contiguous
        return array

    module = ModuleType("other")
    module.from_dlpack, module.asarray = from_dlpack, lambda array, device: array
    input_backend = dataclasses.replace(on_gpu(None), xp=module)
    np.testing.assert_array_equal(to_host(input_backend.put(backend.array(X)[:, 1])), X[:, 1])


def test_memory_on_a_second_gpu_is_used_where_it_is(backend):
    if gpu.count() < 2:
        pytest.skip("This needs two GPUs.")
    table = on_gpu(1).put(X)
    view = adopted(SimpleNamespace(__cuda_array_interface__=table.__cuda_array_interface__))
    assert view.data.ptr == table.data.ptr
    moved = on_gpu(0).put(table[:, ::2])
    assert backend_of(moved).name == "cuda:0"
    np.testing.assert_array_equal(to_host(moved), X[:, ::2])


def test_a_fit_leaves_nothing_on_the_gpu_but_the_users_arrays(backend, cupy_pool):
    given = backend.array(X.astype(np.float16))
    before = cupy_pool.total_bytes()
    model = backend.estimator(RandomForestQuantileRegressor, 2, max_depth=2).fit(given, y)
    assert cupy_pool.total_bytes() == before
    assert model.device_ == "cuda:0"
    np.testing.assert_array_equal(to_host(given), X.astype(np.float16))


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.predict(X),
        lambda model: model.apply(X),
        lambda model: inspection.shap_values(model, X),
        lambda model: inspection.oob_curve(model, X, y),
        lambda model: inspection.proximity(model, X),
    ],
)
def test_a_large_call_gives_its_peak_back(backend, cupy_pool, monkeypatch, use):
    monkeypatch.setattr(pool, "_MOST_SPARE_BYTES", 0)
    model = CPU.regressor(2, max_depth=2).fit(X, y)
    model.set_params(device="cuda", kernels=backend.kernels).predict(X[:1])  # The forest stays.
    cupy_pool.free_all_blocks()
    before = cupy_pool.total_bytes()
    use(model)
    assert cupy_pool.total_bytes() == before


def test_repeated_small_predictions_reuse_the_pool(backend, stub):
    """The pool picks any of its equal blocks, so a later call may still need one more."""
    model = backend.regressor(2, max_depth=2).fit(X, y)
    counts = [machine.counts_of(model.predict, X)["allocations"] for _ in range(20)]
    assert counts[0] > 0
    assert counts.count(0) >= 15


def test_a_pool_that_the_user_filled_is_left_alone(backend, cupy_pool):
    cupy_pool.malloc(2**26)
    before = cupy_pool.total_bytes()
    backend.regressor(2, max_depth=2).fit(X, y)
    assert cupy_pool.total_bytes() == before >= 2**26

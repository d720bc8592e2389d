"""Each way for a GPU set-up to be broken: what the user is told, and what runs in its place."""

import sys
import warnings
from types import SimpleNamespace

import pytest

from gpuforest import RandomForestRegressor
from gpuforest._arrays import gpu
from gpuforest._estimators import placement
from tests.backends import CPU, pretend_gpu
from tests.cases import plain_table
from tests.trees import assert_same_forest

X, y, _ = plain_table(40)


@pytest.fixture(autouse=True)
def fresh_start_on_large_jobs(monkeypatch):
    monkeypatch.setattr(placement, "_FIT_CELLS_FOR_GPU", 0)
    monkeypatch.setattr(placement, "_WALKS_FOR_GPU", 0)
    memories = gpu.problem, gpu.compiler_problem, gpu.warn_once
    for memory in memories:
        memory.cache_clear()
    yield
    for memory in memories:
        memory.cache_clear()


def warnings_of_two_fits(**settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            model = RandomForestRegressor(2, max_depth=2, random_state=0, **settings).fit(X, y)
            model.predict(X)
    assert_same_forest(model, CPU.regressor(2, max_depth=2).fit(X, y))
    return model.device_, [str(each.message) for each in caught]


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (
            RuntimeError("cudaErrorInsufficientDriver"),
            "install an NVIDIA driver. Install gpuforest",
        ),
        (RuntimeError("Failure finding libnvrtc.so.13"), "whichever matches the CUDA version"),
        (RuntimeError("cudaErrorNoDevice"), "CUDA_VISIBLE_DEVICES"),
        (RuntimeError("cudaErrorInitializationError"), "'spawn'"),
        (MemoryError("Out of memory allocating 512 bytes"), "It is full"),
    ],
)
def test_cupy_that_cannot_reach_a_gpu(monkeypatch, error, remedy):
    def fail(*_):
        raise error

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(arange=fail, ndarray=type(None)))
    with pytest.raises(RuntimeError, match=f"{error}.*{remedy}"):
        RandomForestRegressor(2, device="cuda").fit(X, y)
    device, (message,) = warnings_of_two_fits()
    assert device == "cpu"
    assert remedy in message


@pytest.mark.parametrize("error", ["ImportError", "OSError", "AttributeError"])
def test_cupy_that_cannot_be_imported(monkeypatch, tmp_path, error):
    (tmp_path / "cupy.py").write_text(f"raise {error}('libcudart.so.12')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    device, (message,) = warnings_of_two_fits()
    assert device == "cpu"
    assert "libcudart.so.12" in message
    assert "gpuforest[cuda12]" in message


def test_a_user_without_cupy_hears_nothing_of_gpus(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert warnings_of_two_fits() == ("cpu", [])


@pytest.mark.parametrize("compiler", [None, SimpleNamespace(__version__="0.19.1")])
@pytest.mark.parametrize(("asked", "used"), [("auto", "cpu"), ("cuda", "cuda:0")])
def test_cupy_with_no_compiler_or_an_old_one(monkeypatch, compiler, asked, used):
    pretend_gpu(monkeypatch)
    monkeypatch.setitem(sys.modules, "numba_cuda", compiler)
    device, (message,) = warnings_of_two_fits(device=asked)
    assert device == used
    assert "numba-cuda" in message
    assert "gpuforest[cuda13]" in message


def test_a_table_too_large_for_the_gpu_stays_on_the_cpu(monkeypatch):
    pretend_gpu(monkeypatch)
    monkeypatch.setattr(gpu, "compiler_problem", lambda: None)
    monkeypatch.setattr(gpu, "free_bytes", lambda: X.nbytes)
    device, (message,) = warnings_of_two_fits()
    assert device == "cpu"
    assert "too large" in message

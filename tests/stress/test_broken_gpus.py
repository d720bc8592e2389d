"""Each way for a GPU set-up to be broken: what the user is told, and what runs in its place."""

import contextlib
import sys
import warnings
from types import SimpleNamespace

import pytest

from gpuforest import RandomForestRegressor
from tests.backends import CPU
from tests.cases import plain_table
from tests.placing import fresh_start, large_jobs  # noqa: F401
from tests.trees import assert_same_forest

pytestmark = pytest.mark.usefixtures("large_jobs")

X, y, _ = plain_table(40)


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

    runtime = SimpleNamespace(getDeviceCount=lambda: 1, getDevice=int)
    cuda = SimpleNamespace(runtime=runtime, Device=contextlib.nullcontext)
    monkeypatch.setitem(
        sys.modules, "cupy", SimpleNamespace(arange=fail, ndarray=type(None), cuda=cuda)
    )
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


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("compiler", [None, SimpleNamespace(__version__="0.19.1")])
@pytest.mark.parametrize(("asked", "used"), [("auto", "cpu"), ("cuda", "cuda:0")])
def test_cupy_with_no_compiler_or_an_old_one(backend, monkeypatch, compiler, asked, used):
    monkeypatch.setitem(sys.modules, "numba_cuda", compiler)
    device, (message,) = warnings_of_two_fits(device=asked)
    assert device == used
    assert "numba-cuda" in message
    assert "gpuforest[cuda13]" in message

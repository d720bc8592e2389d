"""Which device and kernels a fit gets, on machines with and without a GPU."""

import subprocess
import sys
from types import SimpleNamespace

import array_api_compat
import pytest

from gpuforest import RandomForestRegressor
from gpuforest._arrays import gpu
from gpuforest._estimators import costs
from tests.cases import plain_table
from tests.placing import fresh_start, large_jobs  # noqa: F401

X, y, _ = plain_table(40)


def count_with_no_driver():
    raise RuntimeError("cudaErrorInsufficientDriver")


NO_DRIVER = SimpleNamespace(
    cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count_with_no_driver))
)


@pytest.mark.usefixtures("fresh_start")
@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
@pytest.mark.parametrize(("cupy", "remedy"), [(None, "cuda12.*cuda13"), (NO_DRIVER, "driver")])
def test_asking_for_a_missing_gpu_says_what_is_missing(monkeypatch, cupy, remedy, device):
    array_api_compat.is_cupy_array(X)  # It remembers the answer, and could not read the stand-in.
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(RuntimeError, match=f"needs a working GPU.*{remedy}"):
        RandomForestRegressor(2, device=device).fit(X, y)


@pytest.mark.only_on("cuda", "cupy")
def test_asking_for_a_gpu_past_the_last(backend):
    with pytest.raises(ValueError, match="fewer GPUs"):
        backend.regressor(2, device=f"cuda:{gpu.count()}").fit(X, y)


@pytest.mark.only_on("cuda", "cupy")
def test_only_a_large_job_goes_to_a_gpu(backend, request):
    model = backend.regressor(2, max_depth=2, device="auto")
    assert model.fit(X, y).device_ == "cpu"
    request.getfixturevalue("large_jobs")
    assert model.fit(X, y).device_ == "cuda:0"
    assert type(model.predict(X)) is type(X)
    assert model.set_params(device="cpu").fit(X, y).device_ == "cpu"


@pytest.mark.only_on("cuda")
@pytest.mark.usefixtures("fresh_start")
def test_a_smaller_job_goes_once_the_gpu_has_been_used(backend, monkeypatch):
    monkeypatch.setattr(costs, "SECONDS_PER_STEP", 1 / 160)  # The fit seems to take a second.
    model = backend.regressor(2, max_depth=2, max_features=1, n_jobs=1)
    devices = [model.set_params(device=d).fit(X, y).device_ for d in ("auto", "cuda", "auto")]
    assert devices == ["cpu", "cuda:0", "cuda:0"]


@pytest.mark.only_on("cuda")
@pytest.mark.usefixtures("fresh_start")
def test_a_gpu_with_no_compiler_gets_the_portable_kernels(backend, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    model = backend.regressor(2, max_depth=2, kernels="auto")
    with pytest.warns(UserWarning, match="portable.*numba-cuda cannot be used"):
        assert model.fit(X, y).kernels_ == "portable"
    with pytest.raises(RuntimeError, match="numba-cuda cannot be used"):
        model.set_params(kernels="compiled").fit(X, y)
    with pytest.warns(UserWarning, match="Using the CPU.*numba-cuda cannot be used"):
        assert backend.fit(model.set_params(device="auto"), X, y).device_ == "cpu"


@pytest.mark.parametrize("device", ["auto", None])
def test_a_model_says_where_it_was_fitted(backend, device):
    model = backend.fit(backend.regressor(1, max_depth=1, device=device or backend.device), X, y)
    assert model.device_ == {"cpu": "cpu", "cuda": "cuda:0"}[backend.device]
    assert model.kernels_ == backend.kernels


WATCH_IMPORTS = """
import sys

class Watcher:
    def find_spec(self, name, *_):
        if name in ("cupy", "numba.cuda", "numba_cuda"):
            print(name)

sys.meta_path.insert(0, Watcher())
import gpuforest
"""


def test_importing_gpuforest_does_not_even_try_to_import_cuda():
    assert subprocess.check_output([sys.executable, "-c", WATCH_IMPORTS], text=True) == ""

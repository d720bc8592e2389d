"""Which device and kernels a fit gets, on machines with and without a GPU."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from gpuforest import RandomForestRegressor
from gpuforest._arrays import gpu
from gpuforest._estimators import placement
from tests.backends import pretend_gpu
from tests.cases import plain_table

X, y, _ = plain_table(40)


def allocate_with_no_driver(*arguments):
    raise RuntimeError("cudaErrorInsufficientDriver")


@pytest.fixture
def large_job(monkeypatch):
    monkeypatch.setattr(placement, "_FIT_CELLS_FOR_GPU", 0)
    monkeypatch.setattr(placement, "_WALKS_FOR_GPU", 0)


@pytest.fixture(
    params=[
        (None, "cuda12.*cuda13"),
        (SimpleNamespace(arange=allocate_with_no_driver), "driver"),
    ],
    ids=["no CuPy", "no driver"],
)
def remedy(request, monkeypatch):
    """Take the GPU away, and give the words that an error must then use."""
    cupy, words = request.param
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        gpu.problem.cache_clear()
        gpu.problem()
    yield words
    gpu.problem.cache_clear()


@pytest.mark.filterwarnings("ignore:Using the CPU")
@pytest.mark.usefixtures("remedy", "large_job")
def test_with_no_gpu_a_large_job_runs_on_the_cpu():
    model = RandomForestRegressor(5, random_state=0).fit(X, y)
    assert (model.device_, model.kernels_) == ("cpu", "compiled")
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
def test_asking_for_a_missing_gpu_says_what_is_missing(remedy, device):
    with pytest.raises(RuntimeError, match=f"needs a working GPU.*{remedy}"):
        RandomForestRegressor(2, device=device).fit(X, y)


@pytest.fixture
def working_gpu(monkeypatch):
    pretend_gpu(monkeypatch)
    monkeypatch.setattr(gpu, "compiler_problem", lambda: None)


@pytest.mark.usefixtures("working_gpu")
def test_only_a_large_job_goes_to_a_gpu(request):
    model = RandomForestRegressor(2, max_depth=2, kernels="portable")
    assert model.fit(X, y).device_ == "cpu"
    request.getfixturevalue("large_job")
    assert model.fit(X, y).device_ == "cuda:0"
    assert type(model.predict(X)) is type(X)
    assert model.set_params(device="cpu").fit(X, y).device_ == "cpu"


@pytest.mark.usefixtures("working_gpu")
def test_a_gpu_with_no_compiler_gets_the_portable_kernels(monkeypatch):
    monkeypatch.setattr(gpu, "compiler_problem", lambda: "numba-cuda is missing.")
    model = RandomForestRegressor(2, max_depth=2, device="cuda")
    with pytest.warns(UserWarning, match="portable.*numba-cuda is missing"):
        assert model.fit(X, y).kernels_ == "portable"
    with pytest.raises(RuntimeError, match="numba-cuda is missing"):
        model.set_params(kernels="compiled").fit(X, y)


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

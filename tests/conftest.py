import dataclasses
import gc
import os

import pytest

from gpuforest._arrays import gpu
from gpuforest._kernels import warm_up
from tests import backends
from tests.stub_driver import machine

_OPTIONAL_PACKAGES = {
    *("array_api_strict", "dask", "distributed", "matplotlib", "onnx", "onnxruntime"),
    *("pandas", "polars", "pyarrow", "shap", "treelite"),
}


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=backends.BACKENDS,
        help="run only the tests that take a backend, on this one (repeatable)",
    )
    parser.addoption("--gpu", type=int, help="use this GPU, and leave the first one current")


def pytest_configure(config):
    os.environ[warm_up.ALWAYS_COMPILE] = "1"  # Or the kernels would depend on the earlier tests.
    chosen = config.getoption("backend") or []
    if backends.GPU_BACKENDS & set(chosen) and gpu.problem():
        raise pytest.UsageError(f"These tests need a GPU. {gpu.problem()}")


class _ModuleForABackend(pytest.Module):
    """A machine with a GPU need have only pytest beside the package."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            cause = error.__cause__
            if isinstance(cause, ModuleNotFoundError) and cause.name in _OPTIONAL_PACKAGES:
                pytest.skip(f"{self.path.name} needs {cause.name}")
            raise


def pytest_pycollect_makemodule(module_path, parent):
    if parent.config.getoption("backend"):
        return _ModuleForABackend.from_parent(parent, path=module_path)
    return None


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = metafunc.config.getoption("backend") or ["cpu", "numpy", "strict"]
        metafunc.parametrize("backend", names, indirect=True)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _is_wanted(item)])
    items[:] = filter(_is_wanted, items)


def _is_wanted(item):
    if "backend" not in item.fixturenames:
        return not item.config.getoption("backend")
    name, only_on = item.callspec.params["backend"], item.get_closest_marker("only_on")
    if "stub" in item.fixturenames and name not in backends.GPU_BACKENDS:
        return False
    return not only_on or name in only_on.args


@pytest.fixture
def backend(request, monkeypatch):
    name = request.param
    if name == "strict":
        pytest.importorskip("array_api_strict")
    if name == "cuda" and not request.node.get_closest_marker("default_tuning"):
        backends.shrink_cuda_tiers(monkeypatch)
    if name in backends.GPU_BACKENDS:
        request.getfixturevalue("own_memory_pool")
        if index := request.config.getoption("gpu"):
            return backends.BACKENDS[name].on_gpu(index)
    return backends.BACKENDS[name]


@pytest.fixture
def own_memory_pool(request):
    """An array left by an earlier test would hold a block of the pool, with room to spare in it."""
    import cupy

    def use(pool):
        cupy._default_memory_pool = pool
        cupy.cuda.set_allocator(pool.malloc)

    usual, own = cupy.get_default_memory_pool(), cupy.cuda.MemoryPool()
    use(own)
    yield
    use(usual)
    with cupy.cuda.Device(request.config.getoption("gpu")):
        own.free_all_blocks()


@pytest.fixture
def stub(backend):
    """The stub driver's `machine`, with CuPy's pools empty. Changes to its GPUs are undone."""
    if not machine.gpus:
        pytest.skip("This test needs the stub driver.")
    import cupy

    gc.collect()
    gc.freeze()  # The compiler leaves so many objects that each collection would take a second.
    cupy.get_default_pinned_memory_pool().free_all_blocks()
    for memory in [machine.pinned, *(each.memory for each in machine.gpus)]:
        memory.peak_bytes = memory.used_bytes
    settings = list(map(dataclasses.asdict, machine.gpus))
    yield machine
    for each, own in zip(machine.gpus, settings, strict=True):
        vars(each).update(own)


@pytest.fixture(autouse=True)
def no_kernel_breaks_a_rule():
    """`device="auto"` would carry on with the CPU, and so hide what the stub driver found."""
    machine.faults.clear()
    yield
    assert machine.faults == []


@pytest.fixture(autouse=True)
def threads_for_small_fits(request, monkeypatch):
    """Or `n_jobs=2` would test nothing on the tables that tests can afford."""
    if not request.node.get_closest_marker("default_tuning"):
        monkeypatch.setattr("gpuforest._training.planning._STEPS_WORTH_A_THREAD", 1)
        monkeypatch.setattr("gpuforest._training.planning._STEPS_OF_ONE_BATCH", 0)

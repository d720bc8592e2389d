import pytest

from gpuforest._arrays import gpu
from tests import backends


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=backends.BACKENDS,
        help="run only the tests that take a backend, on this one (repeatable)",
    )


def pytest_configure(config):
    chosen = config.getoption("backend") or []
    if backends.GPU_BACKENDS & set(chosen) and gpu.problem():
        raise pytest.UsageError(f"These tests need a GPU. {gpu.problem()}")
    if "emulated" in chosen:
        import tests.emulator  # noqa: F401 (it must come before any kernel compiles)


def pytest_ignore_collect(collection_path, config):
    """These take no backend, and importing the emulator changes how kernels are lowered."""
    if config.getoption("backend") and collection_path.name in ("emulator", "benchmarks"):
        return True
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
    only_on = item.get_closest_marker("only_on")
    return not only_on or item.callspec.params["backend"] in only_on.args


@pytest.fixture
def backend(request, monkeypatch):
    name = request.param
    if name == "strict":
        pytest.importorskip("array_api_strict")
    if name == "emulated":
        backends.emulate_cuda(monkeypatch)
    if name in ("emulated", "cuda") and not request.node.get_closest_marker("default_tuning"):
        backends.shrink_cuda_tiers(monkeypatch)
    return backends.BACKENDS[name]


@pytest.fixture(autouse=True)
def threads_for_small_fits(request, monkeypatch):
    """Or `n_jobs=2` would test nothing on the tables that tests can afford."""
    if not request.node.get_closest_marker("default_tuning"):
        monkeypatch.setattr("gpuforest._training.planning._STEPS_WORTH_A_THREAD", 1)

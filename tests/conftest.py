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
    if {"cuda", "cupy"} & set(chosen) and gpu.problem():
        raise pytest.UsageError(f"These tests need a GPU. {gpu.problem()}")
    if "emulated" in chosen:
        import tests.emulator  # noqa: F401 (it must come before any kernel compiles)


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = metafunc.config.getoption("backend") or ["cpu", "numpy", "strict"]
        metafunc.parametrize("backend", names, indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.getoption("backend"):
        config.hook.pytest_deselected(items=[i for i in items if "backend" not in i.fixturenames])
        items[:] = [item for item in items if "backend" in item.fixturenames]


@pytest.fixture
def backend(request, monkeypatch):
    if request.param == "emulated":
        backends.emulate_cuda(monkeypatch)
    if request.param in ("emulated", "cuda"):
        backends.shrink_cuda_tiers(monkeypatch)
    return backends.BACKENDS[request.param]

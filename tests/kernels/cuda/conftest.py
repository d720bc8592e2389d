import pytest

from tests import backends
from tests.kernels.cuda.workout import work_out


@pytest.fixture(scope="package")
def launches():
    """One set of real arguments for each `(kernel, signature)` that fits and predictions launch."""
    pytest.importorskip("numba_cuda")
    pytest.importorskip("array_api_strict")
    from tests.emulator import launch
    from tests.emulator.arguments import flatten

    seen = {}

    def recorded(kernel, blocks, threads, *arguments, shared_bytes):
        seen[kernel, tuple(flatten(argument, [], "argument") for argument in arguments)] = arguments
        launch(kernel, blocks, threads, *arguments, shared_bytes=shared_bytes)

    with pytest.MonkeyPatch.context() as monkeypatch:
        backends.pretend_gpu(monkeypatch)
        backends.shrink_cuda_tiers(monkeypatch)
        monkeypatch.setattr("gpuforest._kernels.cuda.compiler._queue", recorded)
        work_out(backends.BACKENDS["emulated"], 500)
    return seen

"""From `device` and `kernels` to a kernel set. A compiler is imported only when it is chosen."""

import functools
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from gpuforest._arrays import gpu
from gpuforest._arrays.backend import HOST, Backend, on_gpu, working_backend
from gpuforest._kernels import warm_up
from gpuforest._kernels.caching import CompilerError
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.portable import PortableKernels

_imported = functools.cache(import_module)  # A one-row prediction would notice each import.


def choose_backend(device: str, source: Backend, gains_from_gpu: bool) -> Backend:
    """The backend on which to work, for data that is on `source`."""
    if device == "cpu":
        return source if source.is_host else HOST
    if device != "auto":
        index = index_named(device, source)
        if index is not None and index >= gpu.count() > 0:
            raise ValueError(f"device={device!r} does not exist: this machine has fewer GPUs.")
        if problem := gpu.problem(index):
            raise RuntimeError(f"device={device!r} needs a working GPU. {problem}")
        return on_gpu(index)
    if not source.is_host:
        return working_backend(source)
    if not gains_from_gpu or not gpu.works_or_warns(None):
        return source
    if problem := gpu.compiler_problem():  # The portable kernels would gain too little.
        gpu.warn_once(f"Using the CPU. {problem}")
        return source
    return on_gpu(None)


def index_named(device: str, source: Backend) -> int | None:
    """The GPU that "cuda" or "cuda:N" means for data in `source`. None is the current one."""
    return int(device.removeprefix("cuda:")) if ":" in device else source.gpu_index


def choose_kernels(kernels: str, backend: Backend, n_threads: int) -> Kernels:
    if kernels != "portable":
        if backend.is_host:
            problem = CompilerError.latest or _import_problem("cpu")
        else:
            problem = gpu.compiler_problem() or _import_problem("numba_internals")
        if not problem and backend.is_host:
            return _imported("gpuforest._kernels.cpu").CpuKernels(n_threads)
        if not problem:
            return import_module("gpuforest._kernels.cuda").CudaKernels(backend)
        if kernels == "compiled":
            raise RuntimeError(f"kernels='compiled' needs a working compiler. {problem}")
        gpu.warn_once(f"Using the slower, portable kernels. {problem}")
    # Other libraries on the host lack unsigned types or assignment, and share memory with NumPy.
    if backend.is_host and backend.xp.__name__ != "array_api_strict":
        return PortableKernels(HOST, n_threads)
    return PortableKernels(backend, 1)


@functools.cache
def _import_problem(name: str) -> str | None:
    try:
        import_module(f"gpuforest._kernels.{name}")
    except Exception as error:  # A changed private name may raise anything.
        return f"This version of numba cannot be used. {type(error).__name__}: {error}"
    return None


def scalar_kernels(kernels: Kernels) -> Kernels:
    """The set for an analysis that has no array form. The portable set hands it to the host.

    A job that is too small to wait for the compiler runs it in plain Python.
    """
    if isinstance(kernels, PortableKernels) and not warm_up.current.get():
        return choose_kernels("auto", HOST, kernels.n_threads)
    return kernels


def analysis_kernels(kernels: Kernels, name: str) -> ModuleType:
    """The module that runs one analysis: the set's own if it has one, else the shared one.

    It is imported at first use, so a program that only fits and predicts never pays for it.
    """
    own = f"{type(kernels).__module__}.{name}"
    shared = "cooccurrence" if name == "proximity" else f"scalar.{name}"
    return import_module(own if find_spec(own) else f"gpuforest._kernels.{shared}")

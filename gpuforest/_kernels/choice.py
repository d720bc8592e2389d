"""From `device` and `kernels` to a kernel set. A compiler is imported only when it is chosen."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from gpuforest._arrays import gpu
from gpuforest._arrays.backend import HOST, Backend, on_gpu, working_backend
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.portable import PortableKernels


def choose_backend(device: str, source: Backend, gains_from_gpu: bool) -> Backend:
    """Where to work on data that is in `source`."""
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
    if backend.is_host:
        if kernels == "portable":
            # Other libraries on the host lack unsigned types or assignment; NumPy shares memory.
            native = backend.xp.__name__ == "array_api_strict"
            return PortableKernels(backend, 1) if native else PortableKernels(HOST, n_threads)
        from gpuforest._kernels.cpu import CpuKernels

        return CpuKernels(n_threads)

    if kernels != "portable" and (problem := gpu.compiler_problem()):
        if kernels == "compiled":
            raise RuntimeError(f"kernels='compiled' needs a CUDA compiler. {problem}")
        gpu.warn_once(f"Using the slower, portable kernels. {problem}")
        kernels = "portable"
    if kernels == "portable":
        return PortableKernels(backend, 1)
    from gpuforest._kernels.cuda import CudaKernels

    return CudaKernels(backend)


def scalar_kernels(kernels: Kernels) -> Kernels:
    """The set for an analysis that has no array form. The portable set hands it to the host."""
    if isinstance(kernels, PortableKernels):
        return choose_kernels("auto", HOST, kernels.n_threads)
    return kernels


def analysis_kernels(kernels: Kernels, name: str) -> ModuleType:
    """The module that runs one analysis: the set's own if it has one, else the shared one.

    It is imported at first use, so a program that only fits and predicts never pays for it.
    """
    own = f"{type(kernels).__module__}.{name}"
    shared = "cooccurrence" if name == "proximity" else f"scalar.{name}"
    return import_module(own if find_spec(own) else f"gpuforest._kernels.{shared}")

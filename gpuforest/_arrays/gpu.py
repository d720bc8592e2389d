"""Every use of CuPy that the array API does not cover. Importing this touches no GPU."""

import functools
import importlib.util
import os
import sys
import warnings
from typing import Any

from gpuforest._arrays import Array

_DLPACK_GPU_KINDS = (2, 13)  # kDLCUDA and kDLCUDAManaged
_INSTALL = (
    "Install gpuforest[cuda12] or gpuforest[cuda13], whichever matches the CUDA version that "
    "`nvidia-smi` shows, and no other CuPy."
)
_NO_DRIVER = "If `nvidia-smi` fails, install an NVIDIA driver."
_FORKED = "A forked process cannot use its parent's CUDA. Start processes with 'spawn'."
_OLDEST_COMPILER = (0, 30)


@functools.cache
def problem() -> str | None:
    """Say why no GPU can be used, or None if one can."""
    try:
        import cupy
    except Exception as error:  # A build for another CUDA or NumPy fails in many ways.
        return f"CuPy cannot be imported ({error}). {_INSTALL}"
    try:
        # Also builds a kernel, which fails if the driver and the CUDA libraries do not match.
        int(cupy.arange(2).sum())
    except Exception as error:
        return f"CuPy cannot use a GPU ({error}). {_remedy(error)}"
    return None


def _remedy(error: Exception) -> str:
    if isinstance(error, MemoryError) or "cudaErrorMemoryAllocation" in str(error):
        return "It is full: `nvidia-smi` lists the processes that hold its memory."
    if "cudaErrorInitializationError" in str(error):
        return _FORKED
    if "cudaErrorNoDevice" in str(error):
        return f"Check CUDA_VISIBLE_DEVICES. {_NO_DRIVER}"
    return f"{_NO_DRIVER} {_INSTALL}"


if hasattr(os, "register_at_fork"):  # What works in a parent does not in its forked child.
    os.register_at_fork(after_in_child=problem.cache_clear)


@functools.cache
def compiler_problem() -> str | None:
    """Say why CUDA kernels cannot be compiled, or None if they can."""
    try:
        version = importlib.import_module("numba_cuda").__version__
        if tuple(map(int, version.split(".")[:2])) < _OLDEST_COMPILER:
            return f"numba-cuda {version} is too old. {_INSTALL}"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            importlib.import_module("numba.cuda.cudadrv.nvvm").NVVM()  # Loads the compiler itself.
    except Exception as error:
        return f"numba-cuda cannot be used ({error}). {_INSTALL}"
    return None


def is_installed() -> bool:
    """Whether CuPy is there, and so whether the user hopes for a GPU."""
    return sys.modules.get("cupy") is not None or importlib.util.find_spec("cupy") is not None


@functools.cache
def warn_once(message: str) -> None:
    """Python's own memory of warnings is wiped whenever any library changes the filters."""
    warnings.warn(message, stacklevel=2)


def works_or_warns() -> bool:
    """Whether a GPU can be used, for work that otherwise goes to the CPU."""
    if reason := problem():
        warn_once(f"Using the CPU. {reason}")
    return not reason


def exists(index: int) -> bool:
    """Whether this machine has a working GPU with this index."""
    if problem():
        return False
    import cupy

    return index < cupy.cuda.runtime.getDeviceCount()


def index_of(array: Array) -> int | None:
    """The GPU that holds `array`, or None for host memory."""
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _DLPACK_GPU_KINDS else None


def adopt(array: Any) -> Array:
    """A CuPy view of GPU memory that is offered by DLPack or the CUDA array interface."""
    import cupy

    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


def open_device(index: int | None) -> tuple[Any, Any, int]:
    """The namespace, device object and index of a GPU; None is the current one."""
    import array_api_compat.cupy as xp
    import cupy

    if index is not None and not exists(index):
        raise ValueError(f"device='cuda:{index}' does not exist: this machine has fewer GPUs.")
    device = cupy.cuda.Device(index)
    return xp, device, device.id


def made_current(index: int) -> Any:
    """A context in which CuPy, and so every kernel, works on this GPU."""
    import cupy

    return cupy.cuda.Device(index)


def current_stream() -> int:
    """The address of CuPy's current stream; zero for the default one."""
    import cupy

    return cupy.cuda.get_current_stream().ptr


def synchronize() -> None:
    """Wait for the work queued on the current stream."""
    import cupy

    cupy.cuda.get_current_stream().synchronize()


def free_bytes() -> int:
    """Memory that the current GPU can still give, counting what CuPy's pool holds unused."""
    import cupy

    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.Device().mem_info[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

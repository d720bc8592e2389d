"""Every use of CuPy that the array API does not cover. Importing this touches no GPU."""

import functools
import importlib
import warnings
from typing import Any

from gpuforest._arrays import Array

_DLPACK_GPU_KINDS = (2, 13)  # kDLCUDA and kDLCUDAManaged
_INSTALL = "Install gpuforest's cuda12 or cuda13 extra, whichever matches `nvidia-smi`."


@functools.cache
def problem() -> str | None:
    """Say why no GPU can be used, or None if one can."""
    try:
        import cupy
    except ImportError as error:
        return f"CuPy cannot be imported ({error}). {_INSTALL}"
    try:
        # Also builds a kernel, which fails if the driver and the CUDA libraries do not match.
        int(cupy.arange(2).sum())
    except Exception as error:
        return f"CuPy cannot use a GPU ({error}). Check the NVIDIA driver with `nvidia-smi`."
    return None


@functools.cache
def compiler_problem() -> str | None:
    """Say why CUDA kernels cannot be compiled, or None if they can."""
    try:
        importlib.import_module("numba_cuda")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            importlib.import_module("numba.cuda.cudadrv.nvvm").NVVM()  # Loads the compiler itself.
    except Exception as error:
        return f"numba-cuda cannot be used ({error}). {_INSTALL}"
    return None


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

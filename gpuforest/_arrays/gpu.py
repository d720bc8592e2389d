"""Whether a GPU works, and the CuPy calls that the array API lacks. Importing it uses no GPU."""

import functools
import importlib.util
import os
import sys
import traceback
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np

from gpuforest._arrays import Array

_DLPACK_GPU_KINDS = (2, 13)  # kDLCUDA and kDLCUDAManaged
_INSTALL = (
    "Install gpuforest[cuda12] or gpuforest[cuda13], whichever matches the CUDA version that "
    "`nvidia-smi` shows, and no other CuPy."
)
_NO_DRIVER = "If `nvidia-smi` fails, install an NVIDIA driver."
_FORKED = "A forked process cannot use its parent's CUDA. Start processes with 'spawn'."
_FULL = "It is full: `nvidia-smi` lists the processes that hold its memory."
_OLDEST_COMPILER = (0, 30)
_MOST_PINNED_BYTES = 2**20
_GPU_PACKAGES = (
    *("cupy.", "cupyx.", "cupy_backends.", "cuda.", "numba.cuda.", "numba_cuda."),
    *("gpuforest._arrays.gpu.", "gpuforest._kernels.choice.", "gpuforest._kernels.cuda."),
)

_probed: dict[int, str | None] = {}
"""The problem, if any, of each GPU that was tried."""
_abandoned: set[int] = set()
"""The GPUs that failed in the middle of some work."""
_warned: set[Hashable] = set()


def cuda() -> Any:
    """`cupy.cuda`, imported at its first use."""
    import cupy

    return cupy.cuda


def forget() -> None:
    """Clear what is known of the GPUs. A GPU that works in a parent fails in its forked child."""
    for known in (_probed, _abandoned, _warned):
        known.clear()
    _shared_problem.cache_clear()
    compiler_problem.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget)


def problem(index: int | None = None) -> str | None:
    """Say why a GPU cannot be used, or None if it can. An index of None is the current GPU."""
    if shared := _shared_problem():
        return shared
    index = current_index() if index is None else index
    if index in _probed:
        return _probed[index]
    import cupy

    try:
        with cupy.cuda.Device(index):
            # Also builds a kernel, which fails if the driver and the CUDA libraries do not match.
            int(cupy.arange(2).sum())
    except Exception as error:
        found = f"CuPy cannot use a GPU (cuda:{index}: {error}). {_remedy(error)}"
        # A full GPU may have room the next time.
        return found if is_out_of_memory(error) else _probed.setdefault(index, found)
    return _probed.setdefault(index, None)


@functools.cache
def _shared_problem() -> str | None:
    """Say why no GPU at all can be used. This starts the driver, but uses no GPU."""
    try:
        import cupy
    except Exception as error:  # A build for another CUDA or NumPy fails in many ways.
        return f"CuPy cannot be imported ({error}). {_INSTALL}"
    try:
        cupy.cuda.runtime.getDeviceCount()
        current_index()
    except Exception as error:
        return f"CuPy cannot use a GPU ({error}). {_remedy(error)}"
    return None


def _remedy(error: Exception) -> str:
    if is_out_of_memory(error):
        return _FULL
    if "cudaErrorInitializationError" in str(error):
        return _FORKED
    if "cudaErrorNoDevice" in str(error):
        return f"Check CUDA_VISIBLE_DEVICES. {_NO_DRIVER}"
    return f"{_NO_DRIVER} {_INSTALL}"


def is_out_of_memory(error: Exception) -> bool:
    """CuPy's pool raises a MemoryError, but the runtime and the driver have errors of their own."""
    names = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY")
    return isinstance(error, MemoryError) or any(name in str(error) for name in names)


def is_failure(error: Exception) -> bool:
    """Whether `error` came out of the driver, CuPy, the compiler or a launch.

    Those libraries raise almost every type of error, so the test is where it was raised.
    """
    if isinstance(error, Warning):  # The user asked for it to be raised.
        return False
    frames = traceback.walk_tb(error.__traceback__)
    modules = [type(error).__module__, *(frame.f_globals.get("__name__") for frame, _ in frames)]
    return any(f"{module}.".startswith(_GPU_PACKAGES) for module in modules)


def abandon(index: int) -> None:
    """Keep device="auto" off a GPU. After a fault, CUDA fails until the process ends."""
    _abandoned.add(index)


def has_started() -> bool:
    """Whether this process has already waited for CUDA to start."""
    return _shared_problem.cache_info().currsize > 0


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
    """Whether CuPy is installed, which suggests that the user expects to use a GPU."""
    return sys.modules.get("cupy") is not None or importlib.util.find_spec("cupy") is not None


def warn_once(message: str, topic: Hashable = None) -> None:
    """Warn once of each `topic`, which by default is the message.

    Python's own record of shown warnings is reset whenever any library changes the filters.
    """
    topic = message if topic is None else topic
    if topic not in _warned:
        warnings.warn(message, stacklevel=2)
        _warned.add(topic)


def works_or_warns(index: int | None) -> bool:
    """Whether a GPU can be used, for work that otherwise goes to the CPU."""
    if reason := problem(index):
        warn_once(f"Using the CPU. {reason}", _FULL if reason.endswith(_FULL) else None)
        return False
    return (current_index() if index is None else index) not in _abandoned


def count() -> int:
    """The GPUs that this process can see, whether or not they work."""
    return 0 if _shared_problem() else cuda().runtime.getDeviceCount()


def current_index() -> int:
    return cuda().runtime.getDevice()


def describe(index: int) -> str:
    """The GPU's model, compute capability and memory."""
    device = cuda().runtime.getDeviceProperties(index)
    model, gibibytes = device["name"].decode(), device["totalGlobalMem"] / 2**30
    return f"{model}, sm_{device['major']}{device['minor']}, {gibibytes:.0f} GiB"


def index_of(array: Array) -> int | None:
    """The GPU that holds `array`, or None for host memory."""
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _DLPACK_GPU_KINDS else None


def adopt(array: Any) -> Array:
    """A CuPy view of GPU memory that is offered by DLPack or the CUDA array interface."""
    import cupy

    if hasattr(array, "__dlpack__"):
        return cupy.from_dlpack(array)
    address = array.__cuda_array_interface__["data"][0]
    index = cupy.cuda.runtime.pointerGetAttributes(address).device if address else None
    with cupy.cuda.Device(index):  # Or CuPy would copy it to the current GPU.
        return cupy.asarray(array)


def upload(array: Array) -> Array:
    """A copy of a NumPy array on the current GPU.

    `cupy.asarray` goes by way of a pinned copy, which it rounds up to a power of two and keeps.
    That suits only small arrays, for which it saves a wait.
    """
    import cupy

    if array.nbytes <= _MOST_PINNED_BYTES:
        return cupy.asarray(array)
    order = "F" if np.isfortran(array) else "C"
    copy = cupy.empty(array.shape, array.dtype.newbyteorder("="), order)
    copy.set(np.asarray(array, copy.dtype, order))  # type: ignore[call-overload]
    return copy


def current_stream() -> int:
    """The address of CuPy's current stream; zero for the default one."""
    return cuda().get_current_stream().ptr


def synchronize() -> None:
    """Wait for the work queued on the current stream."""
    cuda().get_current_stream().synchronize()

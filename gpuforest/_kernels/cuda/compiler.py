"""The one module that names the CUDA compiler, and the one door through which kernels launch."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest._arrays import gpu
from gpuforest._kernels.caching import cache_on_disk
from gpuforest._rules import primitives
from gpuforest._rules.registry import Function, teach_with

# numba-cuda 0.30.4 uses an alias that NumPy 2.5 removed, and a time unit that it deprecated.
vars(np).setdefault("row_stack", np.vstack)
with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from numba import cuda
    from numba.cuda import libdevice
    from numba.cuda.core.errors import NumbaPerformanceWarning
    from numba.cuda.extending import intrinsic, overload

__all__ = [
    "THREADS",
    "cuda",
    "device_function",
    "empty_like",
    "keep_loops_rolled",
    "kernel",
    "launch",
    "launch_each",
]

THREADS = 256
"""The most threads in a block."""

_NOWHERE = 256

# The first and the last levels of a tree have few nodes, so small grids are no mistake here.
warnings.filterwarnings("ignore", ".*Grid size", NumbaPerformanceWarning)


def _unfused_product(left: float, right: float) -> float:
    return libdevice.dmul_rn(left, right)


def _teach(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    body = _unfused_product if function is primitives.product else body
    options = {"forceinline": True}
    overload(function, strict=False, target="cuda", jit_options=options)(lambda *_: body)


teach_with(_teach)


@intrinsic
def empty_like(_: Any, array: Any, shape: Any) -> Any:
    """An array that has no elements, in a shape that the compiler can see."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        view.shape = values[1]
        return view._getvalue()

    return array(array, cuda.types.UniTuple(cuda.types.int64, array.ndim)), emit


@intrinsic
def keep_loops_rolled(_: Any) -> Any:
    """Called by a kernel whose unrolled loops would take so many registers that few warps fit."""
    return cuda.types.void(), lambda _c, builder, *_: builder.function.attributes.add("optsize")


def device_function(function: Function) -> Function:
    """Make a function callable from kernels."""
    return cuda.jit(function, device=True, forceinline=True)


def kernel(function: Callable[..., None]) -> Any:
    """Make a kernel, to be compiled or read from disk at its first launch."""
    return cache_on_disk(cuda.jit(function))


def launch(kernel: Any, blocks: int, threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
    """Queue a kernel on CuPy's current stream. Arrays must be in C order, with no gaps."""
    if blocks:
        _queue(kernel, blocks, threads, *arguments, shared_bytes=shared_bytes)


def launch_each(kernel: Any, n_threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
    """Queue a kernel with at least `n_threads` threads."""
    launch(kernel, -(-n_threads // THREADS), THREADS, *arguments, shared_bytes=shared_bytes)


def _queue(kernel: Any, blocks: int, threads: int, *arguments: Any, shared_bytes: int) -> None:
    pointer = gpu.current_stream()
    stream = cuda.external_stream(pointer) if pointer else 0
    kernel[blocks, threads, stream, shared_bytes](*map(_as_argument, arguments))


def _as_argument(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_as_argument, value))
    if isinstance(value, int | float | np.generic):
        return value
    if not value.flags.c_contiguous:
        raise ValueError("A kernel takes only arrays in C order, with no gaps.")
    return _view(value.device.id, value.data.ptr, value.shape, value.dtype.str)


@functools.lru_cache(maxsize=512)
def _view(gpu_index: int, pointer: int, shape: tuple[int, ...], dtype: str) -> Any:
    """numba's description of some device memory, which it does not own.

    Given a CuPy array, numba would export it through DLPack twice at every launch.
    """
    pointer = pointer or _NOWHERE  # An empty array has a null pointer, which numba cannot pass.
    interface = {"version": 3, "data": (pointer, False), "shape": shape, "typestr": dtype}
    return cuda.from_cuda_array_interface(interface, sync=False)

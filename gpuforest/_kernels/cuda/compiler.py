"""The one module that names the CUDA compiler, and the one door through which kernels launch."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest._arrays import gpu
from gpuforest._kernels.caching import cache_on_disk
from gpuforest._kernels.cuda import parameters
from gpuforest._rules import primitives
from gpuforest._rules.registry import Function, register_with

# numba-cuda 0.30.4 uses an alias that NumPy 2.5 removed, and a time unit that it deprecated.
vars(np).setdefault("row_stack", np.vstack)
with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from cuda import core
    from numba import cuda
    from numba.cuda import cgutils, libdevice
    from numba.cuda.core import imputils
    from numba.cuda.extending import intrinsic, models, overload, register_model
    from numba.cuda.typing import templates

__all__ = [
    "THREADS",
    "cgutils",
    "cuda",
    "device_function",
    "fast_divide",
    "imputils",
    "intrinsic",
    "kernel",
    "launch",
    "launch_each",
    "models",
    "register_model",
    "templates",
]

THREADS = 256
"""The most threads in a block."""

_COMPILED: dict[tuple[Any, ...], Any] = {}

fast_divide = libdevice.fast_fdividef
"""A float32 quotient that may be wrong in its last two bits."""

_CUDA_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {
    primitives.product: lambda left, right: libdevice.dmul_rn(left, right),
    primitives.bit_length: lambda value: 32 - cuda.clz(np.int32(value)),
}


def _teach(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    body = _CUDA_FORMS.get(function, body)
    options = {"forceinline": True}
    overload(function, strict=False, target="cuda", jit_options=options)(lambda *_: body)


register_with(_teach)


def device_function(function: Function) -> Function:
    """Make a function callable from kernels."""
    return cuda.jit(function, device=True, forceinline=True)


def kernel(function: Callable[..., None]) -> Any:
    """Make a kernel, to be compiled or read from disk at its first launch."""
    # Nothing is linked in, and link-time optimisation would have NVVM compile it twice.
    return cache_on_disk(cuda.jit(function, lto=False))


def launch(kernel: Any, blocks: int, threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
    """Queue a kernel on CuPy's current stream. Arrays must be in C order, with no gaps."""
    if blocks:
        _queue(kernel, blocks, threads, *arguments, shared_bytes=shared_bytes)


def launch_each(kernel: Any, n_threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
    """Queue a kernel with at least `n_threads` threads."""
    launch(kernel, -(-n_threads // THREADS), THREADS, *arguments, shared_bytes=shared_bytes)


def _queue(kernel: Any, blocks: int, threads: int, *arguments: Any, shared_bytes: int) -> None:
    """The last steps of numba-cuda's own launch, on parameters that are flat already."""
    values: list[Any] = []
    kinds = [kernel]
    parameters.flatten(arguments, values, kinds)
    if (compiled := _COMPILED.get(key := tuple(kinds))) is None:
        signature = tuple(map(kernel.typeof_pyval, parameters.stand_in(arguments)))
        compiled = _COMPILED[key] = kernel.compile(signature)
    function = compiled.library.get_cufunc().kernel  # It is loaded once for each GPU.
    grid = core.LaunchConfig(grid=blocks, block=threads, shmem_size=shared_bytes)
    core.launch(core.Stream.from_handle(gpu.current_stream()), grid, function, *values)

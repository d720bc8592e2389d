"""The one module that names the CUDA compiler, and the one door through which kernels launch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest._arrays import gpu
from gpuforest._kernels import scalar  # noqa: F401 (registers its steps)
from gpuforest._kernels.caching import cache_on_disk
from gpuforest._rules import primitives
from gpuforest._rules.registry import SCALAR_FORMS, Function

if not hasattr(np, "row_stack"):  # numba-cuda 0.30.4 needs this alias, which NumPy 2.5 removed.
    np.row_stack = np.vstack  # type: ignore[attr-defined, unused-ignore]

from numba import cuda
from numba.cuda import libdevice
from numba.cuda.extending import overload

__all__ = ["cuda", "device_function", "kernel", "launch"]

MAX_THREADS = 256
"""No kernel is launched with more threads per block."""


def _unfused_product(left: float, right: float) -> float:
    return libdevice.dmul_rn(left, right)


def _teach(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    overload(function, strict=False, target="cuda")(lambda *_: body)


for _function, _body in (SCALAR_FORMS | {primitives.product: _unfused_product}).items():
    _teach(_function, _body)


def device_function(function: Function) -> Function:
    """Make a function callable from kernels."""
    return cuda.jit(function, device=True, forceinline=True)


def kernel(function: Callable[..., None]) -> Any:
    """Make a kernel, to be compiled at its first launch."""
    return cache_on_disk(cuda.jit(function))


def launch(kernel: Any, blocks: int, threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
    """Queue a kernel on CuPy's current stream, without waiting for it."""
    if blocks:
        kernel[blocks, threads, gpu.current_stream(), shared_bytes](*arguments)

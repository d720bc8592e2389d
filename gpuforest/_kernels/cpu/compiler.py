"""How the cpu set is compiled: no GIL, no allocation and no reference counts."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from gpuforest._kernels import scalar  # noqa: F401 (registers its steps)
from gpuforest._kernels.caching import cache_on_disk
from gpuforest._rules.registry import SCALAR_FORMS, Function

# Kernels get all their arrays from the caller. Without numba's runtime, handing an array to a
# function costs nothing; with it, two atomic operations.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

at = np.uintp
"""Wraps an index that cannot be negative, which saves numba's test for that."""


def _teach(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    options = _OPTIONS | {"forceinline": True}
    overload(function, strict=False, target="cpu", jit_options=options)(lambda *_: body)


for _function, _body in SCALAR_FORMS.items():
    _teach(_function, _body)


def step(function: Function) -> Function:
    """Make a function callable from kernels. It is inlined, so its arguments are free."""
    _teach(function, function)
    return function


def kernel(function: Function) -> Function:
    """Make a kernel, to be compiled or read from disk at its first call."""
    return cache_on_disk(numba.njit(function, nogil=True, **_OPTIONS))

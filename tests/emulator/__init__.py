"""Run and compile CUDA kernels on a machine that has no GPU.

`launch` runs the IR that numba-cuda emits on the CPU, with one fiber for each thread:

    arguments -> lowering -> translation + runtime -> scheduler + fibers -> faults

`compile_for` takes the same IR to machine code for a GPU, and reports what it uses.

Blocks run one after another, so a race between two blocks goes unseen. Needs x86-64 Linux.
"""

import warnings
from importlib import import_module
from importlib.util import find_spec

import numpy as np

# pytest imports this package before the tests in it have the chance to skip themselves.
if find_spec("numba_cuda") and find_spec("array_api_strict"):
    if not hasattr(np, "row_stack"):  # numba-cuda 0.30.4 needs this alias; NumPy 2.5 removed it.
        np.row_stack = np.vstack
    with warnings.catch_warnings():  # It also makes a timedelta in a way that NumPy 2.5 deprecates.
        warnings.filterwarnings("ignore", "The 'generic' unit", DeprecationWarning)
        import_module("numba.cuda")

    from tests.emulator.ahead_of_time import Report, compile_for
    from tests.emulator.arguments import DEVICE
    from tests.emulator.faults import KernelError, KernelIndexError, LaunchError
    from tests.emulator.launching import LAUNCHES, launch

__all__ = [
    "DEVICE",
    "LAUNCHES",
    "KernelError",
    "KernelIndexError",
    "LaunchError",
    "Report",
    "compile_for",
    "launch",
]

"""Load a PTX module, and run one of its kernels within a GPU's limits."""

import array
import ctypes
import functools
import itertools
import math
import operator
import sys
import threading
from ctypes import c_uint32, c_uint64, c_void_p
from typing import NamedTuple

import numpy as np

from tests.stub_driver import building, entries, machine
from tests.stub_driver.entries import CudaError, Status

MAX_THREADS, MAX_SHARED_BYTES, MAX_PARAMETER_BYTES = 1024, 48 * 1024, 4096
MAX_GRID = (2**31 - 1, 65535, 65535)

_LOWEST_ADDRESS = 2**40  # Linux maps memory above this.
_ONE_AT_A_TIME = threading.Lock()  # There is one set of stacks, and one shared memory.


class Work(NamedTuple):
    thread_instructions: int = 0
    float64_instructions: int = 0
    global_loads: int = 0
    warp_instructions: int = 0
    warp_float64_instructions: int = 0


class _Launch(ctypes.Structure):
    """runtime/runtime.h explains these fields."""

    _fields_ = (
        ("kernel", c_void_p),
        ("parameters", c_void_p),
        ("grid_size", c_uint32 * 3),
        ("block_size", c_uint32 * 3),
        ("dynamic_shared_bytes", c_uint32),
        ("all_shared_bytes", c_uint32),
        ("ranges", c_void_p),
        ("n_ranges", c_uint32),
        ("is_strict", c_uint32),
        ("seed", c_uint64),
        ("thread_runs", c_void_p),
        ("warp_runs", c_void_p),
    )


class _Code:
    """A kernel as a function on the CPU."""

    def __init__(self, ptx, name, counted):
        path, module = building.module_library(ptx, counted)
        library, kernel = ctypes.CDLL(path), module["kernels"][name]
        self.address = ctypes.cast(library[kernel["symbol"]], c_void_p).value
        self.parameter_bytes = kernel["parameter_bytes"]
        self.segments = np.array(module["segments"], np.uint64)
        self.static_shared_bytes = sum(size for _, size in module["shared_arrays"])
        self.dynamic_shared_offset = module["dynamic_shared_offset"]
        self._shared = c_uint64.in_dll(entries.library(), "shared_memory").value
        start, end = (c_uint64 * 2).in_dll(library, "own_memory")
        self._ranges = [(self._shared + at, size) for at, size in module["shared_arrays"]]
        self._ranges.append((start, end - start))

    def own_ranges(self, dynamic_shared_bytes):
        """The kernel's shared arrays and its module's constants."""
        return [*self._ranges, (self._shared + self.dynamic_shared_offset, dynamic_shared_bytes)]


_code_of = functools.cache(_Code)


class Kernel(NamedTuple):
    ptx: str
    name: str
    is_numbas: bool

    def launch(self, gpu, grid, block, shared_bytes, parameters):
        counted = self.is_numbas and machine.work is not None
        code = _code_of(self.ptx, self.name, counted)
        _check_limits(code, grid, block, shared_bytes)
        if gpu.launches_left <= 0:
            gpu.is_lost = gpu.failures_last
            raise CudaError(Status.LAUNCH_FAILED)
        gpu.launches_left -= 1
        gpu.n_launches += 1
        gpu.is_busy = True
        machine.counts["launches" if self.is_numbas else "array launches"] += 1

        if self.is_numbas:
            ranges = self._arrays_given(gpu, parameters, code.parameter_bytes)
        else:
            ranges = gpu.memory.ranges + machine.pinned.ranges
        ranges += code.own_ranges(shared_bytes)
        flat_ranges = array.array("Q", itertools.chain.from_iterable(ranges))
        launch = _Launch(
            kernel=code.address,
            parameters=parameters,
            grid_size=grid,
            block_size=block,
            dynamic_shared_bytes=shared_bytes,
            all_shared_bytes=code.dynamic_shared_offset + shared_bytes,
            ranges=flat_ranges.buffer_info()[0],
            n_ranges=len(ranges),
            is_strict=self.is_numbas,
            seed=gpu.n_launches,
        )
        if counted:
            self._run_counted(launch, code.segments)
        else:
            self._run(launch)

    def _arrays_given(self, gpu, parameters, parameter_bytes):
        """The exact extent of each array, since CuPy's pool would hide an overrun.

        numba passes an array as two null pointers, its size, its item size and then its address.
        Any other address of the GPU's is taken to reach to the end of its allocation.
        """
        pointers = (c_uint64 * len(parameter_bytes)).from_address(parameters or 0)
        words = [
            c_uint64.from_address(pointer).value if size == 8 else None
            for pointer, size in zip(pointers, parameter_bytes, strict=True)
        ]
        ranges = set()
        for index, address in enumerate(words):
            if not address or address < _LOWEST_ADDRESS:
                continue
            before = words[max(0, index - 4) : index]
            if len(before) < 4 or before[:2] != [0, 0] or before[3] not in (1, 2, 4, 8, 16):
                ranges |= {each for each in gpu.memory.ranges if 0 <= address - each[0] < each[1]}
            elif size := before[2] * before[3]:
                if not gpu.memory.holds(address, size) and not machine.pinned.holds(address, size):
                    self._fail(f"parameter {index} is an array that is not on this GPU")
                ranges.add((address, size))
        return list(ranges)

    def _run_counted(self, launch, segments):
        thread_runs, warp_runs = np.zeros((2, len(segments)), np.uint64)
        launch.thread_runs, launch.warp_runs = thread_runs.ctypes.data, warp_runs.ctypes.data
        self._run(launch)
        new = [*thread_runs @ segments[:, :3], *warp_runs @ segments[:, 3:]]
        old = machine.work.get(self.name, Work())
        machine.work[self.name] = Work(*(a + int(b) for a, b in zip(old, new, strict=True)))

    def _run(self, launch):
        with _ONE_AT_A_TIME:
            message = entries.library().run_grid(ctypes.byref(launch))
        if message:
            self._fail(message.decode())

    def _fail(self, message):
        machine.faults.append(f"{self.name[:80]}: {message}")
        print(f"The stub driver stopped {machine.faults[-1]}", file=sys.stderr)
        raise CudaError(Status.ILLEGAL_ADDRESS)


def _check_limits(code, grid, block, shared_bytes):
    if (
        0 in grid
        or any(map(operator.gt, grid, MAX_GRID))
        or not 0 < math.prod(block) <= MAX_THREADS
        or code.static_shared_bytes + shared_bytes > MAX_SHARED_BYTES
        or sum(code.parameter_bytes) > MAX_PARAMETER_BYTES
    ):
        raise CudaError(Status.INVALID_VALUE)

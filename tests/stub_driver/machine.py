"""The GPUs of this process, and counts of what has been asked of them.

The `stub` fixture is this module. A test may set a GPU's fields at any time.
"""

import json
import math
import os
from collections import Counter
from dataclasses import dataclass

from tests.stub_driver.allocations import Allocations

SETTINGS_VARIABLE = "GPUFOREST_STUB_DRIVER"


@dataclass
class Gpu:
    capability: int = 90
    memory_bytes: int = 4 * 2**30
    taken_bytes: int = 0
    """The memory that other processes hold."""
    launches_left: float = math.inf
    """After this many more launches, each one fails."""
    allocations_left: float = math.inf
    """After this many more allocations, each one fails. CuPy asks only when its pool is short."""
    failures_last: bool = False
    """Whether a failed launch sets `is_lost`, as a fault in a kernel does on a real GPU."""
    is_lost: bool = False
    """Whether every launch, copy, wait and allocation fails."""

    def __post_init__(self):
        self.memory = Allocations()
        self.n_launches = 0
        self.last_stream = 0  # The handle of the stream that had the last launch.
        self.is_busy = False  # Whether work has been queued since the host last waited.

    @property
    def free_bytes(self):
        return max(0, self.memory_bytes - self.taken_bytes - self.memory.used_bytes)


gpus = [Gpu(**settings) for settings in json.loads(os.environ.get(SETTINGS_VARIABLE, "[]"))]
"""This is empty in a process that does not run on the stub driver."""

pinned = Allocations()
"""Pinned host memory. Like a GPU's `memory`, it has `used_bytes` and `peak_bytes`."""

counts = Counter()
"""Totals of "launches" (numba-cuda's), "array launches" (CuPy's), "waits", "allocations",
"bytes to gpu" and "bytes to host". Waiting for a GPU that has no new work is not counted."""

faults = []
"""What each kernel that broke a rule did wrong."""

work = None
"""Set this to a dict, and numba-cuda's kernels add their `Work` to it under their mangled names."""


def counts_of(function, *arguments, **options):
    """The counts of one call."""
    before = counts.copy()
    function(*arguments, **options)
    return counts - before

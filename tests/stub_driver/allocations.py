"""Blocks of memory that stand for a GPU's, or for pinned host memory."""

import bisect
import ctypes
import mmap

_NO_RESERVE = 0x4000  # The mmap module names this flag only from Python 3.13.
_POISON, _MOST_POISONED_BYTES = 0x7B, 2**24


class Allocations:
    def __init__(self):
        self.used_bytes = self.peak_bytes = 0
        self.ranges = []  # The start and size of each block, in order.
        self._blocks = {}

    def allocate(self, size):
        """Return the address of a new block. Like a GPU's, it does not start out as zeros."""
        block = mmap.mmap(-1, size, mmap.MAP_PRIVATE | _NO_RESERVE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(block))
        ctypes.memset(start, _POISON, min(size, _MOST_POISONED_BYTES))
        self._blocks[start] = block
        bisect.insort(self.ranges, (start, size))
        self.used_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.used_bytes)
        return start

    def free(self, start):
        size = len(self._blocks[start])
        self.ranges.remove((start, size))
        self.used_bytes -= size
        self._blocks.pop(start).close()

    def holds(self, address, size=1):
        """Whether these bytes all lie in one block."""
        index = bisect.bisect(self.ranges, (address + 1,))
        return index > 0 and address + size <= sum(self.ranges[index - 1])

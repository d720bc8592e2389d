"""The memory through which kernels and the scheduler talk. Compiled code holds its addresses."""

import numpy as np

WARP_SIZE = 32
MAX_BLOCKS = 2**31 - 1
MAX_THREADS = 1024
MAX_SHARED_BYTES = 48 * 1024
MAX_PARAMETER_BYTES = 4 * 1024

POISON = 0x7B
"""The byte that stands for an undefined value. Repeated, it is huge as an integer and a float."""

# Why a thread hands control to the scheduler. Shuffles and votes are in NVVM's order of modes.
(
    SHUFFLE,
    SHUFFLE_UP,
    SHUFFLE_DOWN,
    SHUFFLE_XOR,
    VOTE_ALL,
    VOTE_ANY,
    VOTE_EQUAL,
    BALLOT,
    SYNC_WARP,
    BARRIER,
    BARRIER_OR,
    BARRIER_AND,
    BARRIER_COUNT,
    PREEMPTED,
    BAD_INDEX,
    EXITED,
) = range(16)


def _records(count, *fields):
    return np.zeros(count, [(field, np.int64) for field in fields])


THREADS = _records(
    MAX_THREADS,
    "stack",  # The stack pointer, while the thread is suspended.
    "request",
    "site",  # The line of source that made the request.
    "mask",
    "value",  # What is shuffled or voted; a bad index; the status at exit.
    "operand",  # A shuffle's lane or distance; the length that a bad index missed.
    "result",
)

MACHINE = _records(
    1,
    "stack",  # The scheduler's stack pointer, while a thread runs.
    "blocks",
    "threads",
    "shared_bytes",
    "block",
    "thread",  # The one that is running, or the one at fault.
    "stores_left",  # Until the running thread is preempted.
    "random",
    "events",  # Barriers, shuffles and votes, counted for each thread.
    "phase",  # Goes up when a block starts, and at each of its barriers.
)

# The dynamic part comes first, and the static arrays start at MAX_SHARED_BYTES.
SHARED_MEMORY = np.zeros(2 * MAX_SHARED_BYTES, np.uint8)

# A parameter of one byte still takes a slot of eight.
PARAMETERS = np.zeros(8 * MAX_PARAMETER_BYTES, np.uint8)

"""Sorting a level's nodes by size, on the device, so that each gets the kernel that suits it.

small.py    up to 32 rows          4 to 32 lanes of a warp, and no histogram
medium.py   up to 512, or 8,192    one block of 32, or of 128 threads
large.py    more                   a block for every 4,096 rows
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, to_host
from gpuforest._kernels.contract import LEAF, Frontier, Samples
from gpuforest._kernels.cuda.compiler import cuda, device_function, kernel, launch_each
from gpuforest._kernels.cuda.intrinsics import steps
from gpuforest._kernels.cuda.level import Level
from gpuforest._kernels.scalar import growing
from gpuforest._rules import gains

GROUP_ROWS = (2, 4, 8, 16, 32)
"""The most rows of a node in each tier of the small kernel. Two rows need only one column."""


class Tuning(NamedTuple):
    """The sizes at which one kernel hands over to the next. They never change the forest."""

    block_rows: tuple[int, int] = (512, 8192)
    """A node of up to this many rows gets one block, of `block_threads`."""
    block_threads: tuple[int, int] = (32, 128)
    """Powers of two, from 32 to 256."""
    most_shared_bytes: int = 44 * 1024
    """A larger histogram goes to global memory."""
    chunk_rows: int = 4096
    """What one block takes of a larger node."""


_N_TIERS = len(GROUP_ROWS) + 3
_LARGE, _N_CHUNKS = _N_TIERS - 1, _N_TIERS
_SMALL_ROWS = GROUP_ROWS[-1]


class Chunks(NamedTuple):
    """The large nodes, divided into chunks."""

    members: Array
    first: Array
    """Each member's first chunk."""
    owner: Array
    """Each chunk's member."""
    n_rows: int


class _TierInput(NamedTuple):
    """The part of a `Level` that is the same in every variant."""

    frontier: Frontier
    samples: Samples
    moved: Samples
    min_split_rows: int
    column: Array


def sort_by_size(backend: Backend, level: Level, tuning: Tuning) -> tuple[list[Array], Chunks]:
    """The members of each tier but the last, and the chunks of the last. Waits for the device.

    Small leaves, which are about half of a full tree's nodes, are finished here and join no tier.
    """
    n_nodes, n_samples = level.frontier.size.shape[0], level.samples.entry.shape[0]
    most_large = min(n_nodes, n_samples // tuning.block_rows[-1] + 1)
    counts = backend.zeros(_N_TIERS + 1, "int32")
    members = backend.empty((_N_TIERS, n_nodes), "int32")
    first = backend.empty(most_large, "int32")
    owner = backend.empty(most_large + n_samples // tuning.chunk_rows, "int32")
    limits = GROUP_ROWS + tuning.block_rows
    chunks = Chunks(members[_LARGE, :], first, owner, tuning.chunk_rows)
    nodes = _TierInput(
        level.frontier, level.samples, level.moved, level.search.min_split_rows, level.out.column
    )
    launch_each(_assign_tiers, n_nodes, nodes, limits, counts, members, chunks)
    *tier_sizes, n_chunks = to_host(counts).tolist()
    *tiers, large = (members[tier, :count] for tier, count in enumerate(tier_sizes))
    return tiers, chunks._replace(members=large, owner=owner[:n_chunks])


@device_function
def _finish_if_small_leaf(nodes: _TierInput, index: int) -> bool:
    start, size = nodes.frontier.start[index], nodes.frontier.size[index]
    if size > _SMALL_ROWS:
        return False
    first = growing.target_of(nodes.samples, start)
    for sample in steps(start + 1, start + size):
        target = growing.target_of(nodes.samples, sample)
        if target != first:
            if gains.may_split(size, min(first, target), max(first, target), nodes.min_split_rows):
                return False
            break
    for sample in steps(start, start + size):
        growing.move_sample(nodes.samples, sample, nodes.moved, sample)
    nodes.column[index] = LEAF
    return True


@kernel
def _assign_tiers(
    nodes: _TierInput, limits: tuple[int, ...], counts: Array, members: Array, chunks: Chunks
) -> None:
    """A block counts its nodes in shared memory, and reserves space for them all at once."""
    in_block = cuda.shared.array(_N_TIERS, np.int32)
    thread, index = cuda.threadIdx.x, cuda.grid(1)
    if thread < _N_TIERS:
        in_block[thread] = 0
    cuda.syncthreads()
    sizes, tier, member = nodes.frontier.size, 0, 0
    is_listed = index < sizes.shape[0] and not _finish_if_small_leaf(nodes, index)
    if is_listed:
        for limit in limits:
            tier += sizes[index] > limit
        member = cuda.atomic.add(in_block, tier, np.int32(1))
    cuda.syncthreads()
    if thread < _N_TIERS and in_block[thread]:
        in_block[thread] = cuda.atomic.add(counts, thread, in_block[thread])
    cuda.syncthreads()
    if is_listed:
        member += in_block[tier]
        members[tier, member] = index
        if tier == _LARGE:
            n_chunks = (sizes[index] - 1) // chunks.n_rows + 1
            chunks.first[member] = first = cuda.atomic.add(counts, _N_CHUNKS, np.int32(n_chunks))
            for chunk in range(first, first + n_chunks):
                chunks.owner[chunk] = member

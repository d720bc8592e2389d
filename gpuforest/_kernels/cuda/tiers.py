"""Sorting a level's nodes by size, on the device, so that each gets the kernel that suits it."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.place import Place, to_host
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch_each


class Tuning(NamedTuple):
    """The sizes at which one kernel hands over to the next. They never change the forest."""

    team_rows: tuple[int, int, int] = (2, 8, 32)
    """Powers of two: a node of up to this many rows gets a team of this many lanes."""
    block_rows: tuple[int, int] = (512, 8192)
    """A node of up to this many rows gets one block, of `block_threads`."""
    block_threads: tuple[int, int] = (64, 256)
    block_shared_bytes: tuple[int, int] = (11 * 1024, 22 * 1024)
    """What a block's histograms should take, so that several blocks share a multiprocessor."""
    most_shared_bytes: int = 44 * 1024
    """Beyond this, even one candidate's histogram goes to global memory."""
    chunk_rows: int = 4096
    """What one block takes of a larger node."""


_N_TIERS = 6
_LARGE, _N_CHUNKS = _N_TIERS - 1, _N_TIERS


class Chunks(NamedTuple):
    """The large nodes, cut into chunks."""

    members: Array
    first: Array
    """Each member's first chunk."""
    owner: Array
    """Each chunk's member."""
    n_rows: int


def sort_by_size(
    place: Place, sizes: Array, n_samples: int, tuning: Tuning
) -> tuple[list[Array], Chunks]:
    """The members of each tier but the last, and the chunks of the last. Waits for the device."""
    n_nodes = sizes.shape[0]
    most_large = min(n_nodes, n_samples // tuning.block_rows[-1] + 1)
    counts, members = place.zeros(_N_TIERS + 1, "int32"), place.empty((_N_TIERS, n_nodes), "int32")
    first = place.empty(most_large, "int32")
    owner = place.empty(most_large + n_samples // tuning.chunk_rows, "int32")
    limits = tuning.team_rows + tuning.block_rows
    chunks = Chunks(members[_LARGE, :], first, owner, tuning.chunk_rows)
    launch_each(_assign_tiers, n_nodes, sizes, limits, counts, members, chunks)
    *tier_sizes, n_chunks = to_host(counts).tolist()
    *tiers, large = (members[tier, :count] for tier, count in enumerate(tier_sizes))
    return tiers, chunks._replace(members=large, owner=owner[:n_chunks])


@kernel
def _assign_tiers(
    sizes: Array, limits: tuple[int, ...], counts: Array, members: Array, chunks: Chunks
) -> None:
    """A block counts its nodes in shared memory, and claims room for them all at once."""
    in_block = cuda.shared.array(_N_TIERS, np.int32)
    thread, index = cuda.threadIdx.x, cuda.grid(1)
    if thread < _N_TIERS:
        in_block[thread] = 0
    cuda.syncthreads()
    tier, member = 0, 0
    if index < sizes.shape[0]:
        for limit in limits:
            tier += sizes[index] > limit
        member = cuda.atomic.add(in_block, tier, np.int32(1))
    cuda.syncthreads()
    if thread < _N_TIERS and in_block[thread]:
        in_block[thread] = cuda.atomic.add(counts, thread, in_block[thread])
    cuda.syncthreads()
    if index < sizes.shape[0]:
        member += in_block[tier]
        members[tier, member] = index
        if tier == _LARGE:
            n_chunks = (sizes[index] - 1) // chunks.n_rows + 1
            chunks.first[member] = first = cuda.atomic.add(counts, _N_CHUNKS, np.int32(n_chunks))
            for chunk in range(first, first + n_chunks):
                chunks.owner[chunk] = member

"""Nodes that one block searches and partitions, one candidate column at a time."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cuda import columns, histogram, partition, subwarp
from gpuforest._kernels.cuda.columns import CANDIDATES_SIZE, RANGES_SIZE
from gpuforest._kernels.cuda.compiler import cuda, device_function, kernel
from gpuforest._kernels.cuda.histogram import MAX_LENGTH, OCCUPANCY_SIZE, Histogram, Numbering
from gpuforest._kernels.cuda.intrinsics import Int, by_reference, int32, strides, striped, uint32
from gpuforest._kernels.cuda.level import (
    Level,
    Rows,
    has_only_counts,
    open_node,
    rows_of,
    specialise,
)
from gpuforest._kernels.cuda.scoring import constraints_of
from gpuforest._kernels.cuda.search import NO_BEST, Best, block_best, has_split, search
from gpuforest._kernels.cuda.subwarp import WARP
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules.packing import MAX_CLASSES, label_of
from gpuforest._rules.primitives import element, to_float

UNDECIDED = -2
"""The column of a large node that found no split among its first columns."""

_block_max = subwarp.over_block(subwarp.group_max, int32)


@kernel
def split_medium(given: Level, members: Array, only_undecided: bool) -> None:
    index = element(members, cuda.blockIdx.x)
    _split(by_reference(specialise(given)), index, only_undecided, cuda.shared.array(0, uint32))


@kernel
def split_medium_in_slabs(given: Level, members: Array, only_undecided: bool, slabs: Array) -> None:
    """For more classes than shared memory holds: each block has a slab of global memory."""
    level = by_reference(specialise(given))
    for member in strides(cuda.blockIdx.x, members.shape[0], cuda.gridDim.x):
        _split(level, element(members, member), only_undecided, slabs[cuda.blockIdx.x])


@device_function
def block_extremes(level: Level, rows: Rows) -> tuple[float, float, float]:
    """The `growing.extremes` of some rows. Where counts are all that is summed, in integers."""
    if not has_only_counts(level):
        own = growing.extremes(level.samples, rows[0] + cuda.threadIdx.x, rows[1], cuda.blockDim.x)
        return subwarp.block_extremes(own)
    least, greatest = int32(MAX_CLASSES), int32(0)
    for sample in striped(rows[0], rows[1]):
        label = int32(label_of(element(level.samples.entry, sample)))
        least, greatest = min(least, label), max(greatest, label)
    return to_float(int32(-_block_max(-least))), to_float(_block_max(greatest)), 1.0


@device_function
def _split(level: Level, index: Int, only_undecided: bool, memory: Array) -> None:
    """`memory` has room for a histogram, and then a word for each class."""
    if only_undecided and element(level.out.column, index) != UNDECIDED:
        return
    taken = cuda.shared.array(2, int32)
    rows, best = rows_of(level, index), NO_BEST
    node = open_node(level, rows, block_extremes(level, rows))
    if growing.may_split(node, level.search.min_split_rows):
        best = _search_node(level, index, node, memory)
    cuda.syncthreads()  # Every thread has read the node's column, and the last node's `taken`.
    if cuda.threadIdx.x == 0:
        partition.record(level, index, node, best)
        taken[0] = taken[1] = 0
    cuda.syncthreads()
    partition.move_rows(level, index, rows, best, taken)


@device_function
def _search_node(level: Level, index: Int, node: Node, memory: Array) -> Best:
    ranges = cuda.shared.array(RANGES_SIZE, int32)
    candidates = cuda.shared.array(CANDIDATES_SIZE, np.int64)
    occupancy = cuda.shared.array(OCCUPANCY_SIZE, int32)
    bin_at = cuda.shared.array(MAX_LENGTH, np.uint8)
    rows, n_classes = rows_of(level, index), int32(level.table.n_classes)
    class_ranks = memory[uint32(memory.shape[0] - n_classes) :]
    if n_classes > 2:
        n_classes = histogram.rank_classes(level, rows, class_ranks)
    histogram.store_moments(level, node, rows)
    limits = constraints_of(level, index, node, n_classes)

    best, floor, is_found = NO_BEST, np.float32(0), False
    progress = columns.NO_PROGRESS
    while progress.position < level.table.n_columns:
        if is_found and not columns.wants_more(level, progress):
            break
        count = columns.next_count(level, progress)
        columns.gather(level, index, rows, progress.position, count, ranges)
        n_wanted, n_listed = columns.list_candidates(
            level, index, progress, ranges, count, candidates
        )
        cuda.syncthreads()
        done = int32(0)
        while done < n_wanted or (done < n_listed and not is_found):
            candidate = columns.candidate_at(level, candidates, done)
            # Leaving out the empty bins pays where there are many of them.
            compress = candidate.n_bins > max(rows[1] - rows[0], WARP)
            numbering = Numbering(candidate, class_ranks, occupancy, bin_at, compress)
            built = _build(level, node, numbering, memory, limits.n_sums)
            best, floor = search(level, limits, numbering, built, (best, floor))
            is_found, done = cuda.syncthreads_or(int32(has_split(best))) != 0, int32(done + 1)
        progress = columns.advance(progress, count, n_wanted)
    return block_best(best)


@device_function
def _build(level: Level, node: Node, numbering: Numbering, words: Array, n_sums: Int) -> Histogram:
    """A candidate's histogram, as prefix sums."""
    rows, n_bins = (int32(node.start), int32(node.stop)), numbering.candidate.n_bins
    if numbering.is_compressed:
        n_bins = histogram.rank_bins(level, rows, numbering.candidate, numbering.occupancy)
    built = histogram.histogram_in(level, words, n_bins, n_sums)
    histogram.clear(words, built.n_channels * built.channel_words)
    cuda.syncthreads()
    histogram.add_rows(level, node, rows, numbering, built)
    cuda.syncthreads()
    histogram.accumulate(level, numbering, built)
    cuda.syncthreads()
    return built

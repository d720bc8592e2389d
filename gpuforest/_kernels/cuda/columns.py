"""Gathering a node's next columns with a whole block, and listing those that vary."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cuda import subwarp
from gpuforest._kernels.cuda.compiler import cuda, device_function
from gpuforest._kernels.cuda.intrinsics import Int, int32, strides, striped, uint32
from gpuforest._kernels.cuda.level import Level, Rows, code_at, column_at, order_start
from gpuforest._kernels.cuda.subwarp import WARP
from gpuforest._kernels.scalar import growing
from gpuforest._rules import binning, draws
from gpuforest._rules.primitives import element, unsigned

RANGE_WORDS = 3
"""`NO_CODE - low`, `high` and `has_missing`: each starts at zero and merges by maximum."""

CANDIDATE_WORDS = 8
"""The int64 fields of a `CandidateColumn`, as they lie in a list."""

RANGES_SIZE, CANDIDATES_SIZE = WARP * RANGE_WORDS, WARP * CANDIDATE_WORDS

_COLUMNS_PER_WARP = 8


class CandidateColumn(NamedTuple):
    """A column that varies in a node. From `low` on, the fields are those of `growing.Bins`."""

    position: Int
    column: Int
    has_missing: bool
    low: Int
    shift: Int
    n_bins: Int
    pattern: int
    by_mean: bool


class Progress(NamedTuple):
    """How far a node is in its order of the columns."""

    position: Int
    n_varying: Int


NO_PROGRESS = Progress(int32(0), int32(0))


@device_function
def candidate_at(level: Level, candidates: Array, index: Int) -> CandidateColumn:
    first, has_categories = index * CANDIDATE_WORDS, level.table.kinds.shape[0] > 0
    return CandidateColumn(
        int32(element(candidates, first)),
        int32(element(candidates, first + 1)),
        element(candidates, first + 2) != 0,
        int32(element(candidates, first + 3)),
        int32(element(candidates, first + 4) & 31),  # The mask shows the compiler its width.
        int32(element(candidates, first + 5)),
        element(candidates, first + 6) if has_categories else 0,
        has_categories and element(candidates, first + 7) != 0,
    )


@device_function
def buffer_of(level: Level, position: Int) -> Int:
    """Buffers are reused only by a node that has found no split in any of them."""
    n_buffers = uint32(level.gathered.codes.shape[0])
    return int32(position if position < n_buffers else uint32(position) % n_buffers)


@device_function
def gathered_code(level: Level, buffer: Int, sample: Int) -> Int:
    at = unsigned(buffer), unsigned(sample)
    if level.gathered.upper_halves.shape[0]:
        return int32(level.gathered.codes[at] | int32(level.gathered.upper_halves[at]) << 16)
    return int32(level.gathered.codes[at])


@device_function
def advance(progress: Progress, n_columns: Int, n_varying: Int) -> Progress:
    return Progress(int32(progress.position + n_columns), int32(progress.n_varying + n_varying))


@device_function
def wants_more(level: Level, progress: Progress) -> bool:
    wants = draws.wants_column(progress.position, progress.n_varying, level.search.max_features)
    return wants & (progress.position < level.table.n_columns)


@device_function
def next_count(level: Level, progress: Progress) -> Int:
    """How many columns to gather next: enough, if they vary as often as the earlier ones did."""
    position, n_varying = progress
    count = min(max(level.search.max_features - n_varying, 1), WARP)
    if position > n_varying:
        count = int32(uint32(count * min(position + 1, 1024)) // uint32(n_varying + 1))
    free_buffers = level.gathered.codes.shape[0] - buffer_of(level, position)
    return int32(max(min(count, WARP, free_buffers, level.table.n_columns - position), 1))


@device_function
def gather(level: Level, index: Int, rows: Rows, first: Int, count: Int, ranges: Array) -> None:
    """Copy the codes of `count` columns from position `first` on, and take their ranges.

    A warp takes a tile of a few rows by a few columns at a time. It then reads few rows of the
    table, and writes few runs of the gathered codes.
    """
    cuda.syncthreads()  # The last call's ranges may still be in use.
    for word in striped(0, count * RANGE_WORDS):
        ranges[unsigned(word)] = 0
    cuda.syncthreads()

    # The columns are divided into 1, 2 or 4 parts, and the warps take the parts in turn.
    log_parts = int32((count > _COLUMNS_PER_WARP) + (count > 2 * _COLUMNS_PER_WARP))
    width = uint32(((count - 1) >> log_parts) + 1)
    height, lane = int32(uint32(WARP) // width), uint32(cuda.threadIdx.x & (WARP - 1))
    row, warp, n_warps = int32(lane // width), cuda.threadIdx.x >> 5, cuda.blockDim.x >> 5
    start = int32(rows[0] + (warp >> log_parts) * height + row)
    stride = int32(max(n_warps >> log_parts, 1) * height)
    own_first = (warp & ((1 << log_parts) - 1)) * int32(width) + int32(lane % width)
    for own in strides(own_first, count if row < height else 0, n_warps * int32(width)):
        found = _gather_column(level, index, int32(first + own), (start, rows[1]), stride)
        word = uint32(own * RANGE_WORDS)
        cuda.atomic.max(ranges, word, found[0])
        cuda.atomic.max(ranges, word + uint32(1), found[1])
        cuda.atomic.max(ranges, word + uint32(2), found[2])
    cuda.syncthreads()


@device_function
def _gather_column(
    level: Level, index: Int, position: Int, rows: Rows, stride: Int
) -> tuple[Int, Int, Int]:
    """Copy every `stride`-th code, and return the words of their range."""
    column = column_at(level, element(level.frontier.key, index), position)
    gathered, buffer = level.gathered, buffer_of(level, position)
    start = order_start(level, index, column)
    least, high, below_low = int32(binning.NO_CODE), int32(0), uint32(binning.NO_CODE - 1)
    for sample in strides(rows[0], rows[1], stride):
        code = code_at(level, element(level.samples.entry, sample), column, start)
        gathered.codes[unsigned(buffer), unsigned(sample)] = np.uint16(code)
        if gathered.upper_halves.shape[0]:
            gathered.upper_halves[unsigned(buffer), unsigned(sample)] = np.uint16(code >> 16)
        least, high = min(least, code), max(high, code)
        below_low = min(below_low, uint32(code - 1))  # The code for missing wraps around.
    return int32(binning.NO_CODE - 1 - int32(below_low)), high, int32(least == binning.MISSING)


@device_function
def _own_range(ranges: Array, count: Int) -> tuple[Int, Int, bool]:
    """Each lane of a warp reads the range of one of `count` columns."""
    lane = cuda.threadIdx.x & (WARP - 1)
    if lane >= count:
        return int32(binning.NO_CODE), int32(binning.MISSING), False
    first = lane * RANGE_WORDS
    low, high = int32(binning.NO_CODE - element(ranges, first)), element(ranges, first + 1)
    return low, high, element(ranges, first + 2) != 0


@device_function
def count_varying(ranges: Array, count: Int) -> Int:
    low, high, has_missing = _own_range(ranges, count)
    varying = subwarp.ballot(subwarp.own_subwarp(WARP), binning.varies(low, high, has_missing))
    return subwarp.count_lanes(varying)


@device_function
def list_candidates(
    level: Level, index: Int, progress: Progress, ranges: Array, count: Int, out: Array
) -> tuple[Int, Int]:
    """List the gathered columns that vary. Return how many are wanted, and how many there are.

    Every warp gets the same result, and the first one writes the list.
    """
    warp = subwarp.own_subwarp(WARP)
    low, high, has_missing = _own_range(ranges, count)
    varies = binning.varies(low, high, has_missing)
    varying = subwarp.ballot(warp, varies)
    rank = subwarp.count_lanes(varying & subwarp.lanes_before())
    position = int32(progress.position + warp.lane)
    wanted = draws.wants_column(position, progress.n_varying + rank, level.search.max_features)
    if varies and cuda.threadIdx.x < WARP:
        key, size = element(level.frontier.key, index), element(level.frontier.size, index)
        column = column_at(level, key, position)
        node = key, size, element(level.frontier.tree, index)
        bins = growing.bins_for(level.table, level.search, node, column, low, high)
        own = out[unsigned(rank * CANDIDATE_WORDS) :]
        own[0], own[1], own[2] = position, column, has_missing
        own[3], own[4], own[5], own[6], own[7] = bins
    return subwarp.count_lanes(subwarp.ballot(warp, varies & wanted)), subwarp.count_lanes(varying)

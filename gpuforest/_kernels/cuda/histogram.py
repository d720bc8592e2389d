"""Building one candidate column's histogram with a whole block, and turning it into prefix sums.

A histogram has a *channel* for the weight, one for each moment or for each class but the last, and
one for row counts under `min_samples_leaf`. Index 0 of a channel is for missing values; the bins
follow in order. Sums of 64 bits are kept as two *planes* of 32-bit words, because a 32-bit atomic
add in shared memory is one instruction, and a 64-bit one is a loop.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable, SplitParameters
from gpuforest._kernels.cuda import subwarp
from gpuforest._kernels.cuda.columns import CandidateColumn, buffer_of, gathered_code
from gpuforest._kernels.cuda.compiler import cuda, device_function
from gpuforest._kernels.cuda.intrinsics import (
    Int,
    cast_like,
    int32,
    steps,
    strides,
    striped,
    uint32,
)
from gpuforest._kernels.cuda.level import (
    Level,
    Rows,
    has_classes,
    has_one_target,
    has_only_counts,
    is_weighted,
    weight_at,
)
from gpuforest._kernels.cuda.subwarp import WARP
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules.binning import MISSING, N_BINS, bin_of
from gpuforest._rules.categories import comes_before, ordering_key
from gpuforest._rules.packing import label_of
from gpuforest._rules.primitives import element, to_int, unsigned

MAX_LENGTH = N_BINS + 1
_MASK_WORDS = N_BINS // 32
OCCUPANCY_SIZE = 2 * _MASK_WORDS


class Histogram(NamedTuple):
    words: Array
    """uint32, in shared or in global memory."""
    length: Int
    n_sums: Int
    """How many channels follow the weight's with a class or a moment."""
    n_channels: Int
    channel_words: Int


class Numbering(NamedTuple):
    """A column's bins, and how its histogram leaves out the classes and bins that are empty."""

    candidate: CandidateColumn
    class_ranks: Array
    """uint32: each class's rank among those that the node holds. Unused where it holds all."""
    occupancy: Array
    """int32: a bit for each occupied bin, then each word's first histogram index."""
    bin_at: Array
    """uint8: the bin at each histogram index, where bins are compressed or ordered by mean."""
    is_compressed: bool


def histogram_words(table: EncodedTable, search: SplitParameters, weighted: bool) -> int:
    """The most words that a histogram takes."""
    n_channels = (table.n_classes or 1 + table.responses.shape[1]) + (search.min_leaf_rows > 1)
    return n_channels * (1 if table.n_classes and not weighted else 2) * MAX_LENGTH


@device_function
def histogram_in(level: Level, words: Array, n_bins: Int, n_sums: Int) -> Histogram:
    length, n_channels = int32(n_bins + 1), int32(1 + n_sums + (level.search.min_leaf_rows > 1))
    channel_words = length if has_only_counts(level) else int32(2 * length)
    return Histogram(words, length, n_sums, n_channels, channel_words)


@device_function
def read(histogram: Histogram, channel: Int, index: Int, is_wide: bool) -> Int:
    word = channel * histogram.channel_words + index
    if not is_wide:
        return to_int(int32(element(histogram.words, word)))
    upper = element(histogram.words, word + histogram.length)
    return to_int(element(histogram.words, word)) | to_int(upper) << 32


@device_function
def _write(histogram: Histogram, channel: Any, index: Any, is_wide: bool, value: Any) -> None:
    word = channel * histogram.channel_words + index
    histogram.words[unsigned(word)] = uint32(value)
    if is_wide:
        histogram.words[unsigned(word + histogram.length)] = uint32(value >> 32)


@device_function
def _add(histogram: Histogram, channel: Any, index: Any, is_wide: bool, value: Any) -> None:
    """Add atomically. The thread whose add wraps the lower word carries into the upper one."""
    word = uint32(channel * histogram.channel_words + index)
    before = cuda.atomic.add(histogram.words, word, uint32(value))
    if is_wide:
        upper = uint32((to_int(before) + value) >> 32)
        cuda.atomic.add(histogram.words, uint32(int32(word) + histogram.length), upper)


@device_function
def clear(words: Array, count: Int) -> None:
    for word in striped(0, count):
        words[unsigned(word)] = 0


@device_function
def rank_classes(level: Level, rows: Rows, class_ranks: Array) -> Int:
    """Number the classes that the rows hold, in order. Return how many there are."""
    n_classes, warp, n_present = int32(level.table.n_classes), subwarp.own_subwarp(WARP), int32(0)
    clear(class_ranks, n_classes)
    cuda.syncthreads()
    for sample in striped(rows[0], rows[1]):
        class_ranks[unsigned(label_of(element(level.samples.entry, sample)))] = 1
    cuda.syncthreads()
    for first in strides(0, n_classes, WARP):
        label = int32(first + warp.lane)
        present = subwarp.ballot(warp, label < n_classes and element(class_ranks, label) != 0)
        cuda.syncthreads()
        if label < n_classes and cuda.threadIdx.x < WARP:
            rank = subwarp.count_lanes(present & subwarp.lanes_before())
            class_ranks[unsigned(label)] = n_present + rank
        n_present = int32(n_present + subwarp.count_lanes(present))
    return n_present


@device_function
def _bin_of(level: Level, candidate: CandidateColumn, buffer: Int, sample: Int) -> Int:
    """A sample's bin, or -1 if its value is missing."""
    code = int32(growing.code_for(candidate.pattern, gathered_code(level, buffer, sample)))
    return int32(-1) if code == MISSING else int32(bin_of(code, candidate.low, candidate.shift))


@device_function
def rank_bins(level: Level, rows: Rows, candidate: CandidateColumn, occupancy: Array) -> Int:
    """Give a histogram index to each bin that the rows occupy, in order. Return the count."""
    if cuda.threadIdx.x < _MASK_WORDS:
        occupancy[unsigned(cuda.threadIdx.x)] = 0
    cuda.syncthreads()
    buffer = buffer_of(level, candidate.position)
    for sample in striped(rows[0], rows[1]):
        bin_index = _bin_of(level, candidate, buffer, sample)
        if bin_index >= 0:
            cuda.atomic.or_(occupancy, uint32(bin_index >> 5), int32(1 << (bin_index & 31)))
    cuda.syncthreads()
    warp = subwarp.own_subwarp(WARP)
    count = subwarp.count_lanes(element(occupancy, warp.lane & (_MASK_WORDS - 1)))
    before = subwarp.exclusive_sum(count)
    if cuda.threadIdx.x < _MASK_WORDS:
        occupancy[unsigned(_MASK_WORDS + warp.lane)] = before + 1
    return subwarp.from_lane(warp, before, _MASK_WORDS)


@device_function
def add_rows(level: Level, node: Node, rows: Rows, numbering: Numbering, out: Histogram) -> None:
    """Add some rows of a node, one thread to a row."""
    table, candidate, occupancy = level.table, numbering.candidate, numbering.occupancy
    buffer = buffer_of(level, candidate.position)
    for sample in striped(rows[0], rows[1]):
        bin_index = _bin_of(level, candidate, buffer, sample)
        index = int32(bin_index + 1)
        if numbering.is_compressed and bin_index >= 0:
            earlier = element(occupancy, bin_index >> 5) & ((1 << (bin_index & 31)) - 1)
            first = element(occupancy, _MASK_WORDS + (bin_index >> 5))
            index = int32(first + subwarp.count_lanes(earlier))
            numbering.bin_at[unsigned(index)] = bin_index
        entry = element(level.samples.entry, sample)
        weight = weight_at(level, node, sample, entry)
        _add(out, 0, index, is_weighted(level), weight)
        if has_classes(level):
            rank = int32(label_of(entry))
            if out.n_sums + 1 < table.n_classes:
                rank = int32(element(numbering.class_ranks, rank))
            if rank < out.n_sums:
                _add(out, rank + 1, index, is_weighted(level), weight)
        elif has_one_target(level):
            _add(out, 1, index, True, element(level.gathered.moments, sample))
        else:
            target = element(level.samples.target, sample)
            for response in steps(0, out.n_sums):
                moment = growing.response_of(table, node, target, response, weight)
                if moment != 0:
                    _add(out, response + 1, index, True, moment)
        if level.search.min_leaf_rows > 1:
            _add(out, out.n_sums + 1, index, False, 1)


@device_function
def store_moments(level: Level, node: Node, rows: Rows) -> None:
    """Put a single target into fixed point, once for all the candidates."""
    if has_one_target(level):
        for sample in striped(rows[0], rows[1]):
            weight = weight_at(level, node, sample, element(level.samples.entry, sample))
            moment = growing.moment_of(level.samples, node, sample, weight)
            level.gathered.moments[unsigned(sample)] = moment


@device_function
def merge(level: Level, source: Histogram, target: Histogram) -> None:
    """Add one block's histogram to that of the whole node."""
    is_wide = not has_only_counts(level)
    for channel in steps(0, source.n_channels):
        for index in striped(0, source.length):
            value = read(source, channel, index, is_wide)
            if value != 0:
                _add(target, channel, index, is_wide, value)


@device_function
def accumulate(level: Level, numbering: Numbering, histogram: Histogram) -> None:
    """Turn each channel into prefix sums, a warp to a channel, once its bins are in order."""
    if numbering.candidate.by_mean:
        if cuda.threadIdx.x < WARP:
            _order_by_mean(level, numbering.bin_at, histogram)
        cuda.syncthreads()
    # Each lane takes a run of bins. An odd length avoids bank conflicts.
    run = ((histogram.length + WARP - 1) >> 5) | 1
    first = int32((cuda.threadIdx.x & (WARP - 1)) * run)
    bins = first, min(int32(first + run), histogram.length)
    for channel in strides(cuda.threadIdx.x >> 5, histogram.n_channels, cuda.blockDim.x >> 5):
        if (has_one_target(level) and channel == 1) or level.table.responses.shape[0]:
            _accumulate_channel(histogram, channel, bins, True, np.int64(0))
        else:
            zero = level.variant.zero_weight
            _accumulate_channel(histogram, channel, bins, is_weighted(level), zero)


@device_function
def _accumulate_channel(
    histogram: Histogram, channel: Int, bins: tuple[Int, Int], is_wide: bool, zero: Int
) -> None:
    total = zero
    for index in steps(bins[0], bins[1]):
        total = cast_like(zero, total + read(histogram, channel, index, is_wide))
    total = subwarp.exclusive_sum(total)
    for index in steps(bins[0], bins[1]):
        total = cast_like(zero, total + read(histogram, channel, index, is_wide))
        _write(histogram, channel, index, is_wide, total)


@device_function
def _order_by_mean(level: Level, bin_at: Array, histogram: Histogram) -> None:
    """Sort the bins of a categorical column, with a lane to each."""
    warp, is_wide = subwarp.own_subwarp(WARP), not has_only_counts(level)
    has_bin = warp.lane + 1 < histogram.length
    own = int32(warp.lane + 1 if has_bin else 0)
    weight = read(histogram, 0, own, is_wide) if has_bin else 0
    response = read(histogram, 1, own, is_wide)
    if has_classes(level):  # The response is the weight of the node's heaviest class.
        rest, rest_missing, most = weight, read(histogram, 0, 0, is_wide), 0
        for channel in steps(1, histogram.n_sums + 2):
            units, missing = rest, rest_missing
            if channel <= histogram.n_sums:
                units = read(histogram, channel, own, is_wide) if has_bin else 0
                missing = read(histogram, channel, 0, is_wide)
            whole = subwarp.group_sum(warp, units) + missing
            rest, rest_missing = rest - units, rest_missing - missing
            if whole > most:
                response, most = units, whole
    key, rank = ordering_key(response, weight), 1
    for lane in steps(0, histogram.length - 1):
        rank += comes_before(subwarp.from_lane(warp, key, lane), lane, key, warp.lane)
    for channel in steps(0, histogram.n_channels):
        value = read(histogram, channel, own, is_wide)
        cuda.syncwarp(warp.mask)
        if has_bin:
            _write(histogram, channel, rank, is_wide, value)
    if has_bin:
        bin_at[unsigned(rank)] = warp.lane

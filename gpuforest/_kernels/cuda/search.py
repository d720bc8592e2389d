"""Finding the best split in histograms of prefix sums with a whole block, one thread to a bin."""

from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cuda import subwarp
from gpuforest._kernels.cuda.columns import CandidateColumn
from gpuforest._kernels.cuda.compiler import cuda, device_function
from gpuforest._kernels.cuda.histogram import MAX_LENGTH, Histogram, Numbering, read
from gpuforest._kernels.cuda.intrinsics import Int, cast_like, int32, steps, strides
from gpuforest._kernels.cuda.level import Level, has_only_counts, is_weighted
from gpuforest._kernels.cuda.scoring import Constraints, Sums, as_ordered, make_scorer
from gpuforest._kernels.cuda.subwarp import WARP
from gpuforest._rules import binning, categories, gains
from gpuforest._rules.primitives import element, to_int

_block_max = subwarp.over_block(subwarp.group_max, np.int64)


class BinSplit(NamedTuple):
    histogram: Histogram
    last_index: Int
    """The last histogram index that goes left."""
    missing_right: bool


class Best(NamedTuple):
    """The best split that a thread has scored, or that a block has."""

    gain: float
    position: Int
    """Its column's position in the node's order."""
    split: Int
    """Twice its last index, plus its side for missing values. This breaks ties in a column."""
    pattern: int
    last_left: Int
    missing_left: bool


NO_BEST = Best(gains.NO_GAIN, int32(0), int32(0), 0, int32(0), True)


@device_function
def has_split(best: Best) -> bool:
    return as_ordered(best.gain) >= 0


@device_function
def _channel_sums(split: BinSplit, channel: Int, is_wide: bool) -> Sums:
    histogram = split.histogram
    left = read(histogram, channel, split.last_index, is_wide)
    if split.missing_right:
        left -= read(histogram, channel, 0, is_wide)
    return left, read(histogram, channel, histogram.length - 1, is_wide)


@device_function
def _weights(level: Level, split: BinSplit) -> Sums:
    (left, whole), zero = _channel_sums(split, 0, is_weighted(level)), level.variant.zero_weight
    return cast_like(zero, left), cast_like(zero, whole)


@device_function
def _rows(level: Level, split: BinSplit) -> Sums:
    return _channel_sums(split, split.histogram.n_sums + 1, False)


@device_function
def _sums(level: Level, split: BinSplit, index: Int) -> Sums:
    return _channel_sums(split, index + 1, not has_only_counts(level))


_State = tuple[Best, Any]
_score = make_scorer(_weights, _rows, _sums)


@device_function
def search(
    level: Level, limits: Constraints, bins: Numbering, histogram: Histogram, state: _State
) -> _State:
    """Score this thread's splits of a column. `state` is its best split so far, and its floor."""
    candidate, (best, floor) = bins.candidate, state
    warp, stop = subwarp.own_subwarp(WARP), int32(histogram.length - 1 + candidate.has_missing)
    for first in strides(1 + cuda.threadIdx.x - warp.lane, stop, cuda.blockDim.x):
        last_index = min(int32(first + warp.lane), int32(stop - 1))
        has_candidate = first + warp.lane < stop
        for side in steps(0, 1 + candidate.has_missing):
            offer = has_candidate, candidate.column, BinSplit(histogram, last_index, side == 1)
            gain, sides, floor = _score(level, warp, limits, offer, floor)
            if as_ordered(gain) > as_ordered(best.gain):  # A thread meets its splits in order.
                best = _describe(bins, last_index, side, gain, sides)
    return best, floor


@device_function
def _describe(bins: Numbering, last_index: Int, side: Int, gain: float, sides: Any) -> Best:
    """A split in terms of codes. `sides` is the weights of its two sides."""
    bin_index = element(bins.bin_at, last_index) if bins.is_compressed else last_index - 1
    candidate, split, pattern = bins.candidate, 2 * to_int(bin_index) + side, bins.candidate.pattern
    last_left = int32(binning.last_left_code(split, candidate.low, candidate.shift))
    missing_left = binning.sends_missing_left(split, candidate.has_missing, sides, pattern)
    if candidate.by_mean:
        pattern = _subset_pattern(candidate, bins.bin_at, last_index)
        last_left = int32(categories.SUBSET_CODE)
    order = int32(2 * last_index + side)
    return Best(gain, candidate.position, order, pattern, last_left, missing_left)


@device_function
def _subset_pattern(candidate: CandidateColumn, bin_at: Array, last_index: Int) -> int:
    left_bins = 0
    for index in steps(1, last_index + 1):
        left_bins |= 1 << to_int(element(bin_at, index))
    return categories.subset_pattern(candidate.pattern, to_int(candidate.low), left_bins)


@device_function
def block_best(best: Best) -> Best:
    """The best split of any thread, for all of them."""
    winner = cuda.shared.array(4, np.int64)
    top = _block_max(as_ordered(best.gain))
    if top < 0:
        return NO_BEST
    rank = best.position * 2 * MAX_LENGTH + best.split if as_ordered(best.gain) == top else 2**62
    if -rank == _block_max(-rank):
        winner[0], winner[1] = best.position, best.pattern
        winner[2], winner[3] = best.last_left, best.missing_left
    cuda.syncthreads()
    gain = np.int64(top).view(np.float64)
    return Best(gain, int32(winner[0]), int32(0), winner[1], int32(winner[2]), winner[3] != 0)

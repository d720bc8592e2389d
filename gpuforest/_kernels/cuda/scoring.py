"""Scoring the cuts of accumulated histograms with a whole block, one thread to a cut."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF
from gpuforest._kernels.cuda import cells as words
from gpuforest._kernels.cuda import teams
from gpuforest._kernels.cuda.cells import MISSING_BUCKET, Layout, cell_at
from gpuforest._kernels.cuda.columns import Candidate, candidate_at
from gpuforest._kernels.cuda.compiler import cuda, device_function
from gpuforest._kernels.cuda.histogram import Group, rank_cell
from gpuforest._kernels.cuda.level import (
    Best,
    Demands,
    Level,
    direction_of,
    keeps_direction,
    no_best,
    rank_of,
)
from gpuforest._kernels.scalar import Choice
from gpuforest._rules import buckets, categories, gains
from gpuforest._rules.primitives import larger, smaller, to_float

_, _block_least = teams.reductions(smaller, np.float64)
_, _block_greatest = teams.reductions(larger, np.float64)


@device_function
def score(
    level: Level, demands: Demands, group: Group, cells: Array, layout: Layout, best: Best
) -> Best:
    """The better of `best` and this thread's share of the group's cuts."""
    candidates, first, count = group
    for index in range(count):
        candidate = candidate_at(candidates, first + index)
        spacing = 1 if candidate.has_missing else 2  # With none missing, the sides are alike.
        cut = cuda.threadIdx.x * spacing
        while cut < 2 * candidate.n_buckets:
            at = index * layout.n_channels, cut
            gain, weights = _gain(level, demands, candidate, at, cells, layout)
            if gain > best.choice.gain:  # A thread meets its cuts in order of rank.
                last_left = buckets.last_left_code(cut, candidate.low, candidate.shift)
                left = buckets.sends_missing_left(
                    cut, candidate.has_missing, weights, candidate.pattern
                )
                pattern = candidate.pattern
                if candidate.by_mean:
                    pattern, last_left = _subset_pattern(candidate, at, cells, layout), 1
                choice = Choice(gain, candidate.column, pattern, last_left, left)
                best = Best(choice, rank_of(candidate.position, cut))
            cut += cuda.blockDim.x * spacing
    return best


@device_function
def _subset_pattern(candidate: Candidate, at: tuple[int, int], cells: Array, layout: Layout) -> int:
    (channel, cut), left_codes = at, 0
    for level in range(candidate.n_buckets):
        rank = words.read(cells, layout, rank_cell(layout, channel, level))
        left_codes |= (rank <= cut >> 1) << (candidate.low + level)
    return categories.subset_pattern(left_codes)


@device_function
def _sums(
    candidate: Candidate, channel: int, cut: int, cells: Array, layout: Layout
) -> tuple[int, int]:
    """A channel's sum to the left of a cut, and over the whole node."""
    left = words.read(cells, layout, cell_at(layout, channel, cut >> 1))
    whole = words.read(cells, layout, cell_at(layout, channel, candidate.n_buckets - 1))
    if candidate.has_missing:
        missing = words.read(cells, layout, cell_at(layout, channel, MISSING_BUCKET))
        return (left if cut & 1 else left + missing), whole + missing
    return left, whole


@device_function
def _gain(
    level: Level,
    demands: Demands,
    candidate: Candidate,
    at: tuple[int, int],
    cells: Array,
    layout: Layout,
) -> tuple[float, tuple[float, float]]:
    (first, cut), search, n_classes = at, level.search, level.table.n_classes
    left_units, units = 0, 0
    for channel in range(first, first + max(n_classes, 1)):
        left, whole = _sums(candidate, channel, cut, cells, layout)
        left_units, units = left_units + left, units + whole
    weights = to_float(left_units), to_float(units - left_units)
    valid = gains.both_reach(weights[0], weights[1], demands.least_weight)
    if search.min_leaf_rows > 1:
        left, whole = _sums(candidate, first + layout.n_channels - 1, cut, cells, layout)
        valid &= gains.both_reach(left, whole - left, search.min_leaf_rows)
    direction = direction_of(level, candidate.column)
    if valid and direction:
        moments = _sums(candidate, first + 1, cut, cells, layout)
        valid = keeps_direction(level, demands, direction, moments, weights)
    if not valid:
        return gains.NO_GAIN, weights
    tally, stop = gains.NO_CLASSES, first + (n_classes or 1 + level.table.responses.shape[1])
    for channel in range(first if n_classes else first + 1, stop):
        left, whole = _sums(candidate, channel, cut, cells, layout)
        if whole:
            tally = scalar.add_class(search.criterion, tally, left, whole, weights)
    return gains.class_gain(search.criterion, tally, weights[0], weights[1]), weights


@device_function
def block_choice(best: Best) -> Choice:
    """The best choice of any thread, for all of them."""
    winner = cuda.shared.array(4, np.int64)
    top = _block_greatest(best.choice.gain)
    if top == gains.NO_GAIN:
        return no_best().choice
    first = _block_least(to_float(best.rank) if best.choice.gain == top else np.inf)
    if best.choice.column != LEAF and to_float(best.rank) == first:
        _, winner[0], winner[1], winner[2], winner[3] = best.choice
    cuda.syncthreads()
    return Choice(top, winner[0], winner[1], winner[2], winner[3] != 0)

"""Nodes of up to 32 rows: a group of lanes each, one row to a lane, and no histogram.

Each lane scores the cut that falls just after its own row's bucket. Ballots give it the mask of the
lanes that go left.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF
from gpuforest._kernels.cuda import groups, masks
from gpuforest._kernels.cuda.compiler import cuda, device_function, kernel
from gpuforest._kernels.cuda.groups import Group, ballot, count_lanes, from_lane
from gpuforest._kernels.cuda.intrinsics import Int, by_reference, int32, steps
from gpuforest._kernels.cuda.level import (
    Level,
    code_at,
    column_at,
    rows_of,
    specialise,
)
from gpuforest._kernels.cuda.masks import MaskCut, SmallNode
from gpuforest._kernels.cuda.scoring import (
    Constraints,
    as_ordered,
    constraints_of,
    make_scorer,
)
from gpuforest._kernels.scalar import Bins, Choice
from gpuforest._rules import binning, categories, draws, gains
from gpuforest._rules.primitives import bit_length, element, unsigned

_score = make_scorer(masks.weights_of, masks.row_counts_of, masks.sums_of)


class MaskBest(NamedTuple):
    """The best cut that a lane has scored, or that its group has."""

    gain: float
    rank: int
    column: Int
    lefts: Int
    missing_left: bool


@kernel
def split_small(given: Level, members: Array, log_width: int) -> None:
    """Every member may split: `sort_by_size` has finished the small leaves."""
    level, group = by_reference(specialise(given)), groups.own_group(1 << log_width)
    member, last = cuda.grid(1) >> log_width, members.shape[0] - 1
    if not groups.any_in_warp(member <= last):
        return
    index = element(members, min(member, last))  # Spare groups keep in step, and write nothing.
    start, stop = rows_of(level, index)
    # Spare lanes repeat the last row, so that minima and maxima need no mask.
    sample = min(int32(start + group.lane), int32(stop - 1))
    small = by_reference(masks.open_small(level, group, (start, stop), sample))
    best = _search(level, small, index, sample)
    _partition(level, small, index, sample, best, member <= last)


@device_function
def _search(level: Level, small: SmallNode, index: Int, sample: Int) -> MaskBest:
    group, entry = small.group, element(level.samples.entry, sample)
    key = element(level.frontier.key, index)
    asked = constraints_of(level, index, small.node, small.classes.number)
    max_features = int32(scalar.columns_needed(level.search, count_lanes(small.lanes)))
    best, floor = MaskBest(gains.NO_GAIN, 0, int32(LEAF), int32(0), True), np.float32(0)
    n_varying, columns = int32(0), int32(0)
    for position in steps(0, level.table.n_columns):
        searches = draws.wants_column(position, n_varying, max_features)
        if groups.any_in_warp(not searches):
            searches |= ballot(group, best.column != LEAF) == 0
            if not groups.any_in_warp(searches):
                break
        lane = position & (group.width - 1)
        if lane == 0:  # Each lane looks up one of the next columns.
            columns = column_at(level, key, min(position + group.lane, level.table.n_columns - 1))
        column = from_lane(group, columns, lane)
        code = code_at(level, entry, column)
        varies = searches & (ballot(group, code != from_lane(group, code, 0)) != 0)
        if groups.any_in_warp(varies):
            n_varying, own = int32(n_varying + varies), (varies, position, column, code)
            best, floor = _try_column(level, small, asked, own, (best, floor))
    return _group_best(group, best)


@device_function
def _group_best(group: Group, best: MaskBest) -> MaskBest:
    top = groups.group_max(group, as_ordered(best.gain))
    tied = as_ordered(best.gain) == top
    first = groups.group_min(group, best.rank if tied else 2**62)
    lane = groups.lowest_lane(group, ballot(group, tied & (best.rank == first)))
    return MaskBest(
        np.int64(top).view(np.float64),
        first,
        from_lane(group, best.column, lane),
        from_lane(group, best.lefts, lane),
        from_lane(group, int32(best.missing_left), lane) != 0,
    )


@device_function
def _try_column(
    level: Level,
    small: SmallNode,
    asked: Constraints,
    own: tuple[bool, Int, Int, Int],
    state: tuple[MaskBest, Any],
) -> tuple[MaskBest, Any]:
    """`own` says whether this group wants the column, then its position, number and code."""
    (is_wanted, position, column, code), (best, floor), group = own, state, small.group
    is_missing = code == binning.MISSING
    missing = int32(ballot(group, is_missing) & small.lanes)
    low = groups.group_min(group, int32(binning.NO_CODE if is_missing else code))
    high = groups.group_max(group, code)
    node = element(level.frontier.key, asked.member), count_lanes(small.lanes)
    bins = Bins(0, 0, 0, 0, False)
    if is_wanted:
        bins = scalar.bins_for(level.table, level.search, node, column, low, high)
    code = int32(scalar.code_for(bins.pattern, code))
    bucket = int32(binning.bin_of(code, int32(bins.low), bins.shift & 31))
    if level.table.kinds.shape[0] and groups.any_in_warp(bins.by_mean):
        backend = _place_by_mean(level, small, code)
        bucket = backend if bins.by_mean else bucket
    present_lefts = groups.lanes_up_to(group, bucket, 8) & small.lanes & ~missing

    for side in steps(0, 1 + groups.any_in_warp(is_missing)):
        lefts = int32(present_lefts if side else present_lefts | missing)
        has_cut = is_wanted and not is_missing and (side == 0 or missing != 0)
        offer = has_cut, column, MaskCut(small, lefts)
        gain, sides, floor = _score(level, group, asked, offer, floor)
        if as_ordered(gain) > as_ordered(best.gain):  # A lane meets its cuts in order.
            cut = 2 * bucket + side
            missing_left = binning.sends_missing_left(cut, missing != 0, sides, bins.pattern)
            rank = position * 2 * binning.N_BINS + cut
            best = MaskBest(gain, rank, column, lefts, missing_left)
    return best, floor


@device_function
def _place_by_mean(level: Level, small: SmallNode, code: Int) -> Int:
    """The number of rows whose category comes before this lane's."""
    group, first = small.group, cuda.threadIdx.x - small.group.lane
    same = masks.lanes_equal(group, code, int32(bit_length(categories.MAX_ORDERED_CATEGORIES)))[0]
    own, weights = MaskCut(small, int32(same & small.lanes)), small.classes.weights
    heaviest = int32(0)
    for index in steps(0, small.classes.number):
        if element(weights, first + index) > element(weights, first + heaviest):
            heaviest = index
    response, _ = masks.sums_of(level, own, heaviest)
    key = categories.ordering_key(response, masks.weights_of(level, own)[0])
    backend = int32(0)
    for lane in steps(0, group.width):
        other_key, other = from_lane(group, key, lane), from_lane(group, code, lane)
        is_earlier = categories.comes_before(other_key, other, key, code)
        backend = int32(backend + (is_earlier and lane < count_lanes(small.lanes)))
    return backend


@device_function
def _partition(
    level: Level, small: SmallNode, index: Int, sample: Int, best: MaskBest, writes: bool
) -> None:
    """Move the rows and write the decision. With no split, no lane goes left and none moves."""
    group, out, at = small.group, level.out, unsigned(index)
    before, n_left = groups.lanes_before(), count_lanes(best.lefts)
    left, lefts_before = best.lefts & (before + 1) != 0, count_lanes(best.lefts & before)
    has_row = small.lanes & (before + 1) != 0
    if writes and has_row:
        offset = lefts_before if left else n_left + group.lane - lefts_before
        scalar.move_sample(level.samples, sample, level.moved, int32(small.node.start + offset))
    code = code_at(level, element(level.samples.entry, sample), max(best.column, int32(0)))
    is_right = has_row and not left and code != binning.MISSING
    left_code = groups.group_max(group, int32(code if left else binning.MISSING))
    right_code = groups.group_min(group, int32(code if is_right else binning.NO_CODE))
    if writes and group.lane == 0:
        choice = Choice(best.gain, best.column, 0, 0, best.missing_left)
        scalar.write_choice(level.search.criterion, small.node, choice, out, at)
        out.left_size[at], out.left_code[at], out.right_code[at] = n_left, left_code, right_code

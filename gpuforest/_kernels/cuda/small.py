"""Nodes of up to 32 rows: a sub-warp group each, one row to a lane, and no histogram.

Each lane scores the split that falls just after its own row's bin. Ballots give it the mask of the
lanes that go left.

Sums over a mask are found by counting bits where weights are small. For larger numbers, each four
lanes have a table in shared memory with the sum of each subset of them.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import LEAF
from gpuforest._kernels.cuda import subwarp
from gpuforest._kernels.cuda.compiler import cuda, device_function, kernel
from gpuforest._kernels.cuda.intrinsics import Int, by_reference, cast_like, int32, steps, uint32
from gpuforest._kernels.cuda.level import (
    Level,
    code_at,
    column_at,
    has_classes,
    has_one_target,
    has_only_counts,
    open_node,
    order_start,
    rows_of,
    specialise,
    weight_at,
)
from gpuforest._kernels.cuda.scoring import (
    Constraints,
    Sums,
    as_ordered,
    constraints_of,
    make_scorer,
)
from gpuforest._kernels.cuda.subwarp import Subwarp, ballot, count_lanes, from_lane
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Bins, Choice, Node
from gpuforest._rules import binning, categories, draws, gains
from gpuforest._rules.packing import label_of
from gpuforest._rules.primitives import bit_length, element, to_int, unsigned

BLOCK_THREADS = 128
LEAST_WIDTH = 4
_TABLE_SIZE = BLOCK_THREADS // LEAST_WIDTH * 2**LEAST_WIDTH


class Classes(NamedTuple):
    """The classes that a node holds, in order, from the index of its group's first thread on."""

    number: Int
    lanes: Array
    weights: Array


class Weights(NamedTuple):
    """The weights of a group's lanes: as a mask for each of three bits, or else in a table."""

    are_small: bool
    bit_lanes: tuple[Int, Int, Int]
    table: Array


class SmallNode(NamedTuple):
    node: Node
    group: Subwarp
    lanes: Int
    """The mask of the lanes that have a row."""
    weights: Weights
    classes: Classes
    moments: Array
    """The table for a single numeric target."""
    total_weight: Int
    total_moment: Int


class MaskSplit(NamedTuple):
    small: SmallNode
    lefts: Int


@device_function
def _open_small(level: Level, group: Subwarp, rows: tuple[Int, Int], sample: Int) -> SmallNode:
    found = 0.0, 1.0, 1.0  # With counts, only a monotonic constraint reads these, on two classes.
    if not has_only_counts(level):
        own = growing.extremes(level.samples, sample, sample + 1, 1)
        found = (
            subwarp.group_min(group, own[0]),
            subwarp.group_max(group, own[1]),
            subwarp.group_max(group, own[2]),
        )
    node, entry = open_node(level, rows, found), element(level.samples.entry, sample)
    lanes = ballot(group, group.lane < rows[1] - rows[0])
    weight = weight_at(level, node, sample, entry)
    weights = _pack_weights(group, weight)
    moments, total_moment = cuda.shared.array(_TABLE_SIZE, np.int64), 0
    if has_one_target(level):
        _fill_table(group, growing.moment_of(level.samples, node, sample, weight), moments)
        total_moment = _look_up(group, moments, lanes)
    classes = _list_classes(level, group, lanes, int32(label_of(entry)), weights)
    total_weight = _weight_of(level, group, weights, lanes)
    return SmallNode(node, group, lanes, weights, classes, moments, total_weight, total_moment)


@device_function
def _pack_weights(group: Subwarp, weight: Int) -> Weights:
    table, are_small = cuda.shared.array(_TABLE_SIZE, np.int64), not subwarp.any_in_warp(weight > 7)
    if not are_small:
        _fill_table(group, np.int64(weight), table)
    ones, twos = ballot(group, weight & 1 != 0), ballot(group, weight & 2 != 0)
    return Weights(are_small, (ones, twos, ballot(group, weight & 4 != 0)), table)


@device_function
def _weight_of(level: Level, group: Subwarp, weights: Weights, lanes: Int) -> Int:
    zero, (ones, twos, fours) = level.variant.zero_weight, weights.bit_lanes
    if not weights.are_small:
        return cast_like(zero, _look_up(group, weights.table, lanes))
    upper = 2 * count_lanes(lanes & twos) + 4 * count_lanes(lanes & fours)
    return cast_like(zero, count_lanes(lanes & ones) + upper)


@device_function
def _fill_table(group: Subwarp, value: Any, table: Array) -> None:
    """Each lane writes four of the sixteen sums: those that share one choice of the last two."""
    first = group.lane & -LEAST_WIDTH
    one, two = from_lane(group, value, first), from_lane(group, value, first + 1)
    three, four = from_lane(group, value, first + 2), from_lane(group, value, first + 3)
    rest = (three if group.lane & 1 else 0) + (four if group.lane & 2 else 0)
    own = uint32(4 * cuda.threadIdx.x)
    table[own], table[own + uint32(1)] = rest, rest + one
    table[own + uint32(2)], table[own + uint32(3)] = rest + two, rest + one + two
    cuda.syncwarp(subwarp.ALL_LANES)


@device_function
def _look_up(group: Subwarp, table: Array, lanes: Int) -> Int:
    """The sum of the values of some lanes. It is unrolled, as a loop would double its cost."""
    own = table, int32(4 * (cuda.threadIdx.x - group.lane)), int32(lanes >> group.first_lane)
    total = _part(own, 0)
    if group.width > 4:
        total += _part(own, 1)
    if group.width > 8:
        total += _part(own, 2) + _part(own, 3)
    if group.width > 16:
        total += _part(own, 4) + _part(own, 5) + _part(own, 6) + _part(own, 7)
    return total


@device_function
def _part(own: tuple[Array, Int, Int], part: int) -> Int:
    table, first, bits = own
    return element(table, first + 16 * part + uint32(int32(bits >> 4 * part) & 15))


@device_function
def _lanes_equal(group: Subwarp, value: Any, n_bits: Any) -> tuple[Any, Any]:
    """The masks of the lanes whose value is this lane's, and of those whose value is less."""
    up_to = subwarp.lanes_up_to(group, value, n_bits)
    equal = int32(up_to & subwarp.lanes_up_to(group, ~value, n_bits))
    return equal, int32(up_to & ~equal)


@device_function
def _list_classes(
    level: Level, group: Subwarp, lanes: Int, label: Int, weights: Weights
) -> Classes:
    class_lanes = cuda.shared.array(BLOCK_THREADS, int32)
    class_weights = cuda.shared.array(BLOCK_THREADS, np.int64)
    if not has_classes(level):
        return Classes(int32(0), class_lanes, class_weights)
    equal, less = _lanes_equal(group, label, int32(bit_length(level.table.n_classes - 1)))
    leads = equal & subwarp.lanes_before() == 0
    leaders = ballot(group, leads)
    if leads:
        own = unsigned(cuda.threadIdx.x - group.lane + count_lanes(leaders & less))
        class_lanes[own] = equal
        class_weights[own] = _weight_of(level, group, weights, int32(equal & lanes))
    cuda.syncwarp(subwarp.ALL_LANES)
    return Classes(count_lanes(leaders), class_lanes, class_weights)


@device_function
def _weights_of(level: Level, split: MaskSplit) -> Sums:
    small = split.small
    return _weight_of(level, small.group, small.weights, split.lefts), small.total_weight


@device_function
def _row_counts_of(level: Level, split: MaskSplit) -> Sums:
    return count_lanes(split.lefts), count_lanes(split.small.lanes)


@device_function
def _sums_of(level: Level, split: MaskSplit, index: Int) -> Sums:
    small = split.small
    group, node = small.group, small.node
    if has_classes(level):
        own = cuda.threadIdx.x - group.lane + index
        lefts = int32(split.lefts & element(small.classes.lanes, own))
        weight = _weight_of(level, group, small.weights, lefts)
        return to_int(weight), to_int(cast_like(weight, element(small.classes.weights, own)))
    if has_one_target(level):
        return _look_up(group, small.moments, split.lefts), small.total_moment
    left, whole = 0, 0
    for sample in steps(node.start, node.stop):
        weight = weight_at(level, node, sample, element(level.samples.entry, sample))
        target = element(level.samples.target, sample)
        moment = growing.response_of(level.table, node, target, index, weight)
        goes_left = split.lefts >> (group.first_lane + sample - node.start) & 1
        left, whole = left + goes_left * moment, whole + moment
    return left, whole


_score = make_scorer(_weights_of, _row_counts_of, _sums_of)


class MaskBest(NamedTuple):
    """The best split that a lane has scored, or that its group has."""

    gain: float
    rank: int
    """It breaks ties. Its lowest bit says whether the bins were sorted by mean."""
    column: Int
    lefts: Int
    missing_left: bool


@kernel
def split_small(given: Level, members: Array, log_width: int) -> None:
    """Every member may split: `sort_by_size` has finished the small leaves."""
    level, group = by_reference(specialise(given)), subwarp.own_subwarp(1 << log_width)
    member, last = cuda.grid(1) >> log_width, members.shape[0] - 1
    if not subwarp.any_in_warp(member <= last):
        return
    index = element(members, min(member, last))  # Spare groups run in lockstep, and write nothing.
    start, stop = rows_of(level, index)
    # Spare lanes repeat the last row, so that minima and maxima need no mask.
    sample = min(int32(start + group.lane), int32(stop - 1))
    small = by_reference(_open_small(level, group, (start, stop), sample))
    best = _search(level, small, index, sample)
    _partition(level, small, index, sample, best, member <= last)


@device_function
def _search(level: Level, small: SmallNode, index: Int, sample: Int) -> MaskBest:
    group, entry = small.group, element(level.samples.entry, sample)
    key = element(level.frontier.key, index)
    limits = constraints_of(level, index, small.node, small.classes.number)
    max_features = int32(growing.columns_needed(level.search, count_lanes(small.lanes)))
    best, floor = MaskBest(gains.NO_GAIN, 0, int32(LEAF), int32(0), True), np.float32(0)
    n_varying, columns = int32(0), int32(0)
    for position in steps(0, level.table.n_columns):
        searches = draws.wants_column(position, n_varying, max_features)
        if subwarp.any_in_warp(not searches):
            searches |= ballot(group, best.column != LEAF) == 0
            if not subwarp.any_in_warp(searches):
                break
        lane = position & (group.width - 1)
        if lane == 0:  # Each lane looks up one of the next columns.
            columns = column_at(level, key, min(position + group.lane, level.table.n_columns - 1))
        column = from_lane(group, columns, lane)
        code = code_at(level, entry, column, order_start(level, index, column))
        varies = searches & (ballot(group, code != from_lane(group, code, 0)) != 0)
        if subwarp.any_in_warp(varies):
            n_varying, own = int32(n_varying + varies), (varies, position, column, code)
            best, floor = _try_column(level, small, limits, own, (best, floor))
    return _group_best(group, best)


@device_function
def _group_best(group: Subwarp, best: MaskBest) -> MaskBest:
    top = subwarp.group_max(group, as_ordered(best.gain))
    tied = as_ordered(best.gain) == top
    first = subwarp.group_min(group, best.rank if tied else 2**62)
    lane = subwarp.lowest_lane(group, ballot(group, tied & (best.rank == first)))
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
    limits: Constraints,
    own: tuple[bool, Int, Int, Int],
    state: tuple[MaskBest, Any],
) -> tuple[MaskBest, Any]:
    """`own` says whether this group wants the column, then its position, number and code."""
    (is_wanted, position, column, code), (best, floor), group = own, state, small.group
    is_missing = code == binning.MISSING
    missing = int32(ballot(group, is_missing) & small.lanes)
    low = subwarp.group_min(group, int32(binning.NO_CODE if is_missing else code))
    high = subwarp.group_max(group, code)
    frontier, index = level.frontier, limits.member
    node = element(frontier.key, index), count_lanes(small.lanes), element(frontier.tree, index)
    bins = Bins(0, 0, 0, 0, False)
    if is_wanted:
        bins = growing.bins_for(level.table, level.search, node, column, low, high)
    code = int32(growing.code_for(bins.pattern, code))
    bin_index = int32(binning.bin_of(code, int32(bins.low), bins.shift & 31))
    if level.table.kinds.shape[0] and subwarp.any_in_warp(bins.by_mean):
        rank = _rank_by_mean(level, small, int32(0 if is_missing else bin_index + 1))
        bin_index = rank if bins.by_mean else bin_index
    present_lefts = subwarp.lanes_up_to(group, bin_index, 8) & small.lanes & ~missing

    for side in steps(0, 1 + subwarp.any_in_warp(is_missing)):
        lefts = int32(present_lefts if side else present_lefts | missing)
        has_candidate = is_wanted and not is_missing and (side == 0 or missing != 0)
        offer = has_candidate, column, MaskSplit(small, lefts)
        gain, sides, floor = _score(level, group, limits, offer, floor)
        if as_ordered(gain) > as_ordered(best.gain):  # A lane meets its splits in order.
            split = 2 * bin_index + side
            missing_left = binning.sends_missing_left(split, missing != 0, sides, bins.pattern)
            rank = (position * 2 * binning.N_BINS + split) * 2 + bins.by_mean
            best = MaskBest(gain, rank, column, lefts, missing_left)
    return best, floor


@device_function
def _rank_by_mean(level: Level, small: SmallNode, code: Int) -> Int:
    """The number of rows whose bin comes before this lane's. `code` is the bin plus 1, or 0."""
    group, first = small.group, cuda.threadIdx.x - small.group.lane
    same = _lanes_equal(group, code, int32(bit_length(categories.MAX_ORDERED_CATEGORIES)))[0]
    own, weights = MaskSplit(small, int32(same & small.lanes)), small.classes.weights
    heaviest = int32(0)
    for index in steps(0, small.classes.number):
        if element(weights, first + index) > element(weights, first + heaviest):
            heaviest = index
    response, _ = _sums_of(level, own, heaviest)
    key = categories.ordering_key(response, _weights_of(level, own)[0])
    rank = int32(0)
    for lane in steps(0, group.width):
        other_key, other = from_lane(group, key, lane), from_lane(group, code, lane)
        is_earlier = categories.comes_before(other_key, other, key, code)
        rank = int32(rank + (is_earlier and lane < count_lanes(small.lanes)))
    return rank


@device_function
def _partition(
    level: Level, small: SmallNode, index: Int, sample: Int, best: MaskBest, writes: bool
) -> None:
    """Move the rows and write the decision. With no split, no lane goes left and none moves."""
    group, out, at = small.group, level.out, unsigned(index)
    before, n_left = subwarp.lanes_before(), count_lanes(best.lefts)
    left, lefts_before = best.lefts & (before + 1) != 0, count_lanes(best.lefts & before)
    has_row = small.lanes & (before + 1) != 0
    if writes and has_row:
        offset = lefts_before if left else n_left + group.lane - lefts_before
        growing.move_sample(level.samples, sample, level.moved, int32(small.node.start + offset))
    column, entry = max(best.column, int32(0)), element(level.samples.entry, sample)
    code = code_at(level, entry, column, order_start(level, index, column))
    is_right = has_row and not left and code != binning.MISSING
    left_code = subwarp.group_max(group, int32(code if left else binning.MISSING))
    right_code = subwarp.group_min(group, int32(code if is_right else binning.NO_CODE))
    if level.table.kinds.shape[0] and best.rank & 1:
        left_code = int32(categories.SUBSET_CODE)
    if writes and group.lane == 0:
        choice = Choice(best.gain, best.column, 0, 0, best.missing_left)
        growing.write_choice(level.search.criterion, small.node, choice, out, at)
        out.left_size[at], out.left_code[at], out.right_code[at] = n_left, left_code, right_code

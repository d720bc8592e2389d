"""The sums over any lanes of a small node, given their mask. Each lane holds one row.

Small weights are summed by counting bits. For larger numbers, each four lanes have a table in
shared memory with the sum of each subset of them.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.cuda import groups
from gpuforest._kernels.cuda.compiler import cuda, device_function
from gpuforest._kernels.cuda.groups import Group, ballot, count_lanes, from_lane
from gpuforest._kernels.cuda.intrinsics import Int, cast_like, int32, steps, uint32
from gpuforest._kernels.cuda.level import (
    Level,
    has_classes,
    has_one_target,
    has_only_counts,
    open_node,
    weight_at,
)
from gpuforest._kernels.cuda.scoring import (
    Sums,
)
from gpuforest._kernels.scalar import Node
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
    group: Group
    lanes: Int
    """The mask of the lanes that have a row."""
    weights: Weights
    classes: Classes
    moments: Array
    """The table for a single numeric target."""
    total_weight: Int
    total_moment: Int


class MaskCut(NamedTuple):
    small: SmallNode
    lefts: Int


@device_function
def open_small(level: Level, group: Group, rows: tuple[Int, Int], sample: Int) -> SmallNode:
    found = 0.0, 1.0, 1.0  # With counts, only a monotonic constraint reads these, on two classes.
    if not has_only_counts(level):
        own = scalar.extremes(level.samples, sample, sample + 1, 1)
        found = (
            groups.group_min(group, own[0]),
            groups.group_max(group, own[1]),
            groups.group_max(group, own[2]),
        )
    node, entry = open_node(level, rows, found), element(level.samples.entry, sample)
    lanes = ballot(group, group.lane < rows[1] - rows[0])
    weight = weight_at(level, node, sample, entry)
    weights = _share_weights(group, weight)
    moments, total_moment = cuda.shared.array(_TABLE_SIZE, np.int64), 0
    if has_one_target(level):
        _fill_table(group, scalar.moment_of(level.samples, node, sample, weight), moments)
        total_moment = _look_up(group, moments, lanes)
    classes = _list_classes(level, group, lanes, int32(label_of(entry)), weights)
    total_weight = _weight_of(level, group, weights, lanes)
    return SmallNode(node, group, lanes, weights, classes, moments, total_weight, total_moment)


@device_function
def _share_weights(group: Group, weight: Int) -> Weights:
    table, are_small = cuda.shared.array(_TABLE_SIZE, np.int64), not groups.any_in_warp(weight > 7)
    if not are_small:
        _fill_table(group, np.int64(weight), table)
    ones, twos = ballot(group, weight & 1 != 0), ballot(group, weight & 2 != 0)
    return Weights(are_small, (ones, twos, ballot(group, weight & 4 != 0)), table)


@device_function
def _weight_of(level: Level, group: Group, weights: Weights, lanes: Int) -> Int:
    zero, (ones, twos, fours) = level.variant.zero_weight, weights.bit_lanes
    if not weights.are_small:
        return cast_like(zero, _look_up(group, weights.table, lanes))
    upper = 2 * count_lanes(lanes & twos) + 4 * count_lanes(lanes & fours)
    return cast_like(zero, count_lanes(lanes & ones) + upper)


@device_function
def _fill_table(group: Group, value: Any, table: Array) -> None:
    """Each lane writes four of the sixteen sums: those that share one choice of the last two."""
    first = group.lane & -LEAST_WIDTH
    one, two = from_lane(group, value, first), from_lane(group, value, first + 1)
    three, four = from_lane(group, value, first + 2), from_lane(group, value, first + 3)
    rest = (three if group.lane & 1 else 0) + (four if group.lane & 2 else 0)
    own = uint32(4 * cuda.threadIdx.x)
    table[own], table[own + uint32(1)] = rest, rest + one
    table[own + uint32(2)], table[own + uint32(3)] = rest + two, rest + one + two
    cuda.syncwarp(groups.ALL_LANES)


@device_function
def _look_up(group: Group, table: Array, lanes: Int) -> Int:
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
def lanes_equal(group: Group, value: Any, n_bits: Any) -> tuple[Any, Any]:
    """The masks of the lanes whose value is this lane's, and of those whose value is less."""
    up_to = groups.lanes_up_to(group, value, n_bits)
    equal = int32(up_to & groups.lanes_up_to(group, ~value, n_bits))
    return equal, int32(up_to & ~equal)


@device_function
def _list_classes(level: Level, group: Group, lanes: Int, label: Int, weights: Weights) -> Classes:
    class_lanes = cuda.shared.array(BLOCK_THREADS, int32)
    class_weights = cuda.shared.array(BLOCK_THREADS, np.int64)
    if not has_classes(level):
        return Classes(int32(0), class_lanes, class_weights)
    equal, less = lanes_equal(group, label, int32(bit_length(level.table.n_classes - 1)))
    leads = equal & groups.lanes_before() == 0
    leaders = ballot(group, leads)
    if leads:
        own = unsigned(cuda.threadIdx.x - group.lane + count_lanes(leaders & less))
        class_lanes[own] = equal
        class_weights[own] = _weight_of(level, group, weights, int32(equal & lanes))
    cuda.syncwarp(groups.ALL_LANES)
    return Classes(count_lanes(leaders), class_lanes, class_weights)


@device_function
def weights_of(level: Level, cut: MaskCut) -> Sums:
    small = cut.small
    return _weight_of(level, small.group, small.weights, cut.lefts), small.total_weight


@device_function
def row_counts_of(level: Level, cut: MaskCut) -> Sums:
    return count_lanes(cut.lefts), count_lanes(cut.small.lanes)


@device_function
def sums_of(level: Level, cut: MaskCut, index: Int) -> Sums:
    small = cut.small
    group, node = small.group, small.node
    if has_classes(level):
        own = cuda.threadIdx.x - group.lane + index
        lefts = int32(cut.lefts & element(small.classes.lanes, own))
        weight = _weight_of(level, group, small.weights, lefts)
        return to_int(weight), to_int(cast_like(weight, element(small.classes.weights, own)))
    if has_one_target(level):
        return _look_up(group, small.moments, cut.lefts), small.total_moment
    left, whole = 0, 0
    for sample in steps(node.start, node.stop):
        weight = weight_at(level, node, sample, element(level.samples.entry, sample))
        target = element(level.samples.target, sample)
        moment = scalar.response_of(level.table, node, target, index, weight)
        goes_left = cut.lefts >> (group.first_lane + sample - node.start) & 1
        left, whole = left + goes_left * moment, whole + moment
    return left, whole

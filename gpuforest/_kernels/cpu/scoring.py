"""Scoring split candidates, in one vectorised pass that sums, scores and clears the histograms."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable, SplitParameters
from gpuforest._kernels.cpu import vectors
from gpuforest._kernels.cpu.compiler import at, inline
from gpuforest._kernels.cpu.node_sums import NodeSums
from gpuforest._kernels.cpu.vectors import LANES, filled, lane_numbers, load, running_sums, store
from gpuforest._kernels.cpu.workspace import Workspace, rows_channel
from gpuforest._kernels.scalar.growing import Node, add_class, allows_means
from gpuforest._rules import gains
from gpuforest._rules.gains import GINI, NO_GAIN
from gpuforest._rules.primitives import maximum, to_float, where

_TWO_COUNTS, _TWO_CHANNELS, _ANY = range(3)
_LOW_HALF = 2**32 - 1
_EXACT_PRODUCTS = 2**26  # Below this weight, both of two classes have the same contrast.

_Pair = tuple[Array, Array]
"""A quantity on the left side of some splits, and on the right."""


class SplitConstraints(NamedTuple):
    """What a split must meet: a least weight on each side, and monotonic bounds on the means."""

    node: Node
    least_weight: float
    is_bounded: bool
    lower: float
    upper: float


class SearchedNode(NamedTuple):
    """The node whose best split is being searched for."""

    params: SplitParameters
    key: int
    tree: int
    sums: NodeSums
    constraints: SplitConstraints


class BestCandidate(NamedTuple):
    gain: float
    position: int
    weights: tuple[float, float]


@inline
def best_candidate(
    table: EncodedTable, node: SearchedNode, direction: float, size: int, work: Workspace
) -> BestCandidate:
    """The first split of greatest gain, of those that meet the constraints and the direction."""
    params, sums = node.params, node.sums
    if params.criterion == GINI and sums.n_channels == 2 and not (direction or sums.are_left):
        if table.n_classes and sums.units < _EXACT_PRODUCTS:
            return _best_by(_TWO_COUNTS, table, node, direction, size, work)
        return _best_by(_TWO_CHANNELS, table, node, direction, size, work)
    for channel in range(sums.n_channels):
        store(work.channel_sums, channel * LANES, filled(lane_numbers(), 0))
    return _best_by(_ANY, table, node, direction, size, work)


@inline
def _best_by(
    case: int, table: EncodedTable, node: SearchedNode, direction: float, size: int, work: Workspace
) -> BestCandidate:
    """Each constant `case` compiles to its own loop. Two channels keep their sums in registers."""
    params, _, _, sums, constraints = node
    zeros = filled(lane_numbers(), 0)
    best_gain, best_first = filled(to_float(zeros), NO_GAIN), zeros
    first_sums = second_sums = row_sums = zeros
    first_at, second_at = work.channel_at[0], work.channel_at[1]
    first_total, second_total = work.channel_total[0], work.channel_total[1]
    is_small = case == _TWO_COUNTS or sums.units <= _LOW_HALF
    has_small_counts = params.criterion == GINI and table.n_classes > 0 and is_small

    for first in range(0, size, LANES):
        if case == _TWO_COUNTS:  # The weight is summed in the high half, and a class in the low.
            second = _take(work, second_at + first)
            both = (_take(work, first_at + first) + second << 32) + second
            first_sums = running_sums(both, first_sums)
            weights = _sides(first_sums >> 32, sums.units, True)
            contrast = _contrast(_sides(first_sums, second_total, True), weights)
            gain = gains.contrast_gain(contrast + contrast, weights[0], weights[1])
        elif case == _TWO_CHANNELS:
            first_sums = running_sums(_take(work, first_at + first), first_sums)
            second_sums = running_sums(_take(work, second_at + first), second_sums)
            left = first_sums + second_sums if table.n_classes else first_sums
            weights = _sides(left, sums.units, is_small)
            contrast = _contrast(_sides(second_sums, second_total, False), weights)
            if table.n_classes:
                contrast += _contrast(_sides(first_sums, first_total, False), weights)
            gain = gains.contrast_gain(contrast, weights[0], weights[1])
        elif has_small_counts and not (direction or sums.are_left):
            weights = _sides(_take_pairs(sums, first, work), sums.units, True)
            gain = _gains_of_pairs(sums, weights, work)
        else:
            weights = _sides(_take_all_sums(table, sums, first, work), sums.units, is_small)
            gain = _gains(table, params.criterion, sums, weights, work)
            if direction:
                constraint = direction, constraints.lower, constraints.upper
                moments = load(work.channel_sums, LANES), second_total
                allowed = allows_means(constraints.node, constraint, moments, weights)
                gain = where(allowed, gain, NO_GAIN)
        if case == _ANY or constraints.least_weight > 1.0:  # Else 0 / 0 rules out empty sides.
            allowed = gains.both_reach(weights[0], weights[1], constraints.least_weight)
            gain = where(allowed, gain, NO_GAIN)
        if params.min_leaf_rows > 1:
            row_sums = _advance(sums, _take(work, rows_channel(work) + first), row_sums)
            allowed = gains.both_reach(row_sums, sums.n_rows - row_sums, params.min_leaf_rows)
            gain = where(allowed, gain, NO_GAIN)
        best_first = where(gain > best_gain, first, best_first)
        best_gain = maximum(gain, best_gain)
        store(work.side_weights, 2 * first, weights[0])
        store(work.side_weights, 2 * first + LANES, weights[1])

    top = vectors.greatest_of(best_gain)
    position = vectors.least_of(where(best_gain == top, best_first + lane_numbers(), size))
    stored, left_at = work.side_weights, 2 * position - (position & LANES - 1)
    return BestCandidate(top, position, (stored[at(left_at)], stored[at(left_at + LANES)]))


@inline
def _take(work: Workspace, hist_index: int) -> Array:
    values = load(work.histogram, hist_index)
    store(work.histogram, hist_index, filled(values, 0))
    return values


@inline
def _advance(sums: NodeSums, taken: Array, before: Array) -> Array:
    return taken if sums.are_left else running_sums(taken, before)


@inline
def _sides(left: Array, total: int, is_small: bool) -> _Pair:
    """A small sum is read from the low half of each lane, which converts to float faster."""
    if is_small:
        on_left = to_float(left & _LOW_HALF)
        return on_left, to_float(total) - on_left
    return to_float(left), to_float(total - left)


@inline
def _contrast(sides: _Pair, weights: _Pair) -> Array:
    return gains.contrast(sides[0], sides[1], weights[0], weights[1])


@inline
def _take_pairs(sums: NodeSums, first: int, work: Workspace) -> Array:
    """`_take_all_sums` for small counts, with two channels packed in each lane."""
    left = filled(lane_numbers(), 0)
    for channel in range(0, sums.n_channels, 2):
        pair = _take(work, work.channel_at[at(channel)] + first)
        if channel + 1 < sums.n_channels:
            pair += _take(work, work.channel_at[at(channel + 1)] + first) << 32
        pair = running_sums(pair, load(work.channel_sums, channel * LANES))
        store(work.channel_sums, channel * LANES, pair)
        left += pair
    return left + (left >> 32)


@inline
def _gains_of_pairs(sums: NodeSums, weights: _Pair, work: Workspace) -> Array:
    contrast = filled(weights[0], 0.0)
    for channel in range(0, sums.n_channels, 2):
        pair, totals = load(work.channel_sums, channel * LANES), work.channel_total
        contrast += _contrast(_sides(pair, totals[at(channel)], True), weights)
        if channel + 1 < sums.n_channels:
            contrast += _contrast(_sides(pair >> 32, totals[at(channel + 1)], True), weights)
    return gains.contrast_gain(contrast, weights[0], weights[1])


@inline
def _take_all_sums(table: EncodedTable, sums: NodeSums, first: int, work: Workspace) -> Array:
    """Advance every channel's running sums by one vector, and return the weight on the left."""
    left = filled(lane_numbers(), 0)
    for channel in range(sums.n_channels):
        before = load(work.channel_sums, channel * LANES)
        channel_sums = _advance(sums, _take(work, work.channel_at[channel] + first), before)
        store(work.channel_sums, channel * LANES, channel_sums)
        left += channel_sums
    return left if table.n_classes else load(work.channel_sums, 0)


@inline
def _gains(
    table: EncodedTable, criterion: int, sums: NodeSums, weights: _Pair, work: Workspace
) -> Array:
    zeros = filled(weights[0], 0.0)
    terms = zeros, zeros, zeros
    for channel in range(0 if table.n_classes else 1, sums.n_channels):
        left = load(work.channel_sums, channel * LANES)
        terms = add_class(criterion, terms, left, work.channel_total[at(channel)], weights)
    return gains.class_gain(criterion, terms, weights[0], weights[1])

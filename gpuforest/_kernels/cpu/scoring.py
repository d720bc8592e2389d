"""One pass over the slots, a vector at a time, that sums, scores and clears them."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Search, Table
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.histogram import rows_channel
from gpuforest._kernels.cpu.nodes import Sums
from gpuforest._kernels.cpu.vectors import (
    LANES,
    filled,
    greatest_of,
    lane_numbers,
    least_of,
    load,
    running_sums,
    store,
    sum_of,
)
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import Node, add_class, allows_means
from gpuforest._rules import gains
from gpuforest._rules.gains import GINI, NO_GAIN
from gpuforest._rules.primitives import select, to_float


class Demands(NamedTuple):
    """What a node asks of a cut."""

    node: Node
    least_weight: float
    is_bounded: bool
    lower: float
    upper: float


class Slot(NamedTuple):
    gain: float
    place: int
    left_units: int


@step
def best_slot(
    table: Table,
    search: Search,
    sums: Sums,
    asked: tuple[Demands, float],
    n_slots: int,
    work: Workspace,
) -> Slot:
    """The first slot of greatest gain, of those that meet some demands and a direction."""
    demands, direction = asked
    zeros = filled(lane_numbers(), 0)
    best_gain, best_index, best_left = filled(to_float(zeros), NO_GAIN), zeros, zeros
    first_sums = second_sums = row_sums = zeros
    first_at, second_at = work.channel_at[0], work.channel_at[1]
    first_total, second_total = work.channel_total[0], work.channel_total[1]
    in_registers = search.criterion == GINI and sums.n_channels == 2
    if not in_registers:
        for channel in range(sums.n_channels):
            store(work.channel_sums, channel * LANES, zeros)

    for first in range(0, n_slots, LANES):
        if in_registers:
            first_sums = _take_sums(work, first_at + first, first_sums)
            second_sums = _take_sums(work, second_at + first, second_sums)
            left = first_sums + second_sums if table.n_classes else first_sums
            left_weight, right_weight = _sides(left, sums.units)
            contrast = _contrast(second_sums, second_total, left_weight, right_weight)
            if table.n_classes:
                contrast += _contrast(first_sums, first_total, left_weight, right_weight)
            gain = gains.contrast_gain(contrast, left_weight, right_weight)
        else:
            left = _take_all_sums(table, sums, first, work)
            second_sums = load(work.channel_sums, LANES)
            left_weight, right_weight = _sides(left, sums.units)
            gain = _gains(table, search.criterion, sums, (left_weight, right_weight), work)
        better = gains.both_reach(left_weight, right_weight, demands.least_weight)
        better &= gain > best_gain
        if direction:
            constraint, moments = (
                (direction, demands.lower, demands.upper),
                (second_sums, second_total),
            )
            better &= allows_means(demands.node, constraint, moments, (left_weight, right_weight))
        if search.min_leaf_rows > 1:
            row_sums = _take_sums(work, rows_channel(work) + first, row_sums)
            better &= gains.both_reach(row_sums, sums.n_rows - row_sums, search.min_leaf_rows)
        best_gain = select(better, gain, best_gain)
        best_index = select(better, lane_numbers() + first, best_index)
        best_left = select(better, left, best_left)

    top = greatest_of(best_gain)
    index = least_of(select(best_gain == top, best_index, n_slots))
    return Slot(top, index, sum_of(select(best_index == index, best_left, 0)))


@step
def _take_sums(work: Workspace, cell: int, before: Array) -> Array:
    values = load(work.histogram, cell)
    store(work.histogram, cell, filled(values, 0))
    return running_sums(values, before)


@step
def _sides(left: Array, total: int) -> tuple[Array, Array]:
    return to_float(left), to_float(total - left)


@step
def _contrast(sums: Array, total: int, left_weight: Array, right_weight: Array) -> Array:
    left, right = _sides(sums, total)
    return gains.contrast(left, right, left_weight, right_weight)


@step
def _take_all_sums(table: Table, sums: Sums, first: int, work: Workspace) -> Array:
    """Advance every channel's running sums by one vector, and return the weight on the left."""
    left = filled(lane_numbers(), 0)
    for channel in range(sums.n_channels):
        before = load(work.channel_sums, channel * LANES)
        channel_sums = _take_sums(work, work.channel_at[channel] + first, before)
        store(work.channel_sums, channel * LANES, channel_sums)
        left += channel_sums
    return left if table.n_classes else load(work.channel_sums, 0)


@step
def _gains(
    table: Table, criterion: int, sums: Sums, weights: tuple[Array, Array], work: Workspace
) -> Array:
    zeros = filled(weights[0], 0.0)
    tally = zeros, zeros, zeros
    for channel in range(0 if table.n_classes else 1, sums.n_channels):
        left = load(work.channel_sums, channel * LANES)
        tally = add_class(criterion, tally, left, work.channel_total[at(channel)], weights)
    return gains.class_gain(criterion, tally, weights[0], weights[1])

"""A node's rows in fixed point, and the sums over them."""

import math
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import Samples, Slices, Summaries, Table
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.vectors import (
    LANES,
    filled,
    greatest_of,
    lane_numbers,
    least_of,
    load,
    store,
    sum_of,
)
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import Node
from gpuforest._rules import fixed_point
from gpuforest._rules.packing import label_of, row_of
from gpuforest._rules.primitives import larger, select, smaller, to_float


class Sums(NamedTuple):
    """What a node's rows add up to. The total of each channel is in the workspace."""

    n_channels: int
    units: int
    n_rows: int


@step
def open_node(table: Table, samples: Samples, start: int, size: int) -> Node:
    stop = start + size
    heaviest = to_float(filled(lane_numbers(), 0))
    least, greatest = filled(heaviest, math.inf), filled(heaviest, -math.inf)
    for first in range(start, stop, LANES):
        inside = lane_numbers() < stop - first
        entry = select(inside, load(samples.entry, first), 0)
        target = to_float(label_of(entry)) if table.n_classes else load(samples.target, first)
        least = smaller(least, select(inside, target, math.inf))
        greatest = larger(greatest, select(inside, target, -math.inf))
        heaviest = larger(heaviest, scalar.weight_of(table, entry))
    found = least_of(least), greatest_of(greatest), greatest_of(heaviest)
    return scalar.make_node(table, start, stop, found)


@step
def quantise(table: Table, samples: Samples, node: Node, work: Workspace) -> Sums:
    """Fill the workspace's entries for the node's rows and channels."""
    size = node.stop - node.start
    least_label, greatest_label = int(node.least_target), int(node.greatest_target)
    all_units = all_second = filled(lane_numbers(), 0)
    for first in range(0, size, LANES):
        inside = lane_numbers() < size - first
        entry = select(inside, load(samples.entry, node.start + first), 0)
        units = fixed_point.weight_units(scalar.weight_of(table, entry), node.weight_scale)
        units = select(inside, units, 0)
        if table.n_classes:
            response = label_of(entry) * work.channel_size
            all_second += select(label_of(entry) == greatest_label, units, 0)
        else:
            target = select(inside, load(samples.target, node.start + first), node.least_target)
            response = fixed_point.moment_units(units, target, node.least_target, node.target_scale)
            all_second += response
        all_units += units
        store(work.row_at, first, row_of(entry) * table.codes.shape[1])
        store(work.units, first, units)
        store(work.response, first, response)

    total, second = sum_of(all_units), sum_of(all_second)
    if not table.n_classes:
        _use_channel(work, 0, 0, total)
        _use_channel(work, 1, 1, second)
    elif greatest_label == least_label + 1:
        _use_channel(work, 0, least_label, total - second)
        _use_channel(work, 1, greatest_label, second)
    else:
        return Sums(_use_present_classes(samples, node, work), total, size)
    return Sums(2, total, size)


@step
def _use_channel(work: Workspace, index: int, channel: int, total: int) -> None:
    work.channel_at[at(index)] = channel * work.channel_size
    work.channel_total[at(index)] = total


@step
def _use_present_classes(samples: Samples, node: Node, work: Workspace) -> int:
    """List the classes in the node, so that a deep node pays for those alone."""
    for offset in range(node.stop - node.start):
        work.class_units[at(label_of(samples.entry[at(node.start + offset)]))] += work.units[offset]
    n_channels = 0
    for label in range(int(node.least_target), int(node.greatest_target) + 1):
        units = work.class_units[at(label)]
        work.class_units[at(label)] = 0
        _use_channel(work, n_channels, label, units)
        n_channels += units > 0
    return n_channels


@kernel
def summarise(table: Table, samples: Samples, nodes: Slices, out: Summaries) -> None:
    for index in range(nodes.size.shape[0]):
        node = open_node(table, samples, nodes.start[index], nodes.size[index])
        units, moment = scalar.sum_units(table, samples, node, node.start, 1)
        mean = fixed_point.mean_target(units, moment, node.least_target, node.target_scale)
        spread = scalar.sum_spread(table, samples, node, mean, node.start, 1)
        scalar.write_summary(table, node, (units, mean, spread), out, index)


@kernel
def add_class_weights(table: Table, samples: Samples, nodes: Slices, out: Array) -> None:
    for index in range(nodes.size.shape[0]):
        node = open_node(table, samples, nodes.start[index], nodes.size[index])
        for sample in range(node.start, node.stop):
            entry = samples.entry[at(sample)]
            out[index, at(label_of(entry))] += scalar.units_of(table, node, entry)

"""A node's rows in fixed point, and the sums over them."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import Samples, Slices, Summaries, Table
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import Node
from gpuforest._rules.fixed_point import mean_target


class Sums(NamedTuple):
    """What a node's rows add up to. The total of each channel is in the workspace."""

    n_channels: int
    units: int


@step
def open_node(table: Table, samples: Samples, start: int, size: int) -> Node:
    stop = start + size
    return scalar.make_node(table, start, stop, scalar.extremes(table, samples, start, stop, 1))


@step
def quantise(table: Table, samples: Samples, node: Node, work: Workspace) -> Sums:
    """Fill the workspace's entries for the node's rows and channels."""
    size = node.stop - node.start
    total = 0
    for offset in range(size):
        units = scalar.units_of(table, samples, node, node.start + offset)
        work.units[offset] = units
        total += units
    if table.n_classes:
        return Sums(_assign_channels(table, samples, node, work), total)
    total_moment = 0
    for offset in range(size):
        moment = scalar.moment_of(samples, node, node.start + offset, work.units[offset])
        work.response[offset] = moment
        total_moment += moment
    work.channel_totals[0], work.channel_totals[1] = total, total_moment
    return Sums(2, total)


@step
def _assign_channels(table: Table, samples: Samples, node: Node, work: Workspace) -> int:
    """Give a channel to each class that is present, so that a deep node pays for those alone."""
    size = node.stop - node.start
    for offset in range(size):
        label = int(samples.target[at(node.start + offset)])
        work.response[offset] = label
        work.class_units[at(label)] += work.units[offset]
    n_channels = 0
    for label in range(int(node.least_target), int(node.greatest_target) + 1):
        units = work.class_units[at(label)]
        work.class_units[at(label)] = 0
        work.class_channel[at(label)] = n_channels * work.gains.shape[0]
        work.channel_totals[at(n_channels)] = units
        n_channels += units > 0
    for offset in range(size):
        work.response[offset] = work.class_channel[at(work.response[offset])]
    return n_channels


@kernel
def summarise(table: Table, samples: Samples, nodes: Slices, out: Summaries) -> None:
    for index in range(nodes.size.shape[0]):
        node = open_node(table, samples, nodes.start[index], nodes.size[index])
        units, moment = scalar.sum_units(table, samples, node, node.start, 1)
        mean = mean_target(units, moment, node.least_target, node.target_scale)
        spread = scalar.sum_spread(table, samples, node, mean, node.start, 1)
        scalar.write_summary(table, node, (units, mean, spread), out, index)


@kernel
def add_class_weights(table: Table, samples: Samples, nodes: Slices, out: Array) -> None:
    for index in range(nodes.size.shape[0]):
        node = open_node(table, samples, nodes.start[index], nodes.size[index])
        for sample in range(node.start, node.stop):
            label = int(samples.target[at(sample)])
            out[index, at(label)] += scalar.units_of(table, samples, node, sample)

"""A node's rows in fixed point, and the sums over them."""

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
    prefetch,
    store,
    sum_of,
)
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import Node
from gpuforest._kernels.scalar.nodes import Extremes, target_of
from gpuforest._rules import fixed_point
from gpuforest._rules.packing import count_of, label_of, row_of
from gpuforest._rules.primitives import larger, select, smaller, to_float

_ROWS_FOR_LANES = 256


class Sums(NamedTuple):
    """What a node's rows add up to. The total of each channel is in the workspace."""

    n_channels: int
    units: int
    n_rows: int


@step
def _weights_from(samples: Samples, first: int) -> Array:
    if samples.weight.shape[0]:
        return load(samples.weight, first)
    return to_float(count_of(load(samples.entry, first)))


@step
def _targets_from(samples: Samples, first: int) -> Array:
    if samples.target.shape[0]:
        return load(samples.target, first)
    return to_float(label_of(load(samples.entry, first)))


@step
def extremes(samples: Samples, start: int, stop: int) -> Extremes:
    """`scalar.extremes`, a vector at a time."""
    heaviest = to_float(filled(lane_numbers(), 0))
    least = greatest = any_target = filled(heaviest, target_of(samples, start))
    has_scales = samples.weight.shape[0] + samples.target.shape[0]  # Counts of classes need none.
    for first in range(start, stop, LANES):
        inside = lane_numbers() < stop - first
        target = select(inside, _targets_from(samples, first), any_target)
        least, greatest = smaller(target, least), larger(target, greatest)
        if has_scales:
            weight = select(lane_numbers() < stop - first, _weights_from(samples, first), 0.0)
            heaviest = larger(weight, heaviest)
    return least_of(least), greatest_of(greatest), greatest_of(heaviest) if has_scales else 1.0


@step
def quantise(table: Table, samples: Samples, node: Node, work: Workspace) -> Sums:
    """Fill the workspace's entries for the node's rows and channels."""
    size = node.stop - node.start
    greatest_label = int(node.greatest_target)
    all_units = all_second = filled(lane_numbers(), 0)
    for first in range(0, size, LANES):
        inside, entry = lane_numbers() < size - first, load(samples.entry, node.start + first)
        if samples.weight.shape[0]:
            weight = select(inside, load(samples.weight, node.start + first), 0.0)
            units = fixed_point.weight_units(weight, node.weight_scale)
        else:
            units = count_of(entry)
        units = select(inside, units, 0)
        if table.n_classes:
            response = label_of(entry) * (work.channel_size & 0xFFFFFFFF)
            all_second += select(label_of(entry) == greatest_label, units, 0)
        else:
            inside &= not table.responses.shape[0]  # Those have their moments taken below.
            target = select(inside, load(samples.target, node.start + first), node.origin)
            response = fixed_point.moment_units(units, target, node.origin, node.target_scale)
            all_second += response
        all_units += units
        store(work.row, first, row_of(entry))
        store(work.units, first, units)
        store(work.response, first, response)

    total, second = sum_of(all_units), sum_of(all_second)
    if not table.n_classes:
        _use_channel(work, 0, 0, total)
        _use_channel(work, 1, 1, second)
        if table.responses.shape[0]:
            _use_responses(table, samples, node, work)
        return Sums(1 + table.responses.shape[1], total, size)
    if node.greatest_target > node.least_target + 1.0:
        return Sums(_use_present_classes(samples, node, work), total, size)
    _use_channel(work, 0, greatest_label - 1, total - second)
    _use_channel(work, 1, greatest_label, second)
    return Sums(2, total, size)


@step
def _use_channel(work: Workspace, index: int, channel: int, total: int) -> None:
    work.channel_at[at(index)] = channel * work.channel_size
    work.channel_total[at(index)] = total


@step
def _use_present_classes(samples: Samples, node: Node, work: Workspace) -> int:
    """List the classes in the node, so that a deep node pays for those alone."""
    size, sums = node.stop - node.start, work.class_units
    is_large = size > _ROWS_FOR_LANES  # Rows of one class would then wait for each other.
    for offset in range(size):
        label = label_of(samples.entry[at(node.start + offset)])
        sums[at(label * LANES + (offset & (LANES - 1) * is_large))] += work.units[offset]
    n_channels = 0
    for label in range(int(node.least_target), int(node.greatest_target) + 1):
        if is_large:
            units = sum_of(load(sums, label * LANES))
            store(sums, label * LANES, filled(lane_numbers(), 0))
        else:
            units, sums[at(label * LANES)] = sums[at(label * LANES)], 0
        _use_channel(work, n_channels, label, units)
        n_channels += units > 0
    return n_channels


@step
def _use_responses(table: Table, samples: Samples, node: Node, work: Workspace) -> None:
    n_responses = table.responses.shape[1]
    for response in range(n_responses):
        _use_channel(work, response + 1, response + 1, 0)
    for offset in range(node.stop - node.start):
        target, units = samples.target[at(node.start + offset)], work.units[offset]
        work.response[offset] = offset * n_responses
        for response in range(n_responses):
            moment = scalar.response_of(table, node, target, response, units)
            work.moments[at(offset * n_responses + response)] = moment
            work.channel_total[response + 1] += moment


@step
def _open(samples: Samples, nodes: Slices, index: int) -> Node:
    start, stop = nodes.start[index], nodes.start[index] + nodes.size[index]
    return scalar.make_node(samples, (start, stop), scalar.extremes(samples, start, stop, 1))


@kernel
def summarise(samples: Samples, nodes: Slices, poisson: bool, out: Summaries) -> None:
    for index in range(nodes.size.shape[0]):
        node = _open(samples, nodes, index)
        units, moment = scalar.sum_units(samples, node, node.start, 1)
        mean = fixed_point.mean_target(units, moment, node.origin, node.target_scale)
        spread = scalar.sum_spread(samples, node, poisson, mean, node.start, 1)
        scalar.write_summary(samples, node, (units, mean, spread, poisson), out, index)


@kernel
def add_class_weights(samples: Samples, nodes: Slices, out: Array) -> None:
    for index in range(nodes.size.shape[0]):
        node = _open(samples, nodes, index)
        for sample in range(node.start, node.stop):
            label = label_of(samples.entry[at(sample)])
            out[index, at(label)] += scalar.units_of(samples, node, sample)


@kernel
def list_level_keys(
    table: Table, samples: Samples, nodes: Slices, columns: Array, seen_by: Array, out: Array
) -> int:
    """Write each node's codes once each, and return how many there are in all."""
    n_samples = 0
    for index in range(nodes.size.shape[0]):
        prefetch(samples.entry, nodes.start[at(min(index + 8, nodes.size.shape[0] - 1))])
        for sample in range(nodes.start[index], nodes.start[index] + nodes.size[index]):
            out[at(n_samples)] = index << 32 | row_of(samples.entry[at(sample)])
            n_samples += 1
    for sample in range(n_samples):  # In a loop of their own, these loads overlap.
        index = out[sample] >> 32
        out[sample] = index << 32 | table.codes[at(row_of(out[sample])), at(columns[at(index)])]
    count = 0
    for sample in range(n_samples):
        out[at(count)] = key = out[sample]
        count += seen_by[at(key & 0xFFFFFFFF)] != key >> 32
        seen_by[at(key & 0xFFFFFFFF)] = key >> 32
    return count

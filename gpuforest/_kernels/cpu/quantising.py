"""A node's rows in fixed point, and the sums over them."""

from typing import NamedTuple

from gpuforest._kernels.contract import EncodedTable, Samples
from gpuforest._kernels.cpu.channels import use_channel, use_present_classes
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.vectors import LANES, filled, lane_numbers, load, store, sum_of
from gpuforest._kernels.cpu.workspace import CLASSES_IN_A_BYTE, Workspace
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules import fixed_point
from gpuforest._rules.packing import count_of, label_of, row_of
from gpuforest._rules.primitives import where


class Sums(NamedTuple):
    """What a node's rows add up to. The total of each channel is in the workspace."""

    n_channels: int
    units: int
    n_rows: int
    are_left: bool
    """Whether slots get the sums on the left of their cuts, and need no running sums."""


@step
def quantise(
    table: EncodedTable, samples: Samples, node: Node, are_left: bool, work: Workspace
) -> Sums:
    """Fill the workspace's entries for the node's rows and channels."""
    size = node.stop - node.start
    greatest_label = int(node.greatest_target)
    all_units = all_second = filled(lane_numbers(), 0)
    for first in range(0, size, LANES):
        inside, entry = lane_numbers() < size - first, load(samples.entry, node.start + first)
        if samples.weight.shape[0]:
            weight = where(inside, load(samples.weight, node.start + first), 0.0)
            units = fixed_point.weight_units(weight, node.weight_scale)
        else:
            units = count_of(entry)
        units = where(inside, units, 0)
        if table.n_classes:
            response = label_of(entry) * (work.channel_size & 0xFFFFFFFF)
            if are_left:
                store(work.label, first, label_of(entry))
            all_second += where(label_of(entry) == greatest_label, units, 0)
        else:
            inside &= not table.responses.shape[0]  # Those have their moments taken below.
            target = where(inside, load(samples.target, node.start + first), node.origin)
            response = fixed_point.moment_units(units, target, node.origin, node.target_scale)
            all_second += response
        all_units += units
        store(work.row, first, row_of(entry))
        store(work.units, first, units)
        store(work.response, first, response)

    total, second = sum_of(all_units), sum_of(all_second)
    if not table.n_classes:
        use_channel(work, 0, 0, total)
        use_channel(work, 1, 1, second)
        if table.responses.shape[0]:
            _use_responses(table, samples, node, work)
        return Sums(1 + table.responses.shape[1], total, size, are_left)
    if node.greatest_target > node.least_target + 1.0:
        by_bits = are_left and total == size and table.n_classes <= CLASSES_IN_A_BYTE
        return Sums(use_present_classes(samples, node, by_bits, work), total, size, are_left)
    use_channel(work, 0, greatest_label - 1, total - second)
    use_channel(work, 1, greatest_label, second)
    return Sums(2, total, size, are_left)


@step
def _use_responses(table: EncodedTable, samples: Samples, node: Node, work: Workspace) -> None:
    n_responses = table.responses.shape[1]
    for response in range(n_responses):
        use_channel(work, response + 1, response + 1, 0)
    for offset in range(node.stop - node.start):
        target, units = samples.target[at(node.start + offset)], work.units[offset]
        work.response[offset] = offset * n_responses
        for response in range(n_responses):
            moment = growing.response_of(table, node, target, response, units)
            work.moments[at(offset * n_responses + response)] = moment
            work.channel_total[response + 1] += moment

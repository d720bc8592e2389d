"""A node's rows in fixed point, the channels that it uses, and the total of each channel."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable, Samples
from gpuforest._kernels.cpu import vectors
from gpuforest._kernels.cpu.compiler import at, inline
from gpuforest._kernels.cpu.compress import WORD
from gpuforest._kernels.cpu.vectors import LANES, filled, lane_numbers, load, store
from gpuforest._kernels.cpu.workspace import CLASS_COPIES, Workspace
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Extremes, Node
from gpuforest._rules import fixed_point
from gpuforest._rules.packing import count_of, label_of, row_of
from gpuforest._rules.primitives import maximum, minimum, to_float, to_int, where

_ROWS_FOR_COPIES = 32


class NodeSums(NamedTuple):
    """The totals of a node's rows. The total of each channel is in the workspace."""

    n_channels: int
    units: int
    n_rows: int
    are_left: bool
    """Whether histogram entries hold the sums on a split's left, and so need no running sum."""


@inline
def quantise(
    table: EncodedTable, samples: Samples, node: Node, are_left: bool, work: Workspace
) -> NodeSums:
    """Fill the workspace's entries for the node's rows and channels.

    The list of rows is padded to a whole vector with the first row, which then weighs nothing.
    """
    size, padding = node.stop - node.start, samples.entry[at(node.start)]
    greatest_label = int(node.greatest_target)
    all_units = all_second = filled(lane_numbers(), 0)
    for first in range(0, size, LANES):
        inside = lane_numbers() < size - first
        entry = where(inside, load(samples.entry, node.start + first), padding)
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
            inside &= not table.responses.shape[0]  # Several outputs are handled below.
            target = where(inside, load(samples.target, node.start + first), node.origin)
            response = fixed_point.moment_units(units, target, node.origin, node.target_scale)
            all_second += response
        all_units += units
        store(work.row, first, row_of(entry))
        store(work.units, first, units)
        store(work.response, first, response)

    total, second = vectors.sum_of(all_units), vectors.sum_of(all_second)
    if not table.n_classes:
        _use_channel(work, 0, 0, total)
        _use_channel(work, 1, 1, second)
        if table.responses.shape[0]:
            _use_responses(table, samples, node, work)
        return NodeSums(1 + table.responses.shape[1], total, size, are_left)
    if node.greatest_target > node.least_target + 1.0:
        return NodeSums(_use_present_classes(samples, node, work), total, size, are_left)
    _use_channel(work, 0, greatest_label - 1, total - second)
    _use_channel(work, 1, greatest_label, second)
    return NodeSums(2, total, size, are_left)


@inline
def _use_responses(table: EncodedTable, samples: Samples, node: Node, work: Workspace) -> None:
    n_responses = table.responses.shape[1]
    for response in range(n_responses):
        _use_channel(work, response + 1, response + 1, 0)
    for offset in range(node.stop - node.start):
        target, units = samples.target[at(node.start + offset)], work.units[offset]
        work.response[offset] = offset * n_responses
        for response in range(n_responses):
            moment = growing.response_of(table, node, target, response, units)
            work.moments[at(offset * n_responses + response)] = moment
            work.channel_total[response + 1] += moment


@inline
def _use_channel(work: Workspace, index: int, channel: int, total: int) -> None:
    work.channel_at[at(index)] = channel * work.channel_size
    work.channel_total[at(index)] = total


@inline
def _add_class_units(samples: Samples, node: Node, spacing: int, work: Workspace) -> None:
    sums, entries, units = work.class_units, samples.entry, work.units
    for first in range(0, node.stop - node.start, CLASS_COPIES):  # Padding rows weigh zero.
        sample, last = node.start + first, node.stop - 1
        one, two = entries[at(sample)], entries[at(min(sample + 1, last))]
        three, four = entries[at(min(sample + 2, last))], entries[at(min(sample + 3, last))]
        sums[at(label_of(one))] += units[at(first)]
        sums[at(label_of(two) + spacing)] += units[at(first + 1)]
        sums[at(label_of(three) + 2 * spacing)] += units[at(first + 2)]
        sums[at(label_of(four) + 3 * spacing)] += units[at(first + 3)]


@inline
def _use_present_classes(samples: Samples, node: Node, work: Workspace) -> int:
    """Give a channel to each class in the node, so that a deep node pays only for those."""
    sums, n_channels, stop = work.class_units, 0, int(node.greatest_target) + 1
    spacing = sums.shape[0] // CLASS_COPIES * (node.stop - node.start > _ROWS_FOR_COPIES)
    _add_class_units(samples, node, spacing, work)
    for first in range(int(node.least_target), stop, WORD):
        present = 0
        for label in range(first, min(first + WORD, stop), LANES):
            units = load(sums, label)
            for copy in range(1, CLASS_COPIES if spacing else 1):
                units += load(sums, label + copy * spacing)
                store(sums, label + copy * spacing, filled(units, 0))
                store(sums, label, units)
            present |= vectors.as_bits(units > 0) << label - first
        while present:
            label = first + vectors.trailing_zeros(present)
            _use_channel(work, n_channels, label, sums[at(label)])
            sums[at(label)], n_channels, present = 0, n_channels + 1, present & present - 1
    return n_channels


@inline
def _weights_from(samples: Samples, first: int) -> Array:
    if samples.weight.shape[0]:
        return load(samples.weight, first)
    return to_float(count_of(load(samples.entry, first)))


@inline
def extremes(samples: Samples, start: int, stop: int) -> Extremes:
    """The range of a node's targets and its greatest weight: `growing.extremes`, vectorised."""
    if samples.target.shape[0]:
        low, high = _range_of(samples.target, start, stop)
    else:
        low, high = _range_of_labels(samples.entry, start, stop)
    if not samples.weight.shape[0] + samples.target.shape[0]:  # Class counts need no scale.
        return low, high, 1.0
    heaviest = to_float(filled(lane_numbers(), 0))
    for first in range(start, stop, LANES):
        weight = where(lane_numbers() < stop - first, _weights_from(samples, first), 0.0)
        heaviest = maximum(weight, heaviest)
    return low, high, vectors.greatest_of(heaviest)


@inline
def _last_vector(values: Array, start: int, stop: int) -> tuple[int, Array]:
    """Return the start of a slice's last vector, and that vector padded with its first value."""
    last = start + (stop - start - 1 & -LANES)
    return last, where(lane_numbers() < stop - last, load(values, last), values[at(last)])


@inline
def _range_of(values: Array, start: int, stop: int) -> tuple[float, float]:
    last, least = _last_vector(values, start, stop)
    greatest = least
    for first in range(start, last, LANES):
        own = load(values, first)
        least, greatest = minimum(own, least), maximum(own, greatest)
    return vectors.least_of(least), vectors.greatest_of(greatest)


@inline
def _range_of_labels(entries: Array, start: int, stop: int) -> tuple[float, float]:
    """The class is in an entry's high 32 bits, and 32-bit lanes compare in fewer instructions."""
    last, ending = _last_vector(entries, start, stop)
    least = greatest = vectors.as_halves(ending)
    for first in range(start, last, LANES):
        own = vectors.as_halves(load(entries, first))
        least, greatest = minimum(own, least), maximum(own, greatest)
    low = vectors.least_of(vectors.high_halves(least))
    high = vectors.greatest_of(vectors.high_halves(greatest))
    return to_float(label_of(to_int(low) << 32)), to_float(label_of(to_int(high) << 32))

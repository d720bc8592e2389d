"""A node's rows in fixed point, and the sums over them."""

from typing import NamedTuple

from numba.cpython.unsafe.numbers import trailing_zeros

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import MIXED, Samples, Slices, Summaries, Table
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.sifting import WORD, as_bits, bit_count, first_bits, load_word
from gpuforest._kernels.cpu.vectors import (
    LANES,
    as_halves,
    filled,
    greatest_of,
    high_halves,
    lane_numbers,
    least_of,
    load,
    prefetch,
    store,
    sum_of,
)
from gpuforest._kernels.cpu.workspace import CLASS_COPIES, CLASSES_IN_A_BYTE, Workspace
from gpuforest._kernels.scalar import Node
from gpuforest._kernels.scalar.nodes import Extremes
from gpuforest._rules import fixed_point
from gpuforest._rules.packing import count_of, label_of, row_of
from gpuforest._rules.primitives import larger, select, smaller, to_float, to_int

_ROWS_FOR_COPIES = 32


class Sums(NamedTuple):
    """What a node's rows add up to. The total of each channel is in the workspace."""

    n_channels: int
    units: int
    n_rows: int
    are_left: bool
    """Whether slots get the sums on the left of their cuts, and need no running sums."""


@step
def _weights_from(samples: Samples, first: int) -> Array:
    if samples.weight.shape[0]:
        return load(samples.weight, first)
    return to_float(count_of(load(samples.entry, first)))


@step
def extremes(samples: Samples, start: int, stop: int) -> Extremes:
    """`scalar.extremes`, a vector at a time."""
    if samples.target.shape[0]:
        low, high = _range_of(samples.target, start, stop)
    else:
        low, high = _range_of_labels(samples.entry, start, stop)
    if not samples.weight.shape[0] + samples.target.shape[0]:  # Counts of classes need no scale.
        return low, high, 1.0
    heaviest = to_float(filled(lane_numbers(), 0))
    for first in range(start, stop, LANES):
        weight = select(lane_numbers() < stop - first, _weights_from(samples, first), 0.0)
        heaviest = larger(weight, heaviest)
    return low, high, greatest_of(heaviest)


@step
def _last_vector(values: Array, start: int, stop: int) -> tuple[int, Array]:
    """Where a slice's last vector starts; and that vector, with its first value beyond the end."""
    last = start + (stop - start - 1 & -LANES)
    return last, select(lane_numbers() < stop - last, load(values, last), values[at(last)])


@step
def _range_of(values: Array, start: int, stop: int) -> tuple[float, float]:
    last, least = _last_vector(values, start, stop)
    greatest = least
    for first in range(start, last, LANES):
        own = load(values, first)
        least, greatest = smaller(own, least), larger(own, greatest)
    return least_of(least), greatest_of(greatest)


@step
def _range_of_labels(entries: Array, start: int, stop: int) -> tuple[float, float]:
    """The class is in an entry's high half, and halves compare in fewer steps."""
    last, ending = _last_vector(entries, start, stop)
    least = greatest = as_halves(ending)
    for first in range(start, last, LANES):
        own = as_halves(load(entries, first))
        least, greatest = smaller(own, least), larger(own, greatest)
    low, high = least_of(high_halves(least)), greatest_of(high_halves(greatest))
    return to_float(label_of(to_int(low) << 32)), to_float(label_of(to_int(high) << 32))


@step
def quantise(table: Table, samples: Samples, node: Node, are_left: bool, work: Workspace) -> Sums:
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
            if are_left:
                store(work.label, first, label_of(entry))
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
        return Sums(1 + table.responses.shape[1], total, size, are_left)
    if node.greatest_target > node.least_target + 1.0:
        by_bits = are_left and total == size and table.n_classes <= CLASSES_IN_A_BYTE
        return Sums(_use_present_classes(samples, node, by_bits, work), total, size, are_left)
    _use_channel(work, 0, greatest_label - 1, total - second)
    _use_channel(work, 1, greatest_label, second)
    return Sums(2, total, size, are_left)


@step
def _use_channel(work: Workspace, index: int, channel: int, total: int) -> None:
    work.channel_at[at(index)] = channel * work.channel_size
    work.channel_total[at(index)] = total


@step
def _count_classes(size: int, work: Workspace) -> None:
    for first in range(0, size, WORD):
        labels, waiting = load_word(work.label, first), first_bits(size - first)
        while waiting:
            label = work.label[at(first + trailing_zeros(waiting))]
            group = waiting & as_bits(labels == label)
            work.class_units[label] += bit_count(group)
            waiting ^= group


@step
def _add_class_units(samples: Samples, node: Node, spacing: int, work: Workspace) -> None:
    sums, entries, units = work.class_units, samples.entry, work.units
    for first in range(0, node.stop - node.start, CLASS_COPIES):  # Rows beyond have no units.
        sample, last = node.start + first, node.stop - 1
        one, two = entries[at(sample)], entries[at(min(sample + 1, last))]
        three, four = entries[at(min(sample + 2, last))], entries[at(min(sample + 3, last))]
        sums[at(label_of(one))] += units[at(first)]
        sums[at(label_of(two) + spacing)] += units[at(first + 1)]
        sums[at(label_of(three) + 2 * spacing)] += units[at(first + 2)]
        sums[at(label_of(four) + 3 * spacing)] += units[at(first + 3)]


@step
def _use_present_classes(samples: Samples, node: Node, by_bits: bool, work: Workspace) -> int:
    """List the classes in the node, so that a deep node pays for those alone."""
    sums, n_channels, stop = work.class_units, 0, int(node.greatest_target) + 1
    size, spacing = node.stop - node.start, 0
    if by_bits:
        _count_classes(size, work)
    else:
        spacing = sums.shape[0] // CLASS_COPIES * (size > _ROWS_FOR_COPIES)
        _add_class_units(samples, node, spacing, work)
    for first in range(int(node.least_target), stop, WORD):
        present = 0
        for label in range(first, min(first + WORD, stop), LANES):
            units = load(sums, label)
            for copy in range(1, CLASS_COPIES if spacing else 1):
                units += load(sums, label + copy * spacing)
                store(sums, label + copy * spacing, filled(units, 0))
                store(sums, label, units)
            present |= as_bits(units > 0) << label - first
        while present:
            label = first + trailing_zeros(present)
            _use_channel(work, n_channels, label, sums[at(label)])
            sums[at(label)], n_channels, present = 0, n_channels + 1, present & present - 1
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


@step
def _summarise_counts(entries: Array, nodes: Slices, index: int, out: Summaries) -> None:
    """Classes without weights need no fixed point."""
    start, count, differences = nodes.start[index], 0, 0
    prefetch(entries, nodes.start[at(min(index + 8, nodes.size.shape[0] - 1))])
    for sample in range(start, start + nodes.size[index]):
        count += count_of(entries[at(sample)])
        differences |= entries[at(sample)] ^ entries[at(start)]
    out.weight[index] = count
    out.value[index] = MIXED if label_of(differences) else label_of(entries[at(start)])


@kernel
def summarise(samples: Samples, nodes: Slices, poisson: bool, out: Summaries) -> None:
    for index in range(nodes.size.shape[0]):
        if not samples.weight.shape[0] + samples.target.shape[0]:
            _summarise_counts(samples.entry, nodes, index, out)
            continue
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

"""The statistics of finished nodes, and the categories that they hold."""

from gpuforest._arrays import Array
from gpuforest._kernels.contract import (
    MIXED,
    CategorySums,
    EncodedTable,
    Samples,
    Slices,
    Summaries,
)
from gpuforest._kernels.cpu.compiler import at, inline, kernel
from gpuforest._kernels.cpu.vectors import prefetch
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules import fixed_point
from gpuforest._rules.binning import MISSING
from gpuforest._rules.packing import count_of, label_of, row_of


@inline
def _open(samples: Samples, nodes: Slices, index: int) -> Node:
    start, stop = nodes.start[index], nodes.start[index] + nodes.size[index]
    return growing.make_node(samples, (start, stop), growing.extremes(samples, start, stop, 1))


@inline
def _summarise_counts(entries: Array, nodes: Slices, index: int, out: Summaries) -> None:
    """Classes without weights need no fixed point."""
    start, count, differences = nodes.start[index], 0, 0
    for sample in range(start, start + nodes.size[index]):
        count += count_of(entries[at(sample)])
        differences |= entries[at(sample)] ^ entries[at(start)]
    out.weight[index] = count
    out.value[index] = MIXED if label_of(differences) else label_of(entries[at(start)])


@kernel
def summarise(samples: Samples, nodes: Slices, criterion: int, out: Summaries) -> None:
    for index in range(nodes.size.shape[0]):
        ahead = nodes.start[at(min(index + 8, nodes.size.shape[0] - 1))]
        prefetch(samples.entry, ahead)
        prefetch(samples.target, ahead * (samples.target.shape[0] > 0))
        if not samples.weight.shape[0] + samples.target.shape[0]:
            _summarise_counts(samples.entry, nodes, index, out)
            continue
        if nodes.size[index] == 1 and not samples.weight.shape[0]:  # Most leaves of a regression.
            sample = at(nodes.start[index])
            out.weight[index], out.impurity[index] = count_of(samples.entry[sample]), 0.0
            out.value[index] = samples.target[sample] + 0.0
            continue
        node = _open(samples, nodes, index)
        units, moment = growing.sum_units(samples, node, node.start, 1)
        mean = fixed_point.mean_target(units, moment, node.origin, node.target_scale)
        spread = growing.sum_spread(samples, node, criterion, mean, node.start, 1)
        growing.write_summary(samples, node, (units, mean, spread, criterion), out, index)


@kernel
def add_class_weights(samples: Samples, nodes: Slices, out: Array) -> None:
    for index in range(nodes.size.shape[0]):
        node = _open(samples, nodes, index)
        for sample in range(node.start, node.stop):
            label = label_of(samples.entry[at(sample)])
            out[index, at(label)] += growing.units_of(samples, node, sample)


@kernel
def add_category_terms(codes: Array, samples: Samples, roots: Slices, sums: CategorySums) -> None:
    for tree in range(roots.size.shape[0]):
        for sample in range(roots.start[tree], roots.start[tree] + roots.size[tree]):
            growing.add_terms(codes, samples, tree, sample, sums)


@kernel
def count_missing(
    table: EncodedTable, samples: Samples, nodes: Slices, columns: Array, out: Array
) -> None:
    for index in range(nodes.size.shape[0]):
        prefetch(samples.entry, nodes.start[at(min(index + 8, nodes.size.shape[0] - 1))])
        column, count = columns[index], 0
        for sample in range(nodes.start[index], nodes.start[index] + nodes.size[index]):
            count += table.codes[at(row_of(samples.entry[at(sample)])), at(column)] == MISSING
        out[index] = count


@kernel
def list_category_keys(
    table: EncodedTable, samples: Samples, nodes: Slices, columns: Array, seen_by: Array, out: Array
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

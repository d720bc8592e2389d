"""The rows of many nodes in fixed point, and the sums over them."""

import math
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.operations import owners, running_total, scatter, take
from gpuforest._arrays.place import place_of
from gpuforest._kernels.contract import MIXED, Samples, Slices, Summaries, Table
from gpuforest._kernels.scalar import weight_of
from gpuforest._rules import fixed_point
from gpuforest._rules.packing import label_of, row_of
from gpuforest._rules.primitives import to_float, to_int


class NodeRows(NamedTuple):
    """One entry for each sample of each node."""

    node: Array
    sample: Array
    row: Array
    units: Array
    response: Array
    """int64: the class, or the moment in regression."""


class Scales(NamedTuple):
    """One entry for each node."""

    least_target: Array
    greatest_target: Array
    weight: Array
    target: Array


def gather(table: Table, samples: Samples, nodes: Slices) -> tuple[NodeRows, Scales]:
    place = place_of(nodes.size)
    n_nodes = nodes.size.shape[0]
    node = owners(nodes.size)
    skipped = nodes.start - running_total(nodes.size)[:-1]
    sample = place.arange(node.shape[0]) + take(skipped, node)
    entry = take(samples.entry, sample)
    row = row_of(entry)
    target = to_float(label_of(entry)) if table.n_classes else take(samples.target, sample)

    weighted = table.weights.shape[0] > 0
    weight = weight_of(table, entry)
    least = scatter("minimum", node, target, n_nodes, math.inf)
    greatest = scatter("maximum", node, target, n_nodes, -math.inf)
    heaviest = scatter("maximum", node, weight, n_nodes, 0.0)
    factors = fixed_point.node_scales(nodes.size, heaviest, greatest - least, weighted)
    scales = Scales(least, greatest, *factors)

    units = fixed_point.weight_units(weight, take(scales.weight, node))
    if table.n_classes:
        return NodeRows(node, sample, row, units, label_of(entry)), scales
    moment = fixed_point.moment_units(units, target, take(least, node), take(scales.target, node))
    return NodeRows(node, sample, row, units, moment), scales


def codes_at(table: Table, rows: NodeRows, column_of_node: Array) -> Array:
    """Each row's code in its own node's column."""
    flat = place_of(table.codes).xp.reshape(table.codes, (-1,))
    return to_int(take(flat, rows.row * table.codes.shape[1] + take(column_of_node, rows.node)))


def summarise(table: Table, samples: Samples, nodes: Slices) -> Summaries:
    xp = place_of(nodes.size).xp
    n_nodes = nodes.size.shape[0]
    rows, scales = gather(table, samples, nodes)
    units = scatter("add", rows.node, rows.units, n_nodes, 0)
    weight = to_float(units) / scales.weight
    target_range = scales.greatest_target - scales.least_target
    if table.n_classes:
        label = xp.where(target_range > 0.0, MIXED, scales.least_target)
        return Summaries(weight, label, xp.zeros_like(label))

    moment = scatter("add", rows.node, rows.response, n_nodes, 0)
    mean = fixed_point.mean_target(units, moment, scales.least_target, scales.target)
    of_own_node = (take(values, rows.node) for values in (mean, target_range, scales.target))
    spreads = fixed_point.spread_units(rows.units, take(samples.target, rows.sample), *of_own_node)
    spread = scatter("add", rows.node, spreads, n_nodes, 0)
    return Summaries(weight, mean, fixed_point.variance(units, spread, target_range, scales.target))


def class_weights(table: Table, samples: Samples, nodes: Slices) -> Array:
    rows, _ = gather(table, samples, nodes)
    shape = (nodes.size.shape[0], table.n_classes)
    cells = rows.node * table.n_classes + rows.response
    return place_of(cells).xp.reshape(scatter("add", cells, rows.units, math.prod(shape), 0), shape)

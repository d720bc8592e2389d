"""The rows of many nodes in fixed point, and the sums over them."""

import math
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import scatter, take
from gpuforest._kernels.contract import (
    MIXED,
    CategorySums,
    EncodedTable,
    Frontier,
    NodeConstraints,
    Samples,
    Slices,
    SplitParameters,
    Summaries,
)
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Extremes, Node
from gpuforest._kernels.slices import spread_out
from gpuforest._rules import fixed_point
from gpuforest._rules.packing import row_of
from gpuforest._rules.primitives import to_float, to_int


class OpenRows(NamedTuple):
    """One entry for each sample of each node."""

    node: Array
    sample: Array
    row: Array
    units: Array
    response: Array
    """int64 (samples, 1): the class. Or (samples, responses): the moments."""


class OpenLevel(NamedTuple):
    """The nodes of a frontier, with the conditions that their splits must meet."""

    table: EncodedTable
    search: SplitParameters
    frontier: Frontier
    nodes: Node
    limits: NodeConstraints


class _RawRows(NamedTuple):
    node: Array
    sample: Array
    target: Array
    weight: Array


def _raw_rows(samples: Samples, slices: Slices) -> tuple[_RawRows, Extremes]:
    node, sample = spread_out(slices)
    target, weight = growing.target_of(samples, sample), growing.weight_of(samples, sample)
    n_nodes = slices.size.shape[0]
    return _RawRows(node, sample, target, weight), (
        scatter("minimum", node, target, n_nodes, math.inf),
        scatter("maximum", node, target, n_nodes, -math.inf),
        scatter("maximum", node, weight, n_nodes, 0.0),
    )


def _units(rows: _RawRows, nodes: Node) -> Array:
    return fixed_point.weight_units(rows.weight, take(nodes.weight_scale, rows.node))


def _moments(rows: _RawRows, nodes: Node, units: Array, targets: Array) -> Array:
    origin, scale = take(nodes.origin, rows.node), take(nodes.target_scale, rows.node)
    return fixed_point.moment_units(units[:, None], targets, origin[:, None], scale[:, None])


def open_for_search(
    table: EncodedTable, search: SplitParameters, samples: Samples, frontier: Frontier
) -> tuple[OpenRows, Node]:
    rows, found = _raw_rows(samples, Slices(frontier.start, frontier.size))
    bounds = frontier.start, frontier.start + frontier.size
    nodes = growing.search_node(table, search, samples, bounds, found)
    units = _units(rows, nodes)
    if table.n_classes:
        response = to_int(rows.target)[:, None]
    elif table.responses.shape[0]:
        response = _moments(rows, nodes, units, take(table.responses, to_int(rows.target)))
    else:
        response = _moments(rows, nodes, units, rows.target[:, None])
    row = row_of(take(samples.entry, rows.sample))
    return OpenRows(rows.node, rows.sample, row, units, response), nodes


def _open(samples: Samples, slices: Slices) -> tuple[_RawRows, Node, Array]:
    rows, found = _raw_rows(samples, slices)
    nodes = growing.make_node(samples, (slices.start, slices.start + slices.size), found)
    return rows, nodes, _units(rows, nodes)


def summarise(samples: Samples, slices: Slices, criterion: int) -> Summaries:
    xp = backend_of(slices.size).xp
    n_nodes = slices.size.shape[0]
    rows, nodes, units = _open(samples, slices)
    total = scatter("add", rows.node, units, n_nodes, 0)
    weight, span = to_float(total) / nodes.weight_scale, nodes.greatest_target - nodes.least_target
    if not samples.target.shape[0]:
        label = xp.where(span > 0.0, MIXED, nodes.least_target)
        return Summaries(weight, label, xp.zeros_like(label))

    moments = _moments(rows, nodes, units, rows.target[:, None])[:, 0]
    moment = scatter("add", rows.node, moments, n_nodes, 0)
    mean = fixed_point.mean_target(total, moment, nodes.origin, nodes.target_scale)
    own_mean, own_span, own_scale = (take(v, rows.node) for v in (mean, span, nodes.target_scale))
    spreads = fixed_point.spread_units(criterion, units, rows.target, own_mean, own_span, own_scale)
    spread = scatter("add", rows.node, xp.where(own_span > 0.0, spreads, 0), n_nodes, 0)
    impurity = fixed_point.impurity(criterion, total, spread, span, nodes.target_scale)
    return Summaries(weight, mean, impurity)


def add_category_terms(codes: Array, samples: Samples, roots: Slices, sums: CategorySums) -> None:
    xp, (_, n_trees, n_codes) = backend_of(codes).xp, sums.out.shape
    tree, sample = spread_out(roots)
    index = tree * n_codes + to_int(take(codes[:, sums.column], row_of(samples.entry)))
    scales = xp.unstack(take(sums.scales, tree), axis=1)
    for at, term in enumerate(growing.terms_of(samples, sample, scales)):
        total = scatter("add", index, term, n_trees * n_codes, 0)
        sums.out[at, ...] = xp.reshape(total, (n_trees, n_codes))


def class_weights(samples: Samples, slices: Slices, n_classes: int) -> Array:
    rows, _, units = _open(samples, slices)
    shape = (slices.size.shape[0], n_classes)
    index = rows.node * n_classes + to_int(rows.target)
    return backend_of(index).xp.reshape(scatter("add", index, units, math.prod(shape), 0), shape)

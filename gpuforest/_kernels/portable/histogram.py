"""The best cut of one column in each of many nodes.

The nodes' histograms lie end to end, as *cells*. A node's slot 0 is for missing values, and slot
`b + 1` for bucket `b`. Only the occupied cells are kept: a deep level would be mostly zeros.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import (
    interleave,
    running_total,
    scatter,
    take,
    take_each,
    where_true,
)
from gpuforest._kernels.contract import SplitParameters
from gpuforest._kernels.portable.nodes import NodeRows
from gpuforest._kernels.scalar import Node, add_class, allows_means
from gpuforest._rules import gains
from gpuforest._rules.primitives import to_float, to_int


class Cuts(NamedTuple):
    """Cuts in order of node and rank. Each is given by the cells that it sends left."""

    node: Array
    cut: Array
    first_left: Array
    stop_left: Array
    first_of_node: Array
    stop_of_node: Array


class ScoredCuts(NamedTuple):
    gain: Array
    cut: Array
    left_weight: Array
    right_weight: Array


class Demands(NamedTuple):
    """What each node asks of a cut."""

    nodes: Node
    least_weight: Array
    bounds: Array
    direction: Array | None
    """Of the node's present column, if any column is monotonic."""


def best_cuts(
    n_classes: int,
    search: SplitParameters,
    rows: NodeRows,
    slot: Array,
    n_slots: Array,
    demands: Demands,
) -> ScoredCuts | None:
    """Each node's best cut, or None if no node has a valid one."""
    xp = backend_of(slot).xp
    first_slot = running_total(n_slots)
    occupied, cell = _occupied_cells(take(first_slot, rows.node) + slot, int(first_slot[-1]))
    cuts = _list_cuts(occupied, first_slot)
    n_cells = occupied.shape[0]

    left_weight, right_weight = _sides(*_sums(cuts, n_cells, cell, rows.units))
    valid = gains.both_reach(left_weight, right_weight, take(demands.least_weight, cuts.node))
    if search.min_leaf_rows > 1:
        n_rows = _sides(*_sums(cuts, n_cells, cell, xp.ones_like(cell)))
        valid = valid & gains.both_reach(*n_rows, search.min_leaf_rows)
    if demands.direction is not None:
        response = rows.response[:, 0] * rows.units if n_classes else rows.response[:, 0]
        direction, bounds = take(demands.direction, cuts.node), take(demands.bounds, cuts.node)
        in_order = allows_means(
            take_each(demands.nodes, cuts.node),
            (direction, bounds[:, 0], bounds[:, 1]),
            _sums(cuts, n_cells, cell, response),
            (left_weight, right_weight),
        )
        valid = valid & (in_order | (direction == 0.0))
    valid = where_true(valid)
    if not valid.shape[0]:
        return None
    cuts = take_each(cuts, valid)
    weights = take(left_weight, valid), take(right_weight, valid)

    tally = (xp.zeros_like(weights[0]),) * 3
    for own_cell, units in _channels(rows, cell, n_classes):
        tally = add_class(search.criterion, tally, *_sums(cuts, n_cells, own_cell, units), weights)
    gain = gains.class_gain(search.criterion, tally, *weights)
    return _winners(cuts.node, ScoredCuts(gain, cuts.cut, *weights), n_slots.shape[0])


def _occupied_cells(address: Array, n_addresses: int) -> tuple[Array, Array]:
    """The sorted addresses in use, and each row's index among them."""
    xp = backend_of(address).xp
    if n_addresses > 8 * address.shape[0]:
        occupied, cell = xp.unique_inverse(address)
        return occupied, to_int(cell)
    used = scatter("maximum", address, xp.ones_like(address), n_addresses, 0)
    return where_true(used > 0), take(running_total(used), address)


def _list_cuts(occupied: Array, first_slot: Array) -> Cuts:
    """A cut after each bucket; and a second, without the missing cell, where there is one."""
    backend = backend_of(occupied)
    xp = backend.xp
    first_cell = xp.searchsorted(occupied, first_slot)
    node = xp.searchsorted(first_slot, occupied, side="right") - 1
    bucket = occupied - take(first_slot, node) - 1
    first, stop = take(first_cell, node), take(first_cell, node + 1)
    cuts = Cuts(node, 2 * bucket, first, backend.arange(occupied.shape[0]) + 1, first, stop)
    is_real = bucket >= 0
    if bool(xp.all(is_real)):
        return cuts
    missing_right = cuts._replace(cut=cuts.cut + 1, first_left=first + 1)
    both = Cuts(*map(interleave, cuts, missing_right))
    return take_each(both, where_true(interleave(is_real, is_real & (take(bucket, first) < 0))))


def _sums(cuts: Cuts, n_cells: int, cell: Array, units: Array) -> tuple[Array, Array]:
    """The sums of `units` to the left of each cut, and over its whole node."""
    # The running total may wrap around between nodes; differences within a node are exact.
    before = running_total(scatter("add", cell, units, n_cells, 0))
    left = take(before, cuts.stop_left) - take(before, cuts.first_left)
    total = take(before, cuts.stop_of_node) - take(before, cuts.first_of_node)
    return left, total


def _sides(left: Array, total: Array) -> tuple[Array, Array]:
    return to_float(left), to_float(total - left)


def _channels(rows: NodeRows, cell: Array, n_classes: int) -> Iterator[tuple[Array, Array]]:
    """The cells and the units of each response, or of each class that is present."""
    if not n_classes:
        yield from ((cell, rows.response[:, index]) for index in range(rows.response.shape[1]))
        return
    backend = backend_of(cell)
    bounds = backend.xp.searchsorted(rows.response[:, 0], backend.arange(n_classes + 1))
    for start, stop in itertools.pairwise(to_host(bounds).tolist()):
        if start < stop:
            yield cell[start:stop], rows.units[start:stop]


def _winners(node: Array, cuts: ScoredCuts, n_nodes: int) -> ScoredCuts:
    """Each node's first cut of greatest gain."""
    backend = backend_of(node)
    last = node.shape[0] - 1
    gain = scatter("maximum", node, cuts.gain, n_nodes, gains.NO_GAIN)
    index = backend.xp.where(cuts.gain == take(gain, node), backend.arange(last + 1), last)
    return take_each(cuts, scatter("minimum", node, index, n_nodes, last))._replace(gain=gain)

"""The best split of one column in each of many nodes.

The nodes' histograms lie end to end. Index 0 of a node's histogram is for missing values, and index
`b + 1` for bin `b`. Only the occupied *entries* are kept: a deep level would be mostly zeros.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import (
    interleave,
    owners,
    running_total,
    scatter,
    take,
    take_each,
    where_true,
)
from gpuforest._kernels.contract import CATEGORICAL
from gpuforest._kernels.portable.nodes import OpenLevel, OpenRows
from gpuforest._kernels.scalar.growing import add_class, allows_means
from gpuforest._rules import gains
from gpuforest._rules.primitives import to_float


class SplitCandidates(NamedTuple):
    """Split candidates, by node and then by number. Each sends a range of entries left."""

    node: Array
    candidate: Array
    first_left: Array
    stop_left: Array


class ScoredSplits(NamedTuple):
    gain: Array
    candidate: Array
    left_weight: Array
    right_weight: Array


def best_candidates(
    level: OpenLevel, column: Array, rows: OpenRows, index: Array, lengths: Array
) -> ScoredSplits | None:
    """Each node's best split, or None if no node has a valid one."""
    xp, (table, search, frontier, nodes, limits) = backend_of(index).xp, level
    first_index = running_total(lengths)
    occupied, entry = _occupied_entries(take(first_index, rows.node) + index, int(first_index[-1]))
    first_entry = xp.searchsorted(occupied, first_index)
    splits = _list_candidates(occupied, first_index, first_entry)

    def sums(splits: SplitCandidates, entry: Array, units: Array) -> tuple[Array, Array]:
        """The sums of `units` to the left of each candidate, and over its whole node."""
        # The running total may wrap around between nodes; differences within a node are exact.
        before = running_total(scatter("add", entry, units, occupied.shape[0], 0))
        left = take(before, splits.stop_left) - take(before, splits.first_left)
        return left, take(xp.diff(take(before, first_entry)), splits.node)

    left_weight, right_weight = _sides(*sums(splits, entry, rows.units))
    least = gains.least_side_weight(take(limits.min_leaf_weight, frontier.tree), nodes.weight_scale)
    valid = gains.both_reach(left_weight, right_weight, take(least, splits.node))
    if search.min_leaf_rows > 1:
        n_rows = _sides(*sums(splits, entry, xp.ones_like(entry)))
        valid = valid & gains.both_reach(*n_rows, search.min_leaf_rows)
    if limits.bounds.shape[1]:
        response = rows.response[:, 0] * rows.units if table.n_classes else rows.response[:, 0]
        kind = take(table.kinds, take(column, splits.node))
        bounds = take(limits.bounds, splits.node)
        direction = xp.where(kind == CATEGORICAL, 0.0, to_float(kind))
        in_order = allows_means(
            take_each(nodes, splits.node),
            (direction, bounds[:, 0], bounds[:, 1]),
            sums(splits, entry, response),
            (left_weight, right_weight),
        )
        valid = valid & (in_order | (direction == 0.0))
    valid = where_true(valid)
    if not valid.shape[0]:
        return None
    splits = take_each(splits, valid)
    weights = take(left_weight, valid), take(right_weight, valid)

    terms = (xp.zeros_like(weights[0]),) * 3
    for own_entry, units in _channels(rows, entry, table.n_classes):
        left, whole = sums(splits, own_entry, units)
        terms = add_class(search.criterion, terms, left, whole, weights)
    gain = gains.class_gain(search.criterion, terms, *weights)
    return _winners(splits.node, ScoredSplits(gain, splits.candidate, *weights), lengths.shape[0])


def _occupied_entries(address: Array, n_addresses: int) -> tuple[Array, Array]:
    """The sorted addresses in use, and each row's index among them."""
    backend, n_rows = backend_of(address), address.shape[0]
    xp, row_bits = backend.xp, n_rows.bit_length()
    if 4 * n_rows < n_addresses < 2 ** (63 - row_bits):
        # Sorting is several times as fast as the `argsort` in `unique_inverse`.
        packed = xp.sort(address << row_bits | backend.arange(n_rows), stable=False)
        ordered, row = packed >> row_bits, packed & (2**row_bits - 1)
        is_first = xp.diff(ordered, prepend=ordered[:1] - 1) != 0
        entry = scatter("add", row, running_total(is_first)[1:] - 1, n_rows, 0)
        return take(ordered, where_true(is_first)), entry
    used = scatter("maximum", address, xp.ones_like(address), n_addresses, 0)
    return where_true(used > 0), take(running_total(used), address)


def _list_candidates(occupied: Array, first_index: Array, first_entry: Array) -> SplitCandidates:
    """One candidate after each bin, and a second with missing values on the right, if any."""
    backend = backend_of(occupied)
    xp = backend.xp
    node = owners(xp.diff(first_entry))
    bin_index = occupied - take(first_index, node) - 1
    first, stop_left = take(first_entry, node), backend.arange(occupied.shape[0]) + 1
    splits = SplitCandidates(node, 2 * bin_index, first, stop_left)
    is_real = bin_index >= 0
    if bool(xp.all(is_real)):
        return splits
    missing_right = splits._replace(candidate=splits.candidate + 1, first_left=first + 1)
    both = SplitCandidates(*map(interleave, splits, missing_right))
    return take_each(both, where_true(interleave(is_real, is_real & (take(bin_index, first) < 0))))


def _sides(left: Array, total: Array) -> tuple[Array, Array]:
    return to_float(left), to_float(total - left)


def _channels(rows: OpenRows, entry: Array, n_classes: int) -> Iterator[tuple[Array, Array]]:
    """The entries and the units of each response, or of each class that is present."""
    if not n_classes:
        yield from ((entry, rows.response[:, index]) for index in range(rows.response.shape[1]))
        return
    backend = backend_of(entry)
    bounds = backend.xp.searchsorted(rows.response[:, 0], backend.arange(n_classes + 1))
    for start, stop in itertools.pairwise(to_host(bounds).tolist()):
        if start < stop:
            yield entry[start:stop], rows.units[start:stop]


def _winners(node: Array, splits: ScoredSplits, n_nodes: int) -> ScoredSplits:
    """Each node's first candidate of greatest gain."""
    backend = backend_of(node)
    last = node.shape[0] - 1
    gain = scatter("maximum", node, splits.gain, n_nodes, gains.NO_GAIN)
    index = backend.xp.where(splits.gain == take(gain, node), backend.arange(last + 1), last)
    return take_each(splits, scatter("minimum", node, index, n_nodes, last))._replace(gain=gain)

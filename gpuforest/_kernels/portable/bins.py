"""Each row's bin, in the column that its node is examining."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import scatter, take, take_each, where_true
from gpuforest._kernels.contract import CATEGORICAL, EncodedTable
from gpuforest._kernels.portable.nodes import OpenLevel, OpenRows
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Bins
from gpuforest._kernels.slices import codes_at, order_starts
from gpuforest._rules import binning, categories, draws, routing
from gpuforest._rules.primitives import to_float, to_int

_MOST = categories.MAX_ORDERED_CATEGORIES


def node_codes(level: OpenLevel, rows: OpenRows, column: Array) -> Array:
    """Each row's code in its node's column, or its rank where the tree has an order."""
    if level.table.is_raw:
        return _side_codes(level, rows, column)
    code = codes_at(level.table, rows.row, take(column, rows.node))
    if level.table.order_start.shape[0]:
        start = take(order_starts(level.table, level.frontier.tree, column), rows.node)
        code[start >= 0] = to_int(take(level.table.category_rank, (start + code)[start >= 0]))
    return code


def cells_at(table: EncodedTable, row: Array, column: Array) -> Array:
    """Codes, or the values of a raw table."""
    if not table.is_raw:
        return codes_at(table, row, column)
    values = table.codes[row, column]
    return to_float(np.where(np.isnan(values), np.nan, values))  # `fmin` skips only a quiet NaN.


def _side_codes(level: OpenLevel, rows: OpenRows, column: Array) -> Array:
    values, most = cells_at(level.table, rows.row, take(column, rows.node)), routing.LARGEST_FLOAT
    least = scatter("fmin", rows.node, values, column.shape[0], most)
    greatest = scatter("fmax", rows.node, values, column.shape[0], -most)
    limits = routing.side_limits(draws.column_key(level.frontier.key, column), least, greatest)
    return routing.side_code(values, (take(limits[0], rows.node), take(limits[1], rows.node)))


def bins_for(level: OpenLevel, column: Array, low: Array, high: Array) -> Bins:
    """`growing.bins_for`, on arrays."""
    xp, (table, search, frontier, *_) = backend_of(column).xp, level
    zeros = xp.zeros_like(low)
    numbers = growing.number_bins(table, search, frontier.key, column, low, high)
    if not table.kinds.shape[0]:
        return Bins(*numbers, zeros, zeros > 0)
    is_categorical = take(table.kinds, column) == CATEGORICAL
    is_ranked = order_starts(table, frontier.tree, column) >= 0
    key = draws.column_key(frontier.key, column)
    by_mean = categories.orders_by_mean(key, to_int(frontier.size), high - low + 1, is_ranked)
    by_mean = by_mean & is_categorical & growing.may_order_categories(table, search)
    shift, merging = growing.category_shift(search), categories.merging_pattern(low, high)
    shuffling = categories.random_pattern(key, low, high, shift)
    fields = [*numbers, zeros]
    for applies, own in (  # A later case overrides an earlier one.
        (is_categorical, (1, shift, binning.N_BINS >> shift, shuffling)),
        (is_ranked, (*growing.rank_bins(search, key, low, high), 0)),
        (by_mean, (1, 0, categories.merged_bin(merging, high) + 1, merging)),
    ):
        fields = [xp.where(applies, *pair) for pair in zip(own, fields, strict=True)]
    return Bins._make([*fields, by_mean])


def recoded(table: EncodedTable, pattern: Array, node: Array, code: Array) -> Array:
    if not table.kinds.shape[0]:
        return code
    pattern = take(pattern, node)
    return backend_of(code).xp.where(pattern == 0, code, categories.recode(pattern, code))


def ranks_by_mean(table: EncodedTable, rows: OpenRows, code: Array, n_nodes: int) -> Array:
    """int64 (nodes, bins): each bin's rank by mean. `code` is the bin plus 1, or 0 if missing."""
    xp = backend_of(code).xp
    response = rows.response[:, 0]
    if table.n_classes:
        index = rows.node * table.n_classes + response
        weights = scatter("add", index, rows.units, n_nodes * table.n_classes, 0)
        heaviest = xp.argmax(xp.reshape(weights, (n_nodes, table.n_classes)), axis=1)
        response = xp.where(response == take(heaviest, rows.node), rows.units, 0)
    index = rows.node * (_MOST + 1) + code
    sums = (scatter("add", index, v, n_nodes * (_MOST + 1), 0) for v in (response, rows.units))
    key = xp.reshape(categories.ordering_key(*sums), (n_nodes, _MOST + 1))[:, 1:]
    return xp.argsort(xp.argsort(key, axis=1, stable=True), axis=1)


class MeanOrder:
    """The order of the bins in those nodes that sort them by mean."""

    def __init__(self, table: EncodedTable, rows: OpenRows, code: Array, by_mean: Array) -> None:
        self.backend = backend_of(code)
        self.by_mean = by_mean
        xp = self.backend.xp
        self.number = xp.maximum(xp.cumulative_sum(to_int(by_mean)) - 1, 0)
        own = where_true(take(by_mean, rows.node))
        rows = take_each(rows, own)
        rows = rows._replace(node=take(self.number, rows.node))
        self.ranks = ranks_by_mean(table, rows, take(code, own), int(self.number[-1]) + 1)

    def indices(self, node: Array, index: Array) -> Array:
        """The rows' histogram indices, once their nodes' bins are sorted."""
        xp = self.backend.xp
        at = take(self.number, node) * _MOST + xp.minimum(xp.maximum(index, 1), _MOST) - 1
        rank = take(xp.reshape(self.ranks, (-1,)), at)
        return xp.where(take(self.by_mean, node) & (index > 0), rank + 1, index)

    def lefts(self, split: Array) -> Array:
        """For each node, a bit for each bin on the left of its split."""
        goes_left = take(self.ranks, self.number) <= (split >> 1)[:, None]
        return self.backend.xp.sum(to_int(goes_left) << self.backend.arange(_MOST), axis=1)

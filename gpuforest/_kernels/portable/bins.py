"""Each row's bin, in the column that its node is examining."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import scatter, take, take_each, where_true
from gpuforest._kernels.contract import CATEGORICAL, EncodedTable
from gpuforest._kernels.portable.nodes import OpenLevel, OpenRows
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Bins
from gpuforest._rules import binning, categories, draws
from gpuforest._rules.primitives import to_int

_MOST = categories.MAX_ORDERED_CATEGORIES


def bins_for(level: OpenLevel, column: Array, low: Array, high: Array) -> Bins:
    """`growing.bins_for`, on arrays."""
    xp, (table, search, frontier, *_) = backend_of(column).xp, level
    zeros = xp.zeros_like(low)
    numbers = growing.number_bins(table, search, frontier.key, column, low, high)
    if not table.kinds.shape[0]:
        return Bins(*numbers, zeros, zeros > 0)
    is_categorical = take(table.kinds, column) == CATEGORICAL
    by_mean = is_categorical & categories.orders_by_mean(frontier.size, low, high)
    by_mean = by_mean & growing.may_order_categories(table, search)
    shuffled, shift = is_categorical & ~by_mean, growing.category_shift(search)
    pattern = categories.random_pattern(draws.column_key(frontier.key, column), low, high, shift)
    in_random_order = 1, shift, binning.N_BINS >> shift, pattern
    pairs = zip(in_random_order, (*numbers, zeros), strict=True)
    return Bins._make([*(xp.where(shuffled, *pair) for pair in pairs), by_mean])


def recoded(table: EncodedTable, pattern: Array, node: Array, code: Array) -> Array:
    if not table.kinds.shape[0]:
        return code
    pattern = take(pattern, node)
    return backend_of(code).xp.where(pattern == 0, code, categories.recode(pattern, code))


def ranks_by_mean(table: EncodedTable, rows: OpenRows, code: Array, n_nodes: int) -> Array:
    """int64 (nodes, categories): the rank of code `category + 1` in each node's order by mean."""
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
    """The order of the categories in those nodes that sort them by mean."""

    def __init__(self, table: EncodedTable, rows: OpenRows, code: Array, by_mean: Array) -> None:
        self.backend = backend_of(code)
        self.by_mean = by_mean
        xp = self.backend.xp
        self.number = xp.maximum(xp.cumulative_sum(to_int(by_mean)) - 1, 0)
        own = where_true(take(by_mean, rows.node))
        rows = take_each(rows, own)
        rows = rows._replace(node=take(self.number, rows.node))
        self.ranks = ranks_by_mean(table, rows, take(code, own), int(self.number[-1]) + 1)

    def bins(self, node: Array, code: Array, others: Array) -> Array:
        xp = self.backend.xp
        index = take(self.number, node) * _MOST + xp.minimum(xp.maximum(code, 1), _MOST) - 1
        rank = take(xp.reshape(self.ranks, (-1,)), index)
        return xp.where(take(self.by_mean, node), rank, others)

    def patterns(self, split: Array) -> Array:
        """For each node, the pattern of the categories to the left of its split."""
        goes_left = take(self.ranks, self.number) <= (split >> 1)[:, None]
        bits = to_int(goes_left) << (self.backend.arange(_MOST) + 1)
        return categories.subset_pattern(self.backend.xp.sum(bits, axis=1))

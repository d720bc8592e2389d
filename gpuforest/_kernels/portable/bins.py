"""Each row's bucket in its own node's column."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import scatter, take, take_each, where_true
from gpuforest._kernels.contract import CATEGORICAL, EncodedTable, Frontier, SplitParameters
from gpuforest._kernels.portable.nodes import NodeRows
from gpuforest._kernels.scalar import cuts
from gpuforest._kernels.scalar.cuts import Bins
from gpuforest._rules import binning, categories, draws
from gpuforest._rules.primitives import to_int

_LEVELS = categories.MAX_ORDERED_CATEGORIES


def bins_for(
    table: EncodedTable,
    search: SplitParameters,
    frontier: Frontier,
    column: Array,
    low: Array,
    high: Array,
) -> Bins:
    """`cuts.bins_for`, on arrays."""
    xp = backend_of(column).xp
    zeros = xp.zeros_like(low)
    numbers = cuts.number_bins(table, search, frontier.key, column, low, high)
    if not table.kinds.shape[0]:
        return Bins(*numbers, zeros, zeros > 0)
    is_categorical = take(table.kinds, column) == CATEGORICAL
    by_mean = is_categorical & categories.orders_by_mean(frontier.size, low, high)
    by_mean = by_mean & cuts.may_order_categories(table, search)
    shuffled, shift = is_categorical & ~by_mean, cuts.category_shift(search)
    pattern = categories.random_pattern(draws.column_key(frontier.key, column), low, high, shift)
    in_random_order = 1, shift, binning.N_BINS >> shift
    start, shifts, n_buckets = (
        xp.where(shuffled, *pair) for pair in zip(in_random_order, numbers, strict=True)
    )
    return Bins(start, shifts, n_buckets, xp.where(shuffled, pattern, 0), by_mean)


def recoded(table: EncodedTable, pattern: Array, node: Array, code: Array) -> Array:
    if not table.kinds.shape[0]:
        return code
    pattern = take(pattern, node)
    return backend_of(code).xp.where(pattern == 0, code, categories.recode(pattern, code))


def ranks_by_mean(table: EncodedTable, rows: NodeRows, code: Array, n_nodes: int) -> Array:
    """int64 (nodes, levels): the place of code `level + 1` in each node's order by mean."""
    xp = backend_of(code).xp
    response = rows.response[:, 0]
    if table.n_classes:
        cell = rows.node * table.n_classes + response
        weights = scatter("add", cell, rows.units, n_nodes * table.n_classes, 0)
        heaviest = xp.argmax(xp.reshape(weights, (n_nodes, table.n_classes)), axis=1)
        response = xp.where(response == take(heaviest, rows.node), rows.units, 0)
    cell = rows.node * (_LEVELS + 1) + code
    sums = (scatter("add", cell, v, n_nodes * (_LEVELS + 1), 0) for v in (response, rows.units))
    key = xp.reshape(categories.ordering_key(*sums), (n_nodes, _LEVELS + 1))[:, 1:]
    return xp.argsort(xp.argsort(key, axis=1, stable=True), axis=1)


class MeanOrder:
    """The order of the levels in those nodes that sort them by mean."""

    def __init__(self, table: EncodedTable, rows: NodeRows, code: Array, by_mean: Array) -> None:
        self.backend = backend_of(code)
        self.by_mean = by_mean
        self.number = self.backend.xp.maximum(
            self.backend.xp.cumulative_sum(to_int(by_mean)) - 1, 0
        )
        own = where_true(take(by_mean, rows.node))
        rows = take_each(rows, own)
        rows = rows._replace(node=take(self.number, rows.node))
        self.ranks = ranks_by_mean(table, rows, take(code, own), int(self.number[-1]) + 1)

    def binning(self, node: Array, code: Array, others: Array) -> Array:
        xp = self.backend.xp
        cell = take(self.number, node) * _LEVELS + xp.minimum(xp.maximum(code, 1), _LEVELS) - 1
        return xp.where(take(self.by_mean, node), take(xp.reshape(self.ranks, (-1,)), cell), others)

    def patterns(self, cut: Array) -> Array:
        """For each node, the pattern of the levels to the left of its cut."""
        goes_left = take(self.ranks, self.number) <= (cut >> 1)[:, None]
        bits = to_int(goes_left) << (self.backend.arange(_LEVELS) + 1)
        return categories.subset_pattern(self.backend.xp.sum(bits, axis=1))

"""The split search: each node examines columns in its own order, and all advance together."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import scatter, take, take_each, where_true
from gpuforest._kernels.contract import LEAF, EncodedTable
from gpuforest._kernels.portable.bins import MeanOrder, bins_for, cells_at, node_codes, recoded
from gpuforest._kernels.portable.histogram import best_candidates
from gpuforest._kernels.portable.nodes import OpenLevel, OpenRows
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Choice
from gpuforest._rules import binning, categories, draws, gains
from gpuforest._rules.primitives import any_of, minimum, to_float, to_int

_LEAST_CELLS = 2**12

_Order = tuple[Array, Array, Array]


class _Range(NamedTuple):
    """A column of each node. Where it does not vary, `low` and `high` are 1."""

    column: Array
    low: Array
    high: Array
    has_missing: Array
    varies: Array


def best_splits(level: OpenLevel, rows: OpenRows) -> Choice:
    xp, (table, search, frontier, nodes, _) = backend_of(rows.node).xp, level
    order = draws.column_order(frontier.key, table.n_shuffles, table.n_columns)
    if table.n_classes:  # Each class is then one slice of the rows, and of any subset of them.
        rows = take_each(rows, xp.argsort(rows.response[:, 0]))

    searching = growing.may_split(nodes, search.min_split_rows)
    n_cells = max(rows.node.shape[0], _LEAST_CELLS)
    position = n_varying = zeros = xp.zeros_like(frontier.key)
    best = Choice(to_float(zeros) + gains.NO_GAIN, zeros + LEAF, zeros, zeros, zeros > 0)
    while True:
        wanted = draws.wants_column(position, n_varying, search.max_features)
        searching = searching & (wanted | (best.column == LEAF)) & (position < table.n_columns)
        rows = _only(rows, where_true(take(searching, rows.node)))
        if not rows.node.shape[0]:
            break
        column = _column_at(table, order, position)
        code = node_codes(level, rows, column)
        span = _measure(rows, column, code)
        n_varying = n_varying + to_int(span.varies)
        kept = where_true(take(span.varies, rows.node))
        position = position + 1
        if 4 * kept.shape[0] < rows.node.shape[0] < n_cells // 4:  # Few rows, and mostly constant.
            position = position + _constants_ahead(table, rows, order, position, n_cells)
        if not kept.shape[0]:
            continue
        found = _try(level, _only(rows, kept), take(code, kept), span)
        if found is not None:
            better = found.gain > best.gain
            best = Choice(*(xp.where(better, *pair) for pair in zip(found, best, strict=True)))
    gain = gains.unscaled_gain(search.criterion, best.gain, nodes.weight_scale, nodes.target_scale)
    return best._replace(gain=gain)


def _column_at(table: EncodedTable, order: _Order, position: Array) -> Array:
    """A node that is past its last column gets that one again."""
    position = minimum(position, table.n_columns - 1)
    return draws.column_at(table.shuffles, table.n_columns, order, position)


def _constants_ahead(
    table: EncodedTable, rows: OpenRows, order: _Order, position: Array, n_cells: int
) -> Array:
    """How many columns from `position` on are constant in each node, as far as `n_cells` show."""
    backend, n_nodes, count = backend_of(position), position.shape[0], n_cells // rows.row.shape[0]
    ahead, node = backend.arange(min(count, table.n_columns)), rows.node[:, None]
    own_order = take(order[0], node), take(order[1], node), take(order[2], node)
    column = _column_at(table, own_order, take(position, node) + ahead)
    first_row = take(scatter("maximum", rows.node, rows.row, n_nodes, 0), node)
    own, first = (cells_at(table, row, column) for row in (rows.row[:, None], first_row))
    is_same = (own == first) | ((own != own) & (first != first))
    n_same = backend.xp.min(backend.xp.where(is_same, ahead.shape[0], ahead), axis=1)
    return scatter("minimum", rows.node, n_same, n_nodes, ahead.shape[0])


def _only(rows: OpenRows, kept: Array) -> OpenRows:
    return rows if kept.shape == rows.node.shape else take_each(rows, kept)


def _measure(rows: OpenRows, column: Array, code: Array) -> _Range:
    xp = backend_of(column).xp
    n_nodes = column.shape[0]
    low = scatter("minimum", rows.node, code, n_nodes, binning.NO_CODE)
    high = scatter("maximum", rows.node, code, n_nodes, binning.MISSING)
    if any_of(has_missing := low == binning.MISSING):
        real = xp.where(code == binning.MISSING, binning.NO_CODE, code)
        low = scatter("minimum", rows.node, real, n_nodes, binning.NO_CODE)
    varies = binning.varies(low, high, has_missing)
    # Other nodes get a column that has values, so that their lookups in the codebook are safe.
    column = xp.where(varies, column, xp.max(xp.where(varies, column, 0)))
    return _Range(column, xp.where(varies, low, 1), xp.where(varies, high, 1), has_missing, varies)


def _try(level: OpenLevel, rows: OpenRows, code: Array, span: _Range) -> Choice | None:
    """Each node's best split in its column, or None if no node has one."""
    xp, table = backend_of(code).xp, level.table
    bins = bins_for(level, span.column, span.low, span.high)
    code = recoded(table, bins.pattern, rows.node, code)
    bin_index = binning.bin_of(code, take(bins.low, rows.node), take(bins.shift, rows.node))
    index = xp.where(code == binning.MISSING, 0, bin_index + 1)
    by_mean, mean_order = bins.by_mean & span.varies, None
    if table.kinds.shape[0] and any_of(by_mean):
        mean_order = MeanOrder(table, rows, index, by_mean)
        index = mean_order.indices(rows.node, index)

    lengths = xp.where(span.varies, bins.n_bins + 1, 0)
    splits = best_candidates(level, span.column, rows, index, lengths)
    if splits is None:
        return None
    pattern = bins.pattern
    last_left = binning.last_left_code(splits.candidate, bins.low, bins.shift)
    if mean_order is not None:
        subset = categories.subset_pattern(pattern, bins.low, mean_order.lefts(splits.candidate))
        pattern = xp.where(by_mean, subset, pattern)
        last_left = xp.where(by_mean, categories.SUBSET_CODE, last_left)
    weights = splits.left_weight, splits.right_weight
    missing_left = binning.sends_missing_left(splits.candidate, span.has_missing, weights, pattern)
    return Choice(splits.gain, span.column, pattern, last_left, missing_left)

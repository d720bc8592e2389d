"""Each node's walk through its own order of the columns. All nodes take each step together."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.operations import scatter, take, take_each, where_true
from gpuforest._arrays.place import place_of
from gpuforest._kernels.contract import LEAF, Frontier, Search, Table
from gpuforest._kernels.portable.histogram import best_cuts
from gpuforest._kernels.portable.nodes import NodeRows, Scales, codes_at
from gpuforest._rules import buckets, draws, gains
from gpuforest._rules.primitives import to_int


class Best(NamedTuple):
    """The best split so far of each node."""

    gain: Array
    column: Array
    last_left: Array
    missing_left: Array


def best_splits(
    table: Table,
    search: Search,
    frontier: Frontier,
    rows: NodeRows,
    scales: Scales,
    min_leaf_weight: Array,
) -> Best:
    place = place_of(frontier.key)
    xp = place.xp
    n_nodes = frontier.key.shape[0]
    least_weight = gains.least_side_weight(take(min_leaf_weight, frontier.tree), scales.weight)
    order = draws.column_order(frontier.key, table.n_shuffles, table.n_columns)
    if table.n_classes:  # Each class is then one slice of the rows, and of any subset of them.
        rows = take_each(rows, xp.argsort(rows.response))

    searching = gains.may_split(
        frontier.size, scales.least_target, scales.greatest_target, search.min_split_rows
    )
    n_varying = place.zeros(n_nodes, "int64")
    best = Best(
        gain=place.full(n_nodes, gains.NO_GAIN, "float64"),
        column=place.full(n_nodes, LEAF, "int64"),
        last_left=place.zeros(n_nodes, "int64"),
        missing_left=place.zeros(n_nodes, "bool"),
    )
    for position in range(table.n_columns):
        wanted = draws.wants_column(position, n_varying, search.max_features)
        searching = searching & (wanted | (best.column == LEAF))
        rows = _only(rows, searching)
        if not rows.node.shape[0]:
            break
        column = draws.column_at(table.shuffles, table.n_columns, order, position)
        varies, found = _try_column(table, search, rows, column, least_weight)
        n_varying = n_varying + to_int(varies)
        if found is not None:
            better = found.gain > best.gain
            best = Best(*(xp.where(better, *pair) for pair in zip(found, best, strict=True)))
    gain = gains.unscaled_gain(search.criterion, best.gain, scales.weight, scales.target)
    return best._replace(gain=gain)


def _only(rows: NodeRows, keep_node: Array) -> NodeRows:
    kept = where_true(take(keep_node, rows.node))
    return rows if kept.shape == rows.node.shape else take_each(rows, kept)


def _try_column(
    table: Table, search: Search, rows: NodeRows, column: Array, least_weight: Array
) -> tuple[Array, Best | None]:
    """Whether each node's column varies in it, and its best split there."""
    xp = place_of(column).xp
    n_nodes = column.shape[0]
    code = codes_at(table, rows, column)
    real = xp.where(code == buckets.MISSING, buckets.NO_CODE, code)
    low = scatter("minimum", rows.node, real, n_nodes, buckets.NO_CODE)
    high = scatter("maximum", rows.node, code, n_nodes, buckets.MISSING)
    has_missing = scatter("maximum", rows.node, real, n_nodes, 0) == buckets.NO_CODE
    varies = buckets.varies(low, high, has_missing)

    kept = where_true(take(varies, rows.node))
    if not kept.shape[0]:
        return varies, None
    if kept.shape != code.shape:
        rows, code = take_each(rows, kept), take(code, kept)
    shift = buckets.bucket_shift(low, high)
    bucket = buckets.bucket_of(code, take(low, rows.node), take(shift, rows.node))
    slot = xp.where(code == buckets.MISSING, 0, bucket + 1)
    n_slots = xp.where(varies, buckets.bucket_of(high, low, shift) + 2, 0)
    cuts = best_cuts(table.n_classes, search, rows, slot, n_slots, least_weight)
    if cuts is None:
        return varies, None
    missing_left = buckets.sends_missing_left(
        cuts.cut, has_missing, cuts.left_weight, cuts.right_weight
    )
    return varies, Best(
        cuts.gain, column, buckets.last_left_code(cuts.cut, low, shift), missing_left
    )

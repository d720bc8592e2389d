"""Array code over nodes' slices, which the portable and the cuda set both use."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import owners, running_total, take, where_true
from gpuforest._kernels.contract import EncodedTable, Samples, Slices
from gpuforest._rules.binning import MISSING
from gpuforest._rules.packing import row_of, with_count
from gpuforest._rules.primitives import to_float, to_int


def spread_out(nodes: Slices) -> tuple[Array, Array]:
    """List every sample of every node. Returns each one's node and its index in the samples."""
    node = owners(nodes.size)
    skipped = nodes.start - running_total(nodes.size)[:-1]
    return node, backend_of(node).arange(node.shape[0]) + take(skipped, node)


def codes_at(table: EncodedTable, row: Array, column: Array) -> Array:
    flat = backend_of(table.codes).xp.reshape(table.codes, (-1,))
    return to_int(take(flat, row * table.row_width + column))


def order_starts(table: EncodedTable, tree: Array, column: Array) -> Array:
    """`growing.order_start`, on arrays."""
    xp = backend_of(tree).xp
    if not table.order_start.shape[0]:
        return xp.full_like(to_int(tree), -1)
    return take(xp.reshape(table.order_start, (-1,)), to_int(tree) * table.n_columns + column)


def category_keys(table: EncodedTable, samples: Samples, nodes: Slices, columns: Array) -> Array:
    node, sample = spread_out(nodes)
    return node << 32 | codes_at(table, row_of(take(samples.entry, sample)), take(columns, node))


def count_missing(table: EncodedTable, samples: Samples, nodes: Slices, columns: Array) -> Array:
    is_missing = category_keys(table, samples, nodes, columns) & 0xFFFFFFFF == MISSING
    return backend_of(columns).xp.diff(take(running_total(is_missing), running_total(nodes.size)))


def list_drawn(counts: Array, rows: Samples) -> tuple[Samples, Array]:
    backend = backend_of(counts)
    xp = backend.xp
    n_trees, n_rows = counts.shape
    counts = xp.reshape(counts, (-1,))
    drawn = where_true(counts != 0)
    row = drawn if n_trees == 1 else drawn - drawn // n_rows * n_rows
    bounds = xp.astype(xp.searchsorted(drawn, backend.arange(n_trees + 1) * n_rows), xp.int32)
    count = to_int(take(counts, drawn))
    target = take(rows.target, row) if rows.target.shape[0] else rows.target
    weight = take(rows.weight, row) * to_float(count) if rows.weight.shape[0] else rows.weight
    return Samples(with_count(take(rows.entry, row), count), target, weight), bounds

"""Array code over nodes' slices, which the portable and the cuda set both use."""

from gpuforest._arrays import Array
from gpuforest._arrays.operations import owners, running_total, take
from gpuforest._arrays.place import place_of
from gpuforest._kernels.contract import Samples, Slices, Table
from gpuforest._rules.packing import row_of
from gpuforest._rules.primitives import to_int


def spread_out(nodes: Slices) -> tuple[Array, Array]:
    """For each sample of each node in turn: the node, and the sample's index."""
    node = owners(nodes.size)
    skipped = nodes.start - running_total(nodes.size)[:-1]
    return node, place_of(node).arange(node.shape[0]) + take(skipped, node)


def codes_at(table: Table, row: Array, column: Array) -> Array:
    flat = place_of(table.codes).xp.reshape(table.codes, (-1,))
    return to_int(take(flat, row * table.row_width + column))


def level_keys(table: Table, samples: Samples, nodes: Slices, columns: Array) -> Array:
    node, sample = spread_out(nodes)
    return node << 32 | codes_at(table, row_of(take(samples.entry, sample)), take(columns, node))

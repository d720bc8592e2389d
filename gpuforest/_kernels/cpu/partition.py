"""Splitting the nodes of a level, each while its rows are still in cache."""

from gpuforest._arrays import Array
from gpuforest._kernels.contract import (
    LEAF,
    EncodedTable,
    Frontier,
    NodeConstraints,
    Samples,
    SplitParameters,
    Splits,
)
from gpuforest._kernels.cpu import search as dense
from gpuforest._kernels.cpu import sparse
from gpuforest._kernels.cpu.candidates import Opened
from gpuforest._kernels.cpu.compiler import at, kernel, step, step_by_layout
from gpuforest._kernels.cpu.dealing import move_rows, take_sides
from gpuforest._kernels.cpu.extremes import extremes
from gpuforest._kernels.cpu.gathering import AHEAD
from gpuforest._kernels.cpu.quantising import quantise
from gpuforest._kernels.cpu.scoring import Demands
from gpuforest._kernels.cpu.vectors import prefetch, width_of
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules.gains import least_side_weight
from gpuforest._rules.packing import row_of

_CACHED_BYTES = 2**19


def _prefetch_dense_row(table: EncodedTable, row: int) -> None:
    prefetch(table.codes, row * table.row_width)
    if table.row_width > width_of(table.codes):
        prefetch(table.codes, row * table.row_width + width_of(table.codes))


def _prefetch_sparse_row(table: EncodedTable, row: int) -> None:
    rows = table.codes.by_row
    prefetch(rows.other, rows.first[at(row)])


_prefetch_row = step_by_layout(_prefetch_dense_row, _prefetch_sparse_row)
_sums_sides = step_by_layout(lambda _, search: search.random_splits, lambda _, search: False)
_is_cached = step_by_layout(lambda table: table.codes.nbytes <= _CACHED_BYTES, lambda table: False)
_best_split = step_by_layout(dense.best_split, sparse.best_split)


@kernel
def split_nodes(
    table: EncodedTable,
    search: SplitParameters,
    buffers: tuple[Samples, Samples],
    frontier: Frontier,
    limits: NodeConstraints,
    work: Workspace,
    out: Splits,
) -> None:
    """Decide each node, and move its rows from the first buffer to the second."""
    samples, moved = buffers
    for index in range(frontier.size.shape[0]):
        _prefetch(table, buffers, frontier, index)
        start, stop = frontier.start[index], frontier.start[index] + frontier.size[index]
        if frontier.size[index] >= search.min_split_rows:
            found = extremes(samples, start, stop)
            node = growing.search_node(table, search, samples, (start, stop), found)
            if growing.may_split(node, search.min_split_rows):
                sums = quantise(table, samples, node, _sums_sides(table, search), work)
                opened = Opened(frontier.key[index], sums, _demands(limits, frontier, index, node))
                choice = _best_split(table, search, opened, work)
                if choice.column != LEAF:
                    growing.write_choice(search.criterion, node, choice, out, index)
                    out.left_code[index], out.right_code[index] = take_sides(node, choice, work)
                    out.left_size[index] = move_rows(buffers, node, work.units)
                    continue
        out.column[index] = LEAF
        for sample in range(start, stop):
            growing.move_sample(samples, sample, moved, sample)


@step
def _demands(limits: NodeConstraints, frontier: Frontier, index: int, node: Node) -> Demands:
    least = least_side_weight(limits.min_leaf_weight[at(frontier.tree[index])], node.weight_scale)
    if limits.bounds.shape[1]:
        return Demands(node, least, True, limits.bounds[index, 0], limits.bounds[index, 1])
    return Demands(node, least, False, 0.0, 0.0)


@step
def _prefetch(
    table: EncodedTable, buffers: tuple[Samples, Samples], frontier: Frontier, index: int
) -> None:
    """A small node has too few rows to hide the wait for them behind one another."""
    samples, moved = buffers
    last = frontier.size.shape[0] - 1
    start = frontier.start[at(min(index + 6, last))]
    prefetch(samples.entry, start)
    prefetch(moved.entry, start)
    if samples.target.shape[0]:
        prefetch(samples.target, start)
        prefetch(moved.target, start)
    ahead = at(min(index + 2, last))
    start, size = frontier.start[ahead], frontier.size[ahead]
    if size > 1 and not _is_cached(table):
        for sample in range(start, start + min(size, AHEAD)):
            _prefetch_row(table, row_of(samples.entry[at(sample)]))


@kernel
def open_children(
    level: tuple[Frontier, Splits], parents: Array, out: tuple[Frontier, Splits]
) -> None:
    for rank in range(parents.shape[0]):
        growing.open_children(level, at(parents[rank]), rank, out)

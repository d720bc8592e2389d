"""Splitting the nodes of a level, each while its rows are still in cache."""

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF, Frontier, Samples, Search, Splits, Table
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.histogram import code_at
from gpuforest._kernels.cpu.nodes import open_node
from gpuforest._kernels.cpu.search import best_split
from gpuforest._kernels.cpu.vectors import (
    LANES,
    filled,
    greatest_of,
    lane_numbers,
    least_of,
    load,
    prefetch,
    width_of,
)
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules.buckets import MISSING, NO_CODE, code_goes_left, gap_ends
from gpuforest._rules.packing import row_of
from gpuforest._rules.primitives import larger, select, smaller

_PREFETCHED_ROWS = 8


@kernel
def split_nodes(
    table: Table,
    search: Search,
    buffers: tuple[Samples, Samples],
    frontier: Frontier,
    min_leaf_weight: Array,
    work: Workspace,
    out: Splits,
) -> None:
    """Decide each node, and move its rows from the first buffer to the second."""
    samples, moved = buffers
    for vector in range(work.measured_for.shape[0]):
        work.measured_for[vector] = -1
    n_nodes = frontier.size.shape[0]
    for index in range(n_nodes):
        _prefetch(table, buffers, frontier, index)
        node = open_node(table, samples, frontier.start[index], frontier.size[index])
        if scalar.may_split(node, search.min_split_rows):
            least = min_leaf_weight[at(frontier.tree[index])]
            choice = best_split(table, search, samples, node, frontier.key[index], least, work)
            if choice.column != LEAF:
                scalar.write_choice(search.criterion, node, choice, out, index)
                out.left_size[index] = _partition(table, buffers, node, choice, work)
                out.left_code[index], out.right_code[index] = _gap(node, choice, work)
                continue
        out.column[index] = LEAF
        for sample in range(node.start, node.stop):
            scalar.move_sample(samples, sample, moved, sample)


@step
def _prefetch(
    table: Table, buffers: tuple[Samples, Samples], frontier: Frontier, index: int
) -> None:
    """A small node has too few rows to hide the wait for them behind one another."""
    samples, moved = buffers
    last = frontier.size.shape[0] - 1
    start = frontier.start[at(min(index + 6, last))]
    prefetch(samples.entry, start)
    prefetch(moved.entry, start)
    if not table.n_classes:
        prefetch(samples.target, start)
        prefetch(moved.target, start)
    ahead = at(min(index + 2, last))
    start, size, stride = frontier.start[ahead], frontier.size[ahead], table.codes.shape[1]
    second_line = min(stride - 1, width_of(table.codes))
    for offset in range(_PREFETCHED_ROWS):
        first = row_of(samples.entry[at(start + min(offset, size - 1))]) * stride
        prefetch(table.codes, first)
        prefetch(table.codes, first + second_line)


@step
def _partition(
    table: Table, buffers: tuple[Samples, Samples], node: Node, choice: Choice, work: Workspace
) -> int:
    """Left rows fill the slice from the front, and right rows from the back.

    Each row is written to both ends, and only one end advances: that needs no branch.
    """
    samples, moved = buffers
    codes = work.units  # The units have served their turn.
    size = node.stop - node.start
    for offset in range(size):
        codes[offset] = code_at(table, work, offset, choice.column)
    n_left = 0
    for offset in range(size):
        left = code_goes_left(codes[offset], choice.last_left, choice.missing_left)
        front, back = at(node.start + n_left), at(node.stop - 1 - offset + n_left)
        moved.entry[front] = moved.entry[back] = samples.entry[at(node.start + offset)]
        if not table.n_classes:
            moved.target[front] = moved.target[back] = samples.target[at(node.start + offset)]
        n_left += left
    return n_left


@step
def _gap(node: Node, choice: Choice, work: Workspace) -> tuple[int, int]:
    """The codes on either side of the cut, from those that `_partition` read."""
    size = node.stop - node.start
    left, right = filled(lane_numbers(), MISSING), filled(lane_numbers(), NO_CODE)
    for first in range(0, size, LANES):
        code = select(lane_numbers() < size - first, load(work.units, first), MISSING)
        on_left, on_right = gap_ends(code, choice.last_left)
        left, right = larger(left, on_left), smaller(right, on_right)
    return greatest_of(left), least_of(right)


@kernel
def open_children(
    level: tuple[Frontier, Splits], parents: Array, out: tuple[Frontier, Splits]
) -> None:
    for rank in range(parents.shape[0]):
        scalar.open_children(level, at(parents[rank]), rank, out)

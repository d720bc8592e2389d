"""Splitting the nodes of a level, each while its rows are still in cache."""

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF, Frontier, Samples, Search, Splits, Table
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.nodes import open_node
from gpuforest._kernels.cpu.search import best_split
from gpuforest._kernels.cpu.vectors import VECTOR_BYTES, prefetch
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules.buckets import MISSING, NO_CODE, code_goes_left
from gpuforest._rules.primitives import to_int

_PREFETCHED_ROWS = 32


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
        ahead = at(min(index + 1, n_nodes - 1))
        _prefetch_rows(table, samples, frontier.start[ahead], frontier.size[ahead])
        node = open_node(table, samples, frontier.start[index], frontier.size[index])
        least = min_leaf_weight[at(frontier.tree[index])]
        choice = best_split(table, search, samples, node, frontier.key[index], least, work)
        if choice.column == LEAF:
            out.column[index] = LEAF
            for sample in range(node.start, node.stop):
                scalar.move_sample(samples, sample, moved, sample)
        else:
            scalar.write_choice(search.criterion, node, choice, out, index)
            sides = _partition(table, samples, node, choice, moved)
            out.left_size[index], out.left_code[index], out.right_code[index] = sides


@step
def _prefetch_rows(table: Table, samples: Samples, start: int, size: int) -> None:
    """A small node has too few rows to hide the wait for them behind one another."""
    stride = table.codes.shape[1]
    second_line = min(stride - 1, VECTOR_BYTES // table.codes.itemsize)
    for offset in range(min(size, _PREFETCHED_ROWS)):
        first = samples.row[at(start + offset)] * stride
        prefetch(table.codes, first)
        prefetch(table.codes, first + second_line)


@step
def _partition(
    table: Table, samples: Samples, node: Node, choice: Choice, moved: Samples
) -> tuple[int, int, int]:
    """Left rows fill the slice from the front, and right rows from the back, with no branch."""
    front, back = node.start, node.stop - 1
    left_code, right_code = MISSING, NO_CODE
    for sample in range(node.start, node.stop):
        code = to_int(table.codes[samples.row[at(sample)], at(choice.column)])
        left = code_goes_left(code, choice.last_left, choice.missing_left)
        is_left = -to_int(left)
        scalar.move_sample(samples, sample, moved, back ^ ((front ^ back) & is_left))
        front -= is_left
        back -= 1 + is_left
        left_code = max(left_code, code & is_left)
        right_code = min(right_code, code + (NO_CODE & (is_left | ((code - 1) >> 63))))
    return front - node.start, left_code, right_code

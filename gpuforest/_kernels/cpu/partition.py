"""Splitting the nodes of a level. Each node's rows are partitioned while they are in cache."""

from gpuforest._arrays import Array
from gpuforest._kernels import contract
from gpuforest._kernels.contract import EncodedTable, Frontier, Samples, SplitParameters, Splits
from gpuforest._kernels.cpu import compress, dense, raw, sparse, vectors
from gpuforest._kernels.cpu.compiler import at, inline, inline_by_layout, kernel
from gpuforest._kernels.cpu.compress import ITEMS, QUAD, WORD, bit_count
from gpuforest._kernels.cpu.node_sums import extremes, quantise
from gpuforest._kernels.cpu.scoring import SearchedNode, SplitConstraints
from gpuforest._kernels.cpu.vectors import load, prefetch, store, width_of
from gpuforest._kernels.cpu.whole_trees import TreeProgress, WholeTrees, begin_tree, record_node
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Choice, Node
from gpuforest._rules.binning import MISSING, NO_CODE, code_goes_left, gap_ends
from gpuforest._rules.gains import least_side_weight
from gpuforest._rules.packing import row_of
from gpuforest._rules.primitives import maximum, minimum, where

_CACHED_BYTES = 2**19

_Buffers = tuple[Samples, Samples]
_Level = tuple[Frontier, contract.NodeConstraints]


def _prefetch_dense_row(table: EncodedTable, row: int) -> None:
    prefetch(table.codes, row * table.row_width)
    if table.row_width > width_of(table.codes):
        prefetch(table.codes, row * table.row_width + width_of(table.codes))


def _prefetch_sparse_row(table: EncodedTable, row: int) -> None:
    rows = table.codes.by_row
    prefetch(rows.other, rows.first[at(row)])


_prefetch_row = inline_by_layout(_prefetch_dense_row, _prefetch_sparse_row)
_sums_left_sides = inline_by_layout(lambda _, params: params.random_splits, lambda _, params: False)
_is_cached = inline_by_layout(lambda table: table.codes.nbytes <= _CACHED_BYTES, lambda _: False)
_best_split = inline_by_layout(dense.best_split, sparse.best_split)
_gap_ends = inline_by_layout(
    lambda own, codes, choice, chosen, size: codes,
    lambda own, codes, choice, chosen, size: raw.gap_ends(own.by_column, choice, chosen, size),
)


@kernel
def split_nodes(
    table: EncodedTable,
    params: SplitParameters,
    buffers: _Buffers,
    level: _Level,
    work: Workspace,
    growth: tuple[WholeTrees, TreeProgress],
) -> TreeProgress:
    """Split one level, or grow whole trees. One kernel does both, so that it is compiled once.

    For one level there are no roots, `n_started` stays zero, and `out.splits` gets an entry for
    each node. For whole trees, the level's frontier is the queue of the current tree's nodes.
    """
    queue, (trees, progress) = level[0], growth
    first, stop, depth, n_splits, n_started = progress
    n_samples = 0
    while n_samples < trees.samples_per_call:
        if first == stop:
            if n_started == trees.roots.size.shape[0]:
                break
            begin_tree(trees, n_started, n_splits, queue)
            first, stop, depth, n_started = 0, 1, 0, n_started + 1
        own, n_earlier = (buffers[1], buffers[0]) if depth & 1 else buffers, n_splits
        for index in range(first, stop):
            _prefetch(table, own, queue, index, stop - 1)
            step = index, n_splits if n_started else index, depth != trees.max_depth
            is_split = _split_node(table, params, own, level, work, trees.out.splits, step)
            if n_started:
                record_node(trees.out, queue, (n_started - 1, index, n_splits), is_split)
                n_splits, n_samples = n_splits + is_split, n_samples + queue.size[at(index)]
        first, stop, depth = stop, stop + 2 * (n_splits - n_earlier), depth + 1
    return TreeProgress(first, stop, depth, n_splits, n_started)


@inline
def _split_node(
    table: EncodedTable,
    params: SplitParameters,
    buffers: _Buffers,
    level: _Level,
    work: Workspace,
    out: Splits,
    step: tuple[int, int, bool],
) -> bool:
    """Find a node's split, and partition its rows from the first buffer into the second.

    `step` holds the node's index, its index in `out`, and whether its depth allows a split.
    """
    (samples, moved), frontier, (index, to, is_allowed) = buffers, level[0], step
    start, stop = frontier.start[index], frontier.start[index] + frontier.size[index]
    if is_allowed and frontier.size[index] >= params.min_split_rows:
        found = extremes(samples, start, stop)
        node = growing.search_node(table, params, samples, (start, stop), found)
        if growing.may_split(node, params.min_split_rows):
            sums = quantise(table, samples, node, _sums_left_sides(table, params), work)
            constraints = _constraints(level, index, node)
            key, tree = frontier.key[index], frontier.tree[index]
            searched = SearchedNode(params, key, tree, sums, constraints)
            choice = _best_split(table, searched, work)
            if choice.column != contract.LEAF:
                growing.write_choice(params.criterion, node, choice, out, to)
                codes = _mark_left(node, choice, work)
                ends = _gap_ends(work.layout, codes, choice, work.chosen, stop - start)
                out.left_code[to], out.right_code[to] = ends
                out.left_size[to] = _move_rows(buffers, node, work.units)
                return True
    out.column[to] = contract.LEAF
    for sample in range(start, stop):
        growing.move_sample(samples, sample, moved, sample)
    return False


@inline
def _constraints(level: _Level, index: int, node: Node) -> SplitConstraints:
    frontier, given = level
    least = least_side_weight(given.min_leaf_weight[at(frontier.tree[index])], node.weight_scale)
    if given.bounds.shape[1]:
        return SplitConstraints(node, least, True, given.bounds[index, 0], given.bounds[index, 1])
    return SplitConstraints(node, least, False, 0.0, 0.0)


@inline
def _prefetch(
    table: EncodedTable, buffers: _Buffers, frontier: Frontier, index: int, last: int
) -> None:
    """Prefetch for the nodes ahead. A small node has too few rows to overlap its own misses."""
    samples, moved = buffers
    start = frontier.start[at(min(index + 6, last))]
    prefetch(samples.entry, start)
    prefetch(moved.entry, start)
    if samples.target.shape[0]:
        prefetch(samples.target, start)
        prefetch(moved.target, start)
    ahead = at(min(index + 2, last))
    start, size = frontier.start[ahead], frontier.size[ahead]
    if size > 1 and not _is_cached(table):
        for sample in range(start, start + min(size, dense.ROWS_AHEAD)):
            _prefetch_row(table, row_of(samples.entry[at(sample)]))


@kernel
def open_children(
    level: tuple[Frontier, Splits], parents: Array, out: tuple[Frontier, Splits]
) -> None:
    for rank in range(parents.shape[0]):
        growing.open_children(level, at(parents[rank]), rank, out)


@inline
def _mark_left(node: Node, choice: Choice, work: Workspace) -> tuple[int, int]:
    """Set a bit in `work.units` for each row that goes left. Return the codes around the gap."""
    size, like = node.stop - node.start, load(work.chosen, 0)
    left, right, word = vectors.filled(like, MISSING), vectors.filled(like, NO_CODE), 0
    for first in range(0, size, ITEMS):
        code = where(compress.item_numbers() < size - first, load(work.chosen, first), MISSING)
        on_left, on_right = gap_ends(code, choice.last_left)
        left, right = maximum(left, on_left), minimum(right, on_right)
        bits = vectors.as_bits(code_goes_left(code, choice.last_left, choice.missing_left))
        work.units[at(first >> 6)] = word = word * (first & 63 != 0) | bits << (first & 63)
    return vectors.greatest_of(left), vectors.least_of(right)


@inline
def _move_rows(buffers: _Buffers, node: Node, is_left: Array) -> int:
    samples, moved = buffers
    if samples.target.shape[0]:
        _partition(samples.target, moved.target, node, is_left)
    if samples.weight.shape[0]:
        _partition(samples.weight, moved.weight, node, is_left)
    return _partition(samples.entry, moved.entry, node, is_left)


@inline
def _partition(values: Array, moved: Array, node: Node, is_left: Array) -> int:
    """Left rows fill the slice from the front and right rows from the back. Count the left ones.

    To avoid a branch, each row (or sorted group of four) is written to both ends, and each end
    advances only past the rows that belong there.
    """
    size, front, back = node.stop - node.start, node.start, node.stop
    in_quads = size & -QUAD if compress.CAN_SORT_QUADS else 0
    for offset in range(in_quads, size):  # The odd rows go first, so that whole quads remain.
        bit = is_left[at(offset >> 6)] >> (offset & 63) & 1
        moved[at(front)] = moved[at(back - 1)] = values[at(node.start + offset)]
        front, back = front + bit, back - 1 + bit
    for first in range(0, in_quads, WORD):
        bits = is_left[at(first >> 6)]
        for sample in range(node.start + first, node.start + min(first + WORD, in_quads), QUAD):
            quad, n_left = compress.sorted_quad(values, sample, bits & 15), bit_count(bits & 15)
            store(moved, front, quad)
            store(moved, back - QUAD, quad)
            front, back, bits = front + n_left, back - QUAD + n_left, bits >> QUAD
    return front - node.start

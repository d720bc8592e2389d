"""Traversing trees. A thread takes one row through one tree at a time.

A block has up to 256 rows. With fewer, several of its warps take the same rows through different
trees, so that a small batch still fills the GPU. The lanes of a warp are always in the same tree,
and one thread adds up each row's leaf values, in the same order as the CPU.

Lanes diverge within a few levels, and each load then costs a cache line per lane. So a split is
packed into 16 bytes that one load fetches, and the block's rows are kept in shared memory. Both
hold float32. Rounding keeps order, so a value that differs from its threshold in float32 is on that
side of it. Ties, missing values and category sets are left to the exact rule.
"""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels.cuda.compiler import (
    THREADS,
    cuda,
    device_function,
    kernel,
    launch,
    launch_each,
)
from gpuforest._kernels.cuda.intrinsics import four_words
from gpuforest._kernels.scalar import traversal
from gpuforest._model.forest import Forest, LeafValues, Routes
from gpuforest._rules.primitives import element, to_int, unsigned

_SHARED_OUTPUTS = 8  # Up to this many totals per row are kept in shared memory.
_SHARED_BYTES = 47 * 1024  # The block's labels take the rest of 48 KiB.
_LEAST_BLOCK_ROWS = 32  # A warp.
_BLOCKS_TO_FILL_A_GPU = 1024
_TRAVERSALS_PER_LAUNCH = 2**26  # Windows ends a launch after two seconds.
_OUTPUTS_PER_TRAVERSAL = 16
_NO_LABEL = 2**31 - 1

_PACKED: WeakKeyDictionary[Forest, Array] = WeakKeyDictionary()


class RouteLaunch(NamedTuple):
    routes: Routes
    packed: Array
    """int32 (splits, 4): the column, the threshold's bits and both children."""
    X: Array
    first_row: int
    row_bits: int
    """A block has `1 << row_bits` rows, and is in `THREADS >> row_bits` trees at once."""
    shared_columns: int
    """All the columns, if the block's rows are in shared memory; else none."""


def find_leaves(forest: Forest, X: Array) -> Array:
    leaves = forest.backend.empty((X.shape[0], forest.n_trees), "int32")
    _launch(_find_leaves, forest, X, forest.n_trees, 0, leaves)
    return leaves


def add_leaf_values(
    forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
) -> None:
    if counts is None:
        counts = forest.backend.empty((0, 0), "int32")
    total_bytes = 8 * forest.n_outputs if forest.n_outputs <= _SHARED_OUTPUTS else 0
    arguments = forest.leaf_values, (trees.start, trees.stop), counts, totals
    _launch(_add_leaf_values, forest, X, len(trees), total_bytes, *arguments)


def _launch(
    kernel: Any, forest: Forest, X: Array, n_trees: int, total_bytes: int, *arguments: Any
) -> None:
    """`total_bytes` is the shared memory that the kernel needs for each row, beside its values."""
    n_rows, n_columns = X.shape
    traversals_per_row = max(n_trees, 1) * (1 + forest.n_outputs // _OUTPUTS_PER_TRAVERSAL)
    most_rows = THREADS * max(1, _TRAVERSALS_PER_LAUNCH // traversals_per_row // THREADS)
    row_bytes = total_bytes + 4 * n_columns
    block_rows, is_shared = _block_rows(min(n_rows, most_rows), n_trees, row_bytes)
    row_bits, shared_columns = block_rows.bit_length() - 1, n_columns if is_shared else 0
    shared_bytes = block_rows * (row_bytes if is_shared else total_bytes)
    packed, X = _packed_splits(forest), contiguous(X)
    for first_row in range(0, n_rows, most_rows):
        job = RouteLaunch(forest.routes, packed, X, first_row, row_bits, shared_columns)
        n_blocks = -(-min(most_rows, n_rows - first_row) // block_rows)
        launch(kernel, n_blocks, THREADS, job, *arguments, shared_bytes=shared_bytes)


def _block_rows(n_rows: int, n_trees: int, row_bytes: int) -> tuple[int, bool]:
    """The most rows for a block that give enough blocks, and whether shared memory holds them."""
    sizes = [THREADS]
    while sizes[-1] > _LEAST_BLOCK_ROWS and 2 * THREADS // sizes[-1] <= n_trees:
        sizes.append(sizes[-1] // 2)
    sizes = [size for size in sizes if n_rows >= size * _BLOCKS_TO_FILL_A_GPU] or sizes[-1:]
    fitting = [size for size in sizes if size * row_bytes <= _SHARED_BYTES]
    return (fitting or sizes)[0], bool(fitting)


def _packed_splits(forest: Forest) -> Array:
    """The forest's packed splits, which are kept as long as it is."""
    if forest not in _PACKED:
        packed = forest.backend.empty((forest.routes.column.shape[0], 4), "int32")
        launch_each(_pack_splits, packed.shape[0], forest.routes, packed)
        forest.backend.finish()  # The next call may be on another stream.
        _PACKED[forest] = packed
    return _PACKED[forest]


@kernel
def _pack_splits(routes: Routes, packed: Array) -> None:
    split = cuda.grid(1)
    if split < packed.shape[0]:
        column = routes.column[split]
        threshold = np.float32(routes.threshold[split] if column >= 0 else math.nan)
        packed[split, 0], packed[split, 1] = max(column, 0), threshold.view(np.int32)
        packed[split, 2] = routes.children[2 * split]
        packed[split, 3] = routes.children[2 * split + 1]


@device_function
def _position(job: RouteLaunch) -> tuple[int, int, int]:
    """This thread's row in the table and in the block, and its rank among that row's threads."""
    thread = to_int(cuda.threadIdx.x)
    local_row = thread & ((1 << job.row_bits) - 1)
    row = job.first_row + (to_int(cuda.blockIdx.x) << job.row_bits) + local_row
    return row, local_row, thread >> job.row_bits


@device_function
def _load_shared_row(job: RouteLaunch, row: int, rank: int, shared: Array) -> None:
    """Column `c` goes to word `c << row_bits`, so that each lane has a memory bank of its own."""
    column = rank
    while row < job.X.shape[0] and column < job.shared_columns:
        shared[unsigned(column << job.row_bits)] = job.X[unsigned(row), unsigned(column)]
        column += THREADS >> job.row_bits
    cuda.syncthreads()


@device_function
def _leaf_of(job: RouteLaunch, tree: int, row: int, shared: Array) -> int:
    routes, values = job.routes, job.X[unsigned(row)]
    first_split, reference = element(routes.first_split, tree), traversal.root_of(routes, tree)
    while reference >= 0:
        column, bits, left, right = four_words(job.packed, first_split + reference)
        threshold = np.int32(bits).view(np.float32)
        if job.shared_columns:
            value = shared[unsigned(column << job.row_bits)]
        else:
            value = np.float32(element(values, column))
        if (value < threshold) | (value > threshold):
            reference = to_int(left if value < threshold else right)
        else:
            reference = traversal.next_reference(routes, first_split + reference, values, 0, 1)
    return ~reference


@device_function
def _wait_for_other_trees(trees_at_once: int) -> None:
    if trees_at_once > 1:
        cuda.syncthreads()


@device_function
def _copy(source: Array, target: Array) -> None:
    for index in range(source.shape[0]):
        target[unsigned(index)] = element(source, index)


@kernel
def _find_leaves(job: RouteLaunch, leaves: Array) -> None:
    row, local_row, tree = _position(job)
    shared = cuda.shared.array(0, np.float32)[local_row:]
    _load_shared_row(job, row, tree, shared)
    while row < leaves.shape[0] and tree < leaves.shape[1]:
        leaves[unsigned(row), unsigned(tree)] = _leaf_of(job, tree, row, shared)
        tree += THREADS >> job.row_bits


@kernel
def _add_leaf_values(
    job: RouteLaunch, values: LeafValues, trees: tuple[int, int], counts: Array, totals: Array
) -> None:
    """Each thread finds a label, and then each row's first thread adds up the row's labels."""
    row, local_row, rank = _position(job)
    width, trees_at_once = totals.shape[1], THREADS >> job.row_bits
    has_row, is_shared = row < job.X.shape[0], width <= _SHARED_OUTPUTS
    labels = cuda.shared.array(THREADS, np.int32)
    after_totals = 2 * width << job.row_bits if is_shared else 0
    shared = cuda.shared.array(0, np.float32)[after_totals + local_row :]
    _load_shared_row(job, row, rank, shared)
    adds, total = has_row and rank == 0, totals[unsigned(row if has_row else 0)]
    if is_shared and adds:
        total = cuda.shared.array(0, np.float64)[local_row * width : (local_row + 1) * width]
        _copy(totals[unsigned(row)], total)

    first = trees[0]
    while first < trees[1]:
        tree, label = first + rank, _NO_LABEL
        is_wanted = has_row and tree < trees[1]
        if is_wanted and counts.shape[0]:
            is_wanted = counts[unsigned(tree - trees[0]), unsigned(row)] == 0
        if is_wanted:
            own = traversal.leaf_values_of(job.routes, values, tree)
            label = traversal.label_at(values, own, _leaf_of(job, tree, row, shared))
        labels[unsigned(cuda.threadIdx.x)] = label
        _wait_for_other_trees(trees_at_once)
        at = local_row
        while adds and at < THREADS:
            label = to_int(element(labels, at))
            if label != _NO_LABEL:
                own = traversal.leaf_values_of(job.routes, values, first + (at >> job.row_bits))
                traversal.add_label(values, own, label, total)
            at += 1 << job.row_bits
        _wait_for_other_trees(trees_at_once)
        first += trees_at_once

    if is_shared and adds:
        _copy(total, totals[unsigned(row)])

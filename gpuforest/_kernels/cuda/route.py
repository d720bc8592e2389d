"""Sending rows down trees. A thread takes one row through the trees in order.

The lanes of a warp are then in the same tree, and totals are summed in the CPU's order.

Lanes part ways within a few levels, and each load then costs a cache line per lane. So a split is
packed into a *step* that one load fetches, and the block's rows wait in shared memory. Both hold
float32. Rounding keeps order, so a value that differs from its threshold even then is on that side
of it. Ties, missing values and sets of levels are left to the exact rule.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels import scalar
from gpuforest._kernels.cuda.compiler import (
    THREADS,
    cuda,
    device_function,
    four_words,
    kernel,
    launch_each,
)
from gpuforest._model.forest import Answers, Forest, Routes
from gpuforest._rules.primitives import element, to_int, unsigned

_SHARED_OUTPUTS = 8  # Up to this many totals per row are kept in shared memory.
_SHARED_BYTES = 48 * 1024


class Walks(NamedTuple):
    routes: Routes
    steps: Array
    """int32 (splits, 4): the column, the threshold's bits and both children. Or no rows."""
    X: Array
    shared_columns: int
    """All the columns, if the block's rows are in shared memory; else none."""


def find_leaves(forest: Forest, X: Array) -> Array:
    leaves = forest.place.empty((X.shape[0], forest.n_trees), "int32")
    walks = _prepare(forest, X, forest.n_trees, _SHARED_BYTES)
    shared_bytes = 4 * THREADS * walks.shared_columns
    launch_each(_find_leaves, X.shape[0], walks, leaves, shared_bytes=shared_bytes)
    return leaves


def add_answers(
    forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
) -> None:
    if counts is None:
        counts = forest.place.empty((0, 0), "int32")
    shared_bytes = 8 * THREADS * forest.n_outputs if forest.n_outputs <= _SHARED_OUTPUTS else 0
    walks = _prepare(forest, X, len(trees), _SHARED_BYTES - shared_bytes)
    shared_bytes += 4 * THREADS * walks.shared_columns
    arguments = walks, forest.answers, (trees.start, trees.stop), counts, totals
    launch_each(_add_answers, X.shape[0], *arguments, shared_bytes=shared_bytes)


def _prepare(forest: Forest, X: Array, n_trees: int, shared_bytes: int) -> Walks:
    n_splits = forest.routes.column.shape[0]
    n_steps = n_splits if _is_worth_packing(X.shape[0] * n_trees, n_splits) else 0
    steps = forest.place.empty((n_steps, 4), "int32")
    launch_each(_pack_steps, n_steps, forest.routes, steps)
    fits = n_steps and 4 * THREADS * X.shape[1] <= shared_bytes
    return Walks(forest.routes, steps, contiguous(X), X.shape[1] if fits else 0)


def _is_worth_packing(n_walks: int, n_splits: int) -> bool:
    """Packing a split moves about as many bytes as it saves in one step, and a walk has several."""
    return 4 * n_walks >= n_splits


@kernel
def _pack_steps(routes: Routes, steps: Array) -> None:
    split = cuda.grid(1)
    if split < steps.shape[0]:
        column = routes.column[split]
        threshold = np.float32(routes.threshold[split] if column >= 0 else math.nan)
        steps[split, 0], steps[split, 1] = max(column, 0), threshold.view(np.int32)
        steps[split, 2], steps[split, 3] = (
            routes.children[2 * split],
            routes.children[2 * split + 1],
        )


@device_function
def _share_row(walks: Walks, row: int, shared: Array) -> None:
    """Column `c` goes to word `c * THREADS`, so that each lane keeps to a bank of its own."""
    for column in range(walks.shared_columns):
        shared[column * THREADS] = walks.X[row, column]


@device_function
def _leaf_of(walks: Walks, tree: int, row: int, shared: Array) -> int:
    routes, values = walks.routes, walks.X[row]
    first_split, reference = element(routes.first_split, tree), scalar.root_of(routes, tree)
    while reference >= 0:
        if walks.steps.shape[0]:
            column, bits, left, right = four_words(walks.steps, first_split + reference)
            threshold = np.int32(bits).view(np.float32)
            if walks.shared_columns:
                value = shared[unsigned(column * THREADS)]
            else:
                value = np.float32(element(values, column))
            if (value < threshold) | (value > threshold):
                reference = to_int(left if value < threshold else right)
                continue
        reference = scalar.next_reference(routes, first_split + reference, values, 0, 1)
    return ~reference


@kernel
def _find_leaves(walks: Walks, leaves: Array) -> None:
    row = cuda.grid(1)
    if row < leaves.shape[0]:
        shared = cuda.shared.array(0, np.float32)[cuda.threadIdx.x :]
        _share_row(walks, row, shared)
        for tree in range(leaves.shape[1]):
            leaves[row, tree] = _leaf_of(walks, tree, row, shared)


@kernel
def _add_answers(
    walks: Walks, answers: Answers, trees: tuple[int, int], counts: Array, totals: Array
) -> None:
    row, width = cuda.grid(1), totals.shape[1]
    if row >= walks.X.shape[0]:
        return
    total = totals[row]
    after_totals = 2 * THREADS * width if width <= _SHARED_OUTPUTS else 0
    shared = cuda.shared.array(0, np.float32)[after_totals + cuda.threadIdx.x :]
    _share_row(walks, row, shared)
    if width <= _SHARED_OUTPUTS:
        first = cuda.threadIdx.x * width
        total = cuda.shared.array(0, np.float64)[first : first + width]
        for output in range(width):
            total[output] = totals[row, output]
    for tree in range(trees[0], trees[1]):
        if counts.shape[0] == 0 or counts[tree - trees[0], row] == 0:
            own = scalar.answers_of(walks.routes, answers, tree)
            scalar.add_answer(answers, own, _leaf_of(walks, tree, row, shared), total)
    if width <= _SHARED_OUTPUTS:
        for output in range(width):
            totals[row, output] = total[output]

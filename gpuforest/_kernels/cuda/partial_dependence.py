"""Partial dependence. A thread takes a few rows through every `tree_stride`-th tree.

Each thread has its own marks, so no sum depends on timing.
"""

import math
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.operations import as_float64, contiguous
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch_each
from gpuforest._kernels.cuda.intrinsics import keep_loops_rolled
from gpuforest._kernels.scalar import partial_dependence as scalar
from gpuforest._kernels.scalar.partial_dependence import PENDING_SHAPE, Grid, Items, Sweep
from gpuforest._model.forest import Forest, LeafValues, Routes

BEST_TRAVERSALS = 2**26
BEST_VALUES = 2**26

_BUSY_THREADS = 2**17
_LEAST_ROWS = 8
_MOST_BYTES = 2**31
_TRAVERSALS_PER_THREAD = 2**8  # In one launch, which Windows ends after two seconds.


class SweepArrays(NamedTuple):
    """The arrays of a `Sweep`, with a first axis for the threads."""

    row_order: Array
    point_order: Array
    pending: Array
    marks: Array


def grid_totals(
    forest: Forest, trees: range, X: Array, weights: Array, grid: Grid, budget: int
) -> Array:
    """See `scalar.grid_totals`."""
    backend, n_rows = forest.backend, X.shape[0]
    shape = grid.shape[0] + 1, grid.shape[1] + 1, forest.n_outputs
    per_thread = 8 * math.prod(shape) + 4 * (math.prod(PENDING_SHAPE) + grid.bounds[2])
    n_bytes = min(budget // 2, _MOST_BYTES)
    fitting = max(1, min(_BUSY_THREADS, n_bytes // per_thread))
    tree_stride = max(1, min(len(trees), fitting, n_bytes // (4 * n_rows)))
    most_parts = fitting // tree_stride
    rows_each = min(max(_LEAST_ROWS, -(-n_rows // most_parts)), _TRAVERSALS_PER_THREAD)
    n_parts = min(most_parts, -(-n_rows // rows_each))
    n_threads = tree_stride * n_parts
    arrays = SweepArrays(
        backend.empty((n_threads, rows_each), "int32"),
        backend.empty((n_threads, grid.bounds[2]), "int32"),
        backend.empty((n_threads, *PENDING_SHAPE), "int32"),
        backend.zeros((n_threads, *shape), "float64"),
    )
    X, model = contiguous(as_float64(X)), (forest.routes, forest.leaf_values)
    n_trees = tree_stride * max(1, _TRAVERSALS_PER_THREAD // rows_each)
    for first_row in range(0, n_rows, n_parts * rows_each):
        rows = slice(first_row, min(first_row + n_parts * rows_each, n_rows))
        table = backend.xp.reshape(X[rows, :], (-1,)), rows.stop - rows.start, X.shape[1]
        own_weights = weights[rows] if weights.shape[0] else weights
        for first_tree in trees[::n_trees]:
            own_trees = first_tree, min(first_tree + n_trees, trees.stop), tree_stride
            launch_each(_sweep, n_threads, *model, own_trees, grid, table, own_weights, arrays)
    return scalar.totals_from(backend.xp.sum(arrays.marks, axis=0), grid)


@kernel
def _sweep(
    routes: Routes,
    leaves: LeafValues,
    trees: tuple[int, int, int],
    grid: Grid,
    X: tuple[Array, int, int],
    weights: Array,
    arrays: SweepArrays,
) -> None:
    keep_loops_rolled()
    thread, (n_threads, rows_each) = cuda.grid(1), arrays.row_order.shape
    if thread >= n_threads:
        return
    (first_tree, stop_tree, tree_stride), (values, n_rows, n_columns) = trees, X
    offset, part = divmod(thread, n_threads // tree_stride)
    if part * rows_each >= n_rows:
        return
    rows = Items(values, n_columns, 1, arrays.row_order[thread, : n_rows - part * rows_each])
    points = Items(grid.points, 1, grid.column_step, arrays.point_order[thread])
    for index in range(len(rows.order)):
        rows.order[index] = part * rows_each + index
    for index in range(len(points.order)):
        points.order[index] = index
    sweep = Sweep(rows, weights, points, arrays.pending[thread], arrays.marks[thread])
    for tree in range(first_tree + offset, stop_tree, tree_stride):
        scalar.sweep_tree(routes, leaves, tree, grid, sweep)

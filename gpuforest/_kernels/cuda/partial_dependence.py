"""Partial dependence. A thread takes a few rows through a team's share of the trees.

Each thread has its own marks, so no sum depends on timing.
"""

import math
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.operations import as_float64, contiguous
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch_each
from gpuforest._kernels.cuda.intrinsics import keep_loops_rolled
from gpuforest._kernels.grids import Grid
from gpuforest._kernels.scalar.partial_dependence import (
    NODE,
    PENDING_SHAPE,
    ROWS,
    Items,
    Sweep,
    branch,
    divide_items,
    divide_points,
    mark_leaf,
    slice_divided,
    start_tree,
    totals_from,
)
from gpuforest._model.forest import Forest, LeafValues, Routes

BEST_TRAVERSALS = 2**26
BEST_VALUES = 2**26

_BUSY_THREADS = 2**17
_LEAST_ROWS = 8
_MOST_BYTES = 2**31
_WALKS_PER_THREAD = 2**8  # In one launch, which Windows ends after two seconds.


class Workspace(NamedTuple):
    """The arrays of a `Sweep`, with a first axis for the threads."""

    row_order: Array
    point_order: Array
    pending: Array
    marks: Array


def grid_totals(
    forest: Forest, trees: range, X: Array, weights: Array, grid: Grid, budget: int
) -> Array:
    """See `portable.partial_dependence.grid_totals`."""
    backend, n_rows = forest.backend, X.shape[0]
    shape = grid.shape[0] + 1, grid.shape[1] + 1, forest.n_outputs
    per_thread = 8 * math.prod(shape) + 4 * (math.prod(PENDING_SHAPE) + grid.bounds[2])
    room = min(budget // 2, _MOST_BYTES)
    fitting = max(1, min(_BUSY_THREADS, room // per_thread))
    n_teams = max(1, min(len(trees), fitting, room // (4 * n_rows)))
    most_parts = fitting // n_teams
    rows_each = min(max(_LEAST_ROWS, -(-n_rows // most_parts)), _WALKS_PER_THREAD)
    n_parts = min(most_parts, -(-n_rows // rows_each))
    n_threads = n_teams * n_parts
    workspace = Workspace(
        backend.empty((n_threads, rows_each), "int32"),
        backend.empty((n_threads, grid.bounds[2]), "int32"),
        backend.empty((n_threads, *PENDING_SHAPE), "int32"),
        backend.zeros((n_threads, *shape), "float64"),
    )
    X, model = contiguous(as_float64(X)), (forest.routes, forest.leaf_values)
    n_trees = n_teams * max(1, _WALKS_PER_THREAD // rows_each)
    for first_row in range(0, n_rows, n_parts * rows_each):
        rows = slice(first_row, min(first_row + n_parts * rows_each, n_rows))
        table = backend.xp.reshape(X[rows, :], (-1,)), rows.stop - rows.start, X.shape[1]
        own_weights = weights[rows] if weights.shape[0] else weights
        for first_tree in trees[::n_trees]:
            shares = first_tree, min(first_tree + n_trees, trees.stop), n_teams
            launch_each(_sweep, n_threads, *model, shares, grid, table, own_weights, workspace)
    return totals_from(backend.xp.sum(workspace.marks, axis=0), grid)


@kernel
def _sweep(
    routes: Routes,
    answers: LeafValues,
    trees: tuple[int, int, int],
    grid: Grid,
    X: tuple[Array, int, int],
    weights: Array,
    workspace: Workspace,
) -> None:
    keep_loops_rolled()
    thread, (n_threads, rows_each) = cuda.grid(1), workspace.row_order.shape
    if thread >= n_threads:
        return
    (first_tree, stop_tree, n_teams), (values, n_rows, n_columns) = trees, X
    team, part = divmod(thread, n_threads // n_teams)
    if part * rows_each >= n_rows:
        return
    rows = Items(values, n_columns, 1, workspace.row_order[thread, : n_rows - part * rows_each])
    points = Items(grid.points, 1, 0, workspace.point_order[thread])
    for index in range(len(rows.order)):
        rows.order[index] = part * rows_each + index
    for index in range(len(points.order)):
        points.order[index] = index
    sweep = Sweep(rows, weights, points, workspace.pending[thread], workspace.marks[thread])
    for tree in range(first_tree + team, stop_tree, n_teams):
        start_tree(routes, tree, len(rows.order), grid, sweep.pending)
        top = 0
        while top >= 0:
            visit = sweep.pending[top]
            if visit[NODE] < 0:
                mark_leaf(routes, answers, tree, grid, sweep, visit)
                top -= 1
                continue
            split = routes.first_split[tree] + visit[NODE]
            divided = slice_divided(routes, split, grid, visit)
            if divided.field == ROWS:
                middle = divide_items(routes, split, rows, divided)
            else:
                middle = divide_points(routes, split, grid, points, divided)
            top = branch(routes, split, divided, middle, sweep.pending, top)

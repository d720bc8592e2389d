"""Sending rows down trees. Many dense rows go in tiles. A few, or wide ones, are read in place."""

import numpy as np
from scipy.sparse import issparse

from gpuforest._arrays import Array
from gpuforest._kernels.cpu import sparse_rows, tiles, traversal
from gpuforest._kernels.cpu.compiler import at, kernel
from gpuforest._kernels.cpu.traversal import TRAVERSALS_AT_ONCE, RouteOutputs, TraversalTask
from gpuforest._kernels.cpu.workspace import Matrix, as_matrix
from gpuforest._kernels.scalar.traversal import root_of
from gpuforest._model.forest import Forest, LeafValues, Routes

_BYTES_PER_TASK = 2**23  # Of the table. A task takes its rows through each tree in turn.
_TRAVERSALS_WORTH_A_THREAD = 20_000

_NO_LEAVES = _NO_COUNTS = np.empty((0, 0), np.int32)
_NO_TOTALS = np.empty((0, 0))


def find_leaves(forest: Forest, X: Array, n_threads: int) -> Array:
    leaves = np.empty((X.shape[0], forest.n_trees), np.int32)
    outputs = RouteOutputs(leaves, _NO_TOTALS, _NO_COUNTS)
    _route(forest, X, range(forest.n_trees), outputs, n_threads)
    return leaves


def add_leaf_values(
    forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array, n_threads: int
) -> None:
    outputs = RouteOutputs(_NO_LEAVES, totals, _NO_COUNTS if counts is None else counts)
    _route(forest, X, trees, outputs, n_threads)


def _route(forest: Forest, X: Array, trees: range, outputs: RouteOutputs, n_threads: int) -> None:
    n_threads = max(1, min(n_threads, X.shape[0] * len(trees) // _TRAVERSALS_WORTH_A_THREAD))
    if issparse(X):
        sparse_rows.route(forest, X, trees, outputs, n_threads)
        return
    if tiles.are_worthwhile(forest, X, trees, n_threads):
        tiles.route(forest, X, trees, outputs, n_threads)
        return
    matrix = as_matrix(X)

    def route_part(task: TraversalTask) -> None:
        scratch = np.empty((5, TRAVERSALS_AT_ONCE), np.int64), traversal.empty_lists(2)
        _route_rows(forest.routes, forest.leaf_values, matrix, task, scratch, outputs)

    longest = max(_BYTES_PER_TASK // (X.shape[1] * X.itemsize), TRAVERSALS_AT_ONCE)
    traversal.in_tasks(route_part, X.shape[0], trees, longest, n_threads)


@kernel
def _route_rows(
    routes: Routes,
    leaf_values: LeafValues,
    X: Matrix,
    task: TraversalTask,
    scratch: tuple[Array, Array],
    out: RouteOutputs,
) -> None:
    """Traversals of several trees advance together, so even one row overlaps its loads."""
    fields, lists = scratch
    rows, trees = fields[0], fields[1]
    state = traversal.Traversals(fields[2], fields[3], fields[4], lists[0], lists[1])
    tree, row = task.first_tree, task.first_row
    while tree < task.stop_tree:
        n_traversals = n_active = 0
        while tree < task.stop_tree and n_traversals < TRAVERSALS_AT_ONCE:
            index, root = at(n_traversals), root_of(routes, tree)
            wanted = traversal.is_wanted(out, task, tree, row)
            rows[index], trees[index], state.reference[index] = row, tree, root
            state.first_split[index] = routes.first_split[at(tree)]
            state.row_at[index], state.active[at(n_active)] = row * X.row_step, n_traversals
            n_traversals, n_active = n_traversals + wanted, n_active + (wanted & (root >= 0))
            tree, row = (tree, row + 1) if row + 1 < task.stop_row else (tree + 1, task.first_row)
        cells = X.values, X.column_step
        traversal.descend(routes, cells, n_active, state, routes.categories.shape[0] > 0)
        for item in range(n_traversals):
            reached = trees[item], rows[item], ~state.reference[item]
            traversal.record_leaf(routes, leaf_values, reached, out)

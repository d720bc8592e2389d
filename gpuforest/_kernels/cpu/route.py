"""Sending rows down trees: many rows in tiles, and few or very wide ones where they lie."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cpu import tiles
from gpuforest._kernels.cpu.compiler import at, kernel
from gpuforest._kernels.cpu.matrix import Matrix, as_matrix
from gpuforest._kernels.cpu.traversal import (
    WALKS_AT_ONCE,
    Outputs,
    Task,
    Walks,
    descend,
    empty_lists,
    in_tasks,
    is_wanted,
)
from gpuforest._kernels.scalar.traversal import add_leaf_value, leaf_values_of, root_of
from gpuforest._model.forest import Forest, LeafValues, Routes

_BYTES_PER_TASK = 2**23  # Of the table. A task takes its rows through one tree after another.
_WALKS_WORTH_A_THREAD = 20_000

_NO_LEAVES = _NO_COUNTS = np.empty((0, 0), np.int32)
_NO_TOTALS = np.empty((0, 0))


def find_leaves(forest: Forest, X: Array, n_threads: int) -> Array:
    leaves = np.empty((X.shape[0], forest.n_trees), np.int32)
    _route(forest, X, range(forest.n_trees), Outputs(leaves, _NO_TOTALS, _NO_COUNTS), n_threads)
    return leaves


def add_leaf_values(
    forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array, n_threads: int
) -> None:
    outputs = Outputs(_NO_LEAVES, totals, _NO_COUNTS if counts is None else counts)
    _route(forest, X, trees, outputs, n_threads)


def _route(forest: Forest, X: Array, trees: range, outputs: Outputs, n_threads: int) -> None:
    n_threads = max(1, min(n_threads, X.shape[0] * len(trees) // _WALKS_WORTH_A_THREAD))
    if tiles.are_worthwhile(forest, X, len(trees)):
        tiles.route(forest, X, trees, outputs, n_threads)
        return
    matrix = as_matrix(X)

    def route_part(task: Task) -> None:
        scratch = np.empty((5, WALKS_AT_ONCE), np.int64), empty_lists(2)
        _route_rows(forest.routes, forest.leaf_values, matrix, task, scratch, outputs)

    longest = max(_BYTES_PER_TASK // (X.shape[1] * X.itemsize), WALKS_AT_ONCE)
    in_tasks(route_part, X.shape[0], trees, longest, n_threads)


@kernel
def _route_rows(
    routes: Routes,
    answers: LeafValues,
    X: Matrix,
    task: Task,
    scratch: tuple[Array, Array],
    out: Outputs,
) -> None:
    """The walks that go together may be in several trees, so that even one row has many."""
    fields, lists = scratch
    rows, trees = fields[0], fields[1]
    walks = Walks(fields[2], fields[3], fields[4], lists[0], lists[1])
    tree, row = task.first_tree, task.first_row
    while tree < task.stop_tree:
        n_traversals = n_walking = 0
        while tree < task.stop_tree and n_traversals < WALKS_AT_ONCE:
            index, root = at(n_traversals), root_of(routes, tree)
            wanted = is_wanted(out, task, tree, row)
            rows[index], trees[index], walks.reference[index] = row, tree, root
            walks.first_split[index] = routes.first_split[at(tree)]
            walks.row_at[index], walks.walking[at(n_walking)] = row * X.row_step, n_traversals
            n_traversals, n_walking = n_traversals + wanted, n_walking + (wanted & (root >= 0))
            tree, row = (tree, row + 1) if row + 1 < task.stop_row else (tree + 1, task.first_row)
        descend(routes, (X.values, X.column_step), routes.column.shape[0], n_walking, walks)
        for walk in range(n_traversals):
            leaf = ~walks.reference[walk]
            if out.leaves.shape[0]:
                out.leaves[at(rows[walk]), at(trees[walk])] = leaf
            else:
                own = leaf_values_of(routes, answers, trees[walk])
                add_leaf_value(answers, own, leaf, out.totals[at(rows[walk])])

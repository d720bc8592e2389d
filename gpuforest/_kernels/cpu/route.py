"""Sending rows down trees. Many walks take each step together, so that their loads overlap."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels import scalar
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.matrix import Matrix, as_matrix
from gpuforest._kernels.cpu.vectors import prefetch
from gpuforest._model.forest import Answers, Forest, Routes

_WALKS_AT_ONCE = 256
_BYTES_PER_TASK = 2**23  # Of the table. A task takes its rows through one tree after another.
_WALKS_WORTH_A_THREAD = 20_000


class Task(NamedTuple):
    first_row: int
    stop_row: int
    first_tree: int
    stop_tree: int


class Walks(NamedTuple):
    row: Array
    tree: Array
    reference: Array
    row_at: Array
    first_split: Array
    walking: Array
    """The walks that have not reached a leaf."""
    on_levels: Array


class Outputs(NamedTuple):
    """Of `leaves` and `totals`, the one that is not wanted is empty. So may `counts` be."""

    leaves: Array
    totals: Array
    counts: Array


_NO_LEAVES = _NO_COUNTS = np.empty((0, 0), np.int32)
_NO_TOTALS = np.empty((0, 0))


def find_leaves(forest: Forest, X: Array, n_threads: int) -> Array:
    leaves = np.empty((X.shape[0], forest.n_trees), np.int32)
    _route(forest, X, range(forest.n_trees), Outputs(leaves, _NO_TOTALS, _NO_COUNTS), n_threads)
    return leaves


def add_answers(
    forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array, n_threads: int
) -> None:
    outputs = Outputs(_NO_LEAVES, totals, _NO_COUNTS if counts is None else counts)
    _route(forest, X, trees, outputs, n_threads)


def _route(forest: Forest, X: Array, trees: range, outputs: Outputs, n_threads: int) -> None:
    matrix = as_matrix(X)

    def route_part(rows: range) -> None:
        task = Task(rows.start, rows.stop, trees.start, trees.stop)
        walks = Walks(*np.empty((len(Walks._fields), _WALKS_AT_ONCE), np.int64))
        _route_rows(forest.routes, forest.answers, matrix, task, walks, outputs)

    n_threads = max(1, min(n_threads, X.shape[0] * len(trees) // _WALKS_WORTH_A_THREAD))
    longest = max(_BYTES_PER_TASK // (X.shape[1] * X.itemsize), _WALKS_AT_ONCE)
    in_threads(route_part, even_ranges(X.shape[0], longest, n_threads), n_threads)


@kernel
def _route_rows(
    routes: Routes, answers: Answers, X: Matrix, task: Task, walks: Walks, out: Outputs
) -> None:
    tree, row = task.first_tree, task.first_row
    while tree < task.stop_tree:
        n_walks = 0
        while tree < task.stop_tree and n_walks < _WALKS_AT_ONCE:
            stop = min(task.stop_row, row + _WALKS_AT_ONCE - n_walks)
            n_walks = _start(
                routes, X, (tree, tree - task.first_tree), range(row, stop), n_walks, walks, out
            )
            tree, row = (tree + 1, task.first_row) if stop == task.stop_row else (tree, stop)
        _descend(routes, X, n_walks, walks)
        for walk in range(n_walks):
            leaf, own_row = ~walks.reference[walk], at(walks.row[walk])
            if out.leaves.shape[0]:
                out.leaves[own_row, at(walks.tree[walk])] = leaf
            else:
                scalar.add_answer(routes, answers, walks.tree[walk], leaf, out.totals[own_row])


@step
def _start(
    routes: Routes,
    X: Matrix,
    tree: tuple[int, int],
    rows: range,
    n_walks: int,
    walks: Walks,
    out: Outputs,
) -> int:
    """Add a walk for each row that a tree, given also by its row of `counts`, did not draw."""
    first_split, root = routes.first_split[at(tree[0])], scalar.root_of(routes, tree[0])
    for row in rows:
        walk = at(n_walks)
        walks.row[walk], walks.tree[walk], walks.reference[walk] = row, tree[0], root
        walks.row_at[walk], walks.first_split[walk] = row * X.row_step, first_split
        n_walks += out.counts[at(tree[1]), at(row)] == 0 if out.counts.shape[0] else True
    return n_walks


@step
def _descend(routes: Routes, X: Matrix, n_walks: int, walks: Walks) -> None:
    """Take each walk to its leaf. One that arrives is dropped from the list, with no branch."""
    n_walking = 0
    for walk in range(n_walks):
        walks.walking[at(n_walking)] = walk
        n_walking += walks.reference[walk] >= 0
    while n_walking:
        if routes.levels.shape[0]:
            _group_by_kind(routes, n_walking, walks)
        n_left = 0
        for index in range(n_walking):
            walk = at(walks.walking[index])
            split, row_at = walks.first_split[walk] + walks.reference[walk], walks.row_at[walk]
            reference = scalar.next_reference(routes, split, X.values, row_at, X.column_step)
            walks.reference[walk], walks.walking[at(n_left)] = reference, walk
            n_left += reference >= 0
        n_walking = n_left


@step
def _group_by_kind(routes: Routes, n_walking: int, walks: Walks) -> None:
    """List the walks at splits on levels last, so that the branch is foreseen; fetch their sets."""
    n_numeric, n_on_levels = 0, 0
    for index in range(n_walking):
        walk = walks.walking[index]
        walks.walking[at(n_numeric)] = walks.on_levels[at(n_on_levels)] = walk
        is_numeric = routes.column[at(walks.first_split[at(walk)] + walks.reference[at(walk)])] >= 0
        n_numeric, n_on_levels = n_numeric + is_numeric, n_on_levels + 1 - is_numeric
    for index in range(n_on_levels):
        walks.walking[at(n_numeric + index)] = walk = walks.on_levels[index]
        split = walks.first_split[at(walk)] + walks.reference[at(walk)]
        prefetch(routes.levels, routes.first_level[at(int(routes.threshold[at(split)]))])
        prefetch(routes.missing_left, split)
        prefetch(routes.children, 2 * split)

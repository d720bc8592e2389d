"""Sending the rows of a wide sparse table down trees, 64 at a time.

A row lacks nearly every column on its path, so most rows follow the zeros together. A set of rows
is one word with a bit for each, and a split reads the values of only those that store its column.
A forest that takes sparse rows has no categorical split.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cpu import traversal
from gpuforest._kernels.cpu.compiler import at, inline, kernel
from gpuforest._kernels.cpu.compress import WORD, bit_count
from gpuforest._kernels.cpu.traversal import RouteOutputs, TraversalTask
from gpuforest._kernels.cpu.vectors import prefetch, trailing_zeros
from gpuforest._kernels.scalar.traversal import root_of
from gpuforest._model.forest import Forest, LeafValues, Routes
from gpuforest._rules.primitives import where
from gpuforest._rules.routing import goes_right

_TREES_AT_ONCE = 16  # Their loads overlap.
_ENTRIES_PER_TASK = 2**19

_VISIT = np.dtype([("tree", "i4"), ("reference", "i4"), ("rows", "i8"), ("stored", "i8")])
"""A node, the rows that reach it, and all the rows that store its column."""


class RowEntries(NamedTuple):
    """A task's rows in CSR form."""

    first: Array
    column: Array
    value: Array


class ColumnEntries(NamedTuple):
    """The entries of 64 rows, by column."""

    rows: Array
    """int64 (columns): a bit for each row that stores the column. It is zero between uses."""
    first: Array
    """int64 (columns): where the values of those rows start."""
    value: Array


def route(forest: Forest, X: Array, trees: range, outputs: RouteOutputs, n_threads: int) -> None:
    def route_part(task: TraversalTask) -> None:
        first = X.indptr[task.first_row : task.stop_row + 1].astype(np.int64)
        own = slice(first[0], first[-1])
        first, values = first - first[0], X.data[own].astype(np.float64)
        by_row = RowEntries(first, X.indices[own].astype(np.int64), values)
        if by_row.column.view(np.uint64).max(initial=0) >= X.shape[1]:  # SciPy does not check.
            raise ValueError(f"Sparse X has a column index outside its {X.shape[1]} columns.")
        rows = np.zeros(X.shape[1], np.int64)
        by_column = ColumnEntries(rows, np.empty_like(rows), np.empty_like(values))
        visits = np.empty((2, _TREES_AT_ONCE * WORD + 1), _VISIT)
        scratch = by_column, visits, np.empty((_TREES_AT_ONCE, WORD), np.int32)
        _route_sparse_rows(forest.routes, forest.leaf_values, by_row, task, scratch, outputs)

    n_entries = max(_ENTRIES_PER_TASK, X.shape[1])  # A task's scratch grows with the columns.
    longest = max(n_entries * X.shape[0] // (X.nnz + 1), WORD)
    traversal.in_tasks(route_part, X.shape[0], trees, longest, n_threads)


@kernel
def _route_sparse_rows(
    routes: Routes,
    leaf_values: LeafValues,
    by_row: RowEntries,
    task: TraversalTask,
    scratch: tuple[ColumnEntries, Array, Array],
    out: RouteOutputs,
) -> None:
    by_column, visits, leaves = scratch
    for first_row in range(task.first_row, task.stop_row, WORD):
        n_rows, first = min(WORD, task.stop_row - first_row), first_row - task.first_row
        _list_by_column(by_row, first, n_rows, by_column)
        for first_tree in range(task.first_tree, task.stop_tree, _TREES_AT_ONCE):
            n_trees = min(_TREES_AT_ONCE, task.stop_tree - first_tree)
            for index in range(n_trees):
                root, tree = visits[0, index], first_tree + index
                root.tree, root.reference, root.rows = tree, root_of(routes, tree), 0
                for row in range(n_rows):
                    root.rows |= traversal.is_wanted(out, task, tree, first_row + row) << row
            _descend(routes, by_column, visits, n_trees, leaves)
            for tree in range(first_tree, first_tree + n_trees):
                for row in range(n_rows):
                    if traversal.is_wanted(out, task, tree, first_row + row):
                        reached = tree, first_row + row, leaves[tree % _TREES_AT_ONCE, row]
                        traversal.record_leaf(routes, leaf_values, reached, out)
        for entry in range(by_row.first[at(first)], by_row.first[at(first + n_rows)]):
            by_column.rows[at(by_row.column[at(entry)])] = 0


@inline
def _list_by_column(by_row: RowEntries, first: int, n_rows: int, out: ColumnEntries) -> None:
    n_placed = 0
    for row in range(n_rows):
        for entry in range(by_row.first[at(first + row)], by_row.first[at(first + row + 1)]):
            out.rows[at(by_row.column[at(entry)])] |= 1 << row
    for row in range(n_rows):
        for entry in range(by_row.first[at(first + row)], by_row.first[at(first + row + 1)]):
            column = at(by_row.column[at(entry)])
            rank = _rank(out.rows[column], row)  # A column's first row makes room for them all.
            out.first[column] = start = where(rank == 0, n_placed, out.first[column])
            n_placed += (rank == 0) * bit_count(out.rows[column])
            out.value[at(start + rank)] = by_row.value[at(entry)]


@inline
def _rank(rows: int, row: int) -> int:
    return bit_count(rows & ~(-1 << row))


@inline
def _descend(
    routes: Routes, entries: ColumnEntries, visits: Array, n_visits: int, leaves: Array
) -> None:
    """Take the rows from the first `n_visits` nodes to their leaves, a level at a time."""
    level, below = visits[0], visits[1]
    while n_visits:
        for index in range(n_visits):  # In a loop of their own, these loads overlap.
            visit = level[index]
            split = where(visit.reference >= 0, routes.first_split[visit.tree] + visit.reference, 0)
            visit.stored = entries.rows[at(routes.column[at(split)])]
            prefetch(routes.threshold, split)
            prefetch(routes.missing_left, split)
            prefetch(routes.children, 2 * split)
        n_below = 0
        for index in range(n_visits):
            visit = level[index]
            if visit.reference < 0:
                rows = visit.rows
                while rows:
                    leaves[visit.tree % _TREES_AT_ONCE, at(trailing_zeros(rows))] = ~visit.reference
                    rows &= rows - 1
                continue
            split = routes.first_split[at(visit.tree)] + visit.reference
            right = _rows_on_right(routes, split, entries, visit)
            for side in range(2):
                child = below[at(n_below)]
                child.tree, child.reference = visit.tree, routes.children[at(2 * split + side)]
                child.rows = where(side == 1, right, visit.rows ^ right)
                n_below += child.rows != 0
        level, below, n_visits = below, level, n_below


@inline
def _rows_on_right(routes: Routes, split: int, entries: ColumnEntries, visit: Array) -> int:
    threshold, missing_left = routes.threshold[at(split)], routes.missing_left[at(split)]
    unread = visit.rows & visit.stored
    right = where(goes_right(0.0, threshold, missing_left), visit.rows ^ unread, 0)
    while unread:
        row = trailing_zeros(unread)
        entry = entries.first[at(routes.column[at(split)])] + _rank(visit.stored, row)
        right |= goes_right(entries.value[at(entry)], threshold, missing_left) << row
        unread &= unread - 1
    return right

"""Partial dependence: a leaf adds its answer, times the weight of the rows that the other columns
let reach it, to the cells that the grid's columns let reach it.
"""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, to_host
from gpuforest._arrays.operations import contiguous, sum_of_outer_products, take, where_true
from gpuforest._kernels.grids import Grid
from gpuforest._kernels.portable.tree_levels import (
    alternating,
    levels_of,
    sides_at,
    values_of_leaves,
)
from gpuforest._model.forest import Forest, Routes
from gpuforest._rules.primitives import to_float, to_int

BEST_TRAVERSALS = 2**16
"""Rows times trees for one call."""
BEST_VALUES = 2**22
"""Rows times columns for one call."""

_CELLS_AT_ONCE = 2**21


def grid_totals(
    forest: Forest, trees: range, X: Array, weights: Array, grid: Grid, budget: int
) -> Array:
    """float64 (first axis, second axis, outputs): the answers, summed over the trees and the rows.

    `weights` is float64 (rows), or empty for ones. Every kernel set has this function.
    """
    backend, X = forest.backend, contiguous(X)
    totals = backend.zeros((*grid.shape, forest.n_outputs), "float64")
    for tree in map(forest.tree, trees):
        if len(tree.routes.column):
            reached = _weight_in_leaves(backend, tree.at(backend).routes, X, weights, grid)
        else:
            reached = np.array([to_host(weights).sum() if weights.shape[0] else X.shape[0]])
        totals += _spread(backend, tree, reached, grid)
    return totals


def _weight_in_leaves(
    backend: Backend, routes: Routes, X: Array, weights: Array, grid: Grid
) -> Array:
    """On the host. At a split on one of the grid's columns, a row goes both ways."""
    xp, (n_rows, n_columns) = backend.xp, X.shape
    values, on_categories = xp.reshape(X, (-1,)), routes.column < 0
    column = to_int(xp.where(on_categories, ~routes.column, routes.column))
    forks = (column == grid.column[0]) | (column == grid.column[1])
    reached = np.zeros(column.shape[0] + 1)
    pending = [(backend.arange(n_rows), backend.zeros(n_rows, "int64"))]
    while pending:
        row, split = pending.pop()
        value = take(values, row * n_columns + take(column, split))[:, None]
        edge = 2 * split + to_int(sides_at(routes, split, value, take(on_categories, split))[:, 0])
        both = where_true(take(forks, split))
        row, edge = xp.concat([row, take(row, both)]), xp.concat([edge, take(edge, both) ^ 1])
        child = to_int(take(routes.children, edge))
        ends = child < 0
        own_weights = to_host(take(weights, row[ends])) if weights.shape[0] else 1.0
        np.add.at(reached, to_host(~child[ends]), own_weights)
        row, split = row[~ends], child[~ends]
        for start in range(0, row.shape[0], _CELLS_AT_ONCE):  # Forks multiply the walks.
            part = slice(start, min(start + _CELLS_AT_ONCE, row.shape[0]))
            pending.append((row[part], split[part]))
    return reached


def _spread(backend: Backend, tree: Forest, reached: Array, grid: Grid) -> Array:
    """One tree's totals. `allowed` says which points, of both axes, reach each node of a level."""
    xp, routes, outputs = backend.xp, tree.at(backend).routes, np.arange(tree.n_outputs)
    totals = backend.zeros((*grid.shape, len(outputs)), "float64")
    point_column, middle = backend.put(np.repeat(grid.column, grid.shape)), grid.bounds[1]
    allowed = backend.full((1, grid.bounds[2]), True, "bool")
    height = max(1, _CELLS_AT_ONCE // (grid.bounds[2] * len(outputs)))
    for level in levels_of(tree):
        counted = np.flatnonzero(reached[level.leaves])
        for start in range(0, len(counted), height):
            own = counted[start : start + height]
            leaves, nodes = level.leaves.start + own, np.flatnonzero(~level.is_split)[own]
            amounts = backend.put(reached[leaves, None] * values_of_leaves(tree, leaves, outputs))
            cells = to_float(take(allowed, backend.put(nodes)))
            across = xp.reshape(cells[:, middle:, None] * amounts[:, None, :], (len(own), -1))
            totals += xp.reshape(sum_of_outer_products(cells[:, :middle], across), totals.shape)

        allowed = take(allowed, backend.put(np.flatnonzero(level.is_split)))
        split = backend.put(np.arange(level.splits.start, level.splits.stop))
        column = to_int(take(routes.column, split))
        is_asked = xp.where(column < 0, ~column, column)[:, None] == point_column
        forks = xp.any(is_asked, axis=1)
        right = xp.zeros_like(is_asked)
        sides = sides_at(routes, split[forks], grid.points[None, :], column[forks] < 0)
        right[xp.broadcast_to(forks[:, None], right.shape)] = xp.reshape(sides, (-1,))
        allowed = alternating(allowed & ~(is_asked & right), allowed & ~(is_asked & ~right))
    return totals

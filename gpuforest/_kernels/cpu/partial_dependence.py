"""Partial dependence. A thread takes all the rows through some of the trees."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cpu.compiler import kernel
from gpuforest._kernels.cpu.matrix import as_matrix
from gpuforest._kernels.grids import Grid
from gpuforest._kernels.scalar.partial_dependence import (
    PENDING_SHAPE,
    Items,
    Sweep,
    sweep_tree,
    totals_from,
)
from gpuforest._model.forest import Answers, Forest, Routes

BEST_WALKS = 2**19
BEST_VALUES = 2**21


def grid_totals(
    forest: Forest, trees: range, X: Array, weights: Array, grid: Grid, budget: int
) -> Array:
    """See `portable.partial_dependence.grid_totals`."""
    rows = Items(*as_matrix(X), np.arange(X.shape[0], dtype=np.int32))
    points = Items(grid.points, 1, 0, np.arange(len(grid.points), dtype=np.int32))
    marks = np.zeros((grid.shape[0] + 1, grid.shape[1] + 1, forest.n_outputs))
    sweep = Sweep(rows, weights, points, np.empty(PENDING_SHAPE, np.int32), marks)
    _sweep(forest.routes, forest.answers, (trees.start, trees.stop), grid, sweep)
    return totals_from(marks, grid)


@kernel
def _sweep(
    routes: Routes, answers: Answers, trees: tuple[int, int], grid: Grid, sweep: Sweep
) -> None:
    for tree in range(trees[0], trees[1]):
        sweep_tree(routes, answers, tree, grid, sweep)

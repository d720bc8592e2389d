"""The mean prediction over some rows, with one or two columns set to each point of a grid."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend
from gpuforest._arrays.operations import take
from gpuforest._arrays.threads import each_in_threads, even_ranges
from gpuforest._kernels.choice import analysis_kernels, scalar_kernels
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.scalar.partial_dependence import NO_COLUMN, Grid
from gpuforest._model.forest import Forest
from gpuforest._tables.matrices import is_sparse

_COPIES_OF_GRID = 4  # A thread holds this many at once.


class Axis(NamedTuple):
    column: int
    points: Array
    """float64 on the host, in any order."""
    has_categories: bool
    """Whether the column is categorical."""
    further: range = range(0)
    """The further columns that the points set: the calendar features of a date."""
    further_points: Sequence[Array] = ()


class Sample(NamedTuple):
    X: Array
    weights: Array | None
    """float64 on the host."""


def bytes_needed(forest: Forest, axes: Sequence[Axis]) -> int:
    n_points = np.prod([len(axis.points) + 1.0 for axis in axes]) * 2 ** (2 - len(axes))
    return int(8 * _COPIES_OF_GRID * n_points * forest.n_outputs)


def grid_means(
    kernels: Kernels,
    forest: Forest,
    sample: Sample,
    axes: Sequence[Axis],
    budget: int,
    report_trees: Callable[[int], object],
) -> Array:
    """float64 (points of each axis..., outputs), on the kernels' backend."""
    result_backend, kernels = kernels.backend, scalar_kernels(kernels)
    backend, module = kernels.backend, analysis_kernels(kernels, "partial_dependence")
    forest, (X, weights), (n_rows, n_columns) = forest.at(backend), sample, sample.X.shape
    grid, orders = _grid(backend, axes)
    # Weights near 1 cannot overflow.
    weights = np.empty(0) if weights is None else weights / weights.max()
    n_threads = max(1, min(kernels.n_threads, budget // 2 // bytes_needed(forest, axes)))
    n_values = min(module.BEST_VALUES, budget // 32 // n_threads)
    parts = even_ranges(n_rows, min(n_values // n_columns, module.BEST_TRAVERSALS))
    runs = even_ranges(forest.n_trees, module.BEST_TRAVERSALS // len(parts[0]), n_threads)

    def totals_for(task: tuple[range, range]) -> Array:
        trees, rows = task[0], slice(task[1].start, task[1].stop)
        part = backend.put(X[rows].toarray() if is_sparse(X) else X[rows, :])
        return module.grid_totals(forest, trees, part, backend.put(weights[rows]), grid, budget)

    totals = backend.zeros((*grid.shape, forest.n_outputs), "float64")
    tasks = [(trees, rows) for trees in runs for rows in parts]
    results = each_in_threads(totals_for, tasks, n_threads)
    for (trees, rows), own in zip(tasks, results, strict=True):
        totals += own
        if rows.stop == n_rows:
            report_trees(len(trees))

    totals /= forest.n_trees * float(weights.sum() if len(weights) else n_rows)
    means = take(totals * forest.units.target, backend.put(np.argsort(orders[0])))
    means = backend.xp.take(means, backend.put(np.argsort(orders[1])), axis=1)
    return result_backend.put(means if len(axes) == 2 else means[:, 0, :])


def _grid(backend: Backend, axes: Sequence[Axis]) -> tuple[Grid, list[Array]]:
    """Also gives, for each axis, the order in which the grid holds its points."""
    first, second = [*axes, Axis(NO_COLUMN, np.zeros(1), True)][:2]
    orders = [np.argsort(first.points), np.argsort(second.points)]
    points = np.concatenate([first.points[orders[0]], second.points[orders[1]]])
    is_sorted = _is_ordered(first), _is_ordered(second)
    bounds = 0, len(first.points), len(points)
    if n_columns := max(axis.further.stop if axis.further else 0 for axis in axes):
        points = np.tile(points, (n_columns, 1))
        for axis, order, start in zip((first, second), orders, bounds, strict=False):
            for column, own in zip(axis.further, axis.further_points, strict=True):
                points[column, start : start + len(order)] = own[order]
    further = first.further.start, first.further.stop, second.further.start, second.further.stop
    placed, step = backend.put(points.ravel()), bounds[2] if n_columns else 0
    return Grid((first.column, second.column), is_sorted, bounds, placed, step, further), orders


def _is_ordered(axis: Axis) -> bool:
    return not (axis.has_categories or axis.further or np.isnan(axis.points).any())

"""Partial dependence. A thread takes all the rows through some of the trees."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels.cpu.compiler import at, inline, kernel
from gpuforest._kernels.cpu.compress import ITEMS, bit_count, gather, store_compressed
from gpuforest._kernels.cpu.vectors import as_bits, load, prefetch, store
from gpuforest._kernels.cpu.workspace import as_matrix
from gpuforest._kernels.scalar import partial_dependence as scalar
from gpuforest._kernels.scalar.partial_dependence import Grid, Items, Slice, Sweep
from gpuforest._model.forest import Forest, LeafValues, Routes
from gpuforest._rules.routing import goes_right

BEST_TRAVERSALS = 2**21
BEST_VALUES = 2**23


def grid_totals(
    forest: Forest, trees: range, X: Array, weights: Array, grid: Grid, budget: int
) -> Array:
    """The weighted sum of the trees' predictions for the rows, at each point of the grid."""
    # Vector loads read past the end of a list, so the padding must hold valid row numbers.
    order = np.pad(np.arange(X.shape[0], dtype=np.int32), (0, ITEMS))
    rows, aside = Items(*as_matrix(contiguous(X)), order), np.zeros_like(order)
    points = Items(grid.points, 1, grid.column_step, np.arange(grid.bounds[2], dtype=np.int32))
    marks = np.zeros((grid.shape[0] + 1, grid.shape[1] + 1, forest.n_outputs))
    sweep = Sweep(rows, weights, points, np.empty(scalar.PENDING_SHAPE, np.int32), marks)
    _sweep(forest.routes, forest.leaf_values, np.array(trees), grid, sweep, aside)
    return scalar.totals_from(marks, grid)


@kernel
def _sweep(
    routes: Routes, values: LeafValues, trees: Array, grid: Grid, sweep: Sweep, aside: Array
) -> None:
    for tree in trees:
        scalar.start_tree(routes, tree, len(aside) - ITEMS, grid, sweep.pending)
        top, first_split = 0, routes.first_split[at(tree)]
        while top >= 0:
            visit = sweep.pending[at(top)]
            if visit[scalar.NODE] < 0:
                scalar.mark_leaf(routes, values, tree, grid, sweep, visit)
                top -= 1
                continue
            split = first_split + visit[scalar.NODE]
            _prefetch_children(routes, values, tree, split)
            part = scalar.slice_to_partition(routes, split, grid, visit)
            if part.field == scalar.ROWS:
                middle = _partition_rows(routes, split, sweep.rows, part, aside)
            else:
                middle = scalar.partition_points(routes, split, grid, sweep.points, part)
            top = scalar.branch(routes, split, part, middle, sweep.pending, top)


@inline
def _prefetch_children(routes: Routes, values: LeafValues, tree: int, split: int) -> None:
    """Siblings are stored side by side, so one prefetch serves two splits or two leaves."""
    left, right = routes.children[at(2 * split)], routes.children[at(2 * split + 1)]
    child, leaf = routes.first_split[at(tree)] + max(left, right), ~min(left, right)
    prefetch(routes.column, child)
    prefetch(routes.threshold, child)
    prefetch(routes.missing_left, child)
    prefetch(routes.children, 2 * child)
    prefetch(values.values, (values.first_value[at(tree)] + leaf) * values.values.shape[1])


@inline
def _partition_rows(routes: Routes, split: int, rows: Items, part: Slice, aside: Array) -> int:
    """`partition_items`, vectorised. The rows that go right are held in `aside` until the end."""
    order, column = rows.order, routes.column[at(split)]
    threshold, missing_left = routes.threshold[at(split)], routes.missing_left[at(split)]
    beyond, middle, index = load(order, part.stop), part.start, part.start
    while index < part.stop:
        n_items, right = min(ITEMS, part.stop - index), 0
        if column >= 0:
            values = gather(rows.values, column * rows.column_step, rows.step, order, index)
            right = as_bits(goes_right(values, threshold, missing_left))
        else:
            for lane in range(n_items):
                item = order[at(index + lane)]
                right |= scalar.item_goes_right(routes, split, rows, item) << lane
        items, left = load(order, index), ~right & ((1 << n_items) - 1)
        store_compressed(order, middle, items, left)
        store_compressed(aside, index - middle, items, right)
        middle, index = middle + bit_count(left), index + ITEMS
    index = middle
    while index < part.stop:
        store(order, index, load(aside, index - middle))
        index += ITEMS
    store(order, part.stop, beyond)
    return middle

"""Partial dependence. A thread takes all the rows through some of the trees."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.matrix import as_matrix
from gpuforest._kernels.cpu.sifting import ITEMS, as_bits, bit_count, gather, store_chosen
from gpuforest._kernels.cpu.vectors import load, prefetch, store
from gpuforest._kernels.scalar.partial_dependence import (
    NODE,
    PENDING_SHAPE,
    ROWS,
    Grid,
    Items,
    Slice,
    Sweep,
    branch,
    item_goes_right,
    mark_leaf,
    partition_points,
    slice_to_partition,
    start_tree,
    totals_from,
)
from gpuforest._model.forest import Forest, LeafValues, Routes
from gpuforest._rules.routing import goes_right

BEST_TRAVERSALS = 2**21
BEST_VALUES = 2**23


def grid_totals(
    forest: Forest, trees: range, X: Array, weights: Array, grid: Grid, budget: int
) -> Array:
    """See `portable.partial_dependence.grid_totals`."""
    # Vectors reach past the end of a list, so even the padding must hold numbers of rows.
    order = np.pad(np.arange(X.shape[0], dtype=np.int32), (0, ITEMS))
    rows, aside = Items(*as_matrix(contiguous(X)), order), np.zeros_like(order)
    points = Items(grid.points, 1, 0, np.arange(len(grid.points), dtype=np.int32))
    marks = np.zeros((grid.shape[0] + 1, grid.shape[1] + 1, forest.n_outputs))
    sweep = Sweep(rows, weights, points, np.empty(PENDING_SHAPE, np.int32), marks)
    _sweep(forest.routes, forest.leaf_values, (trees.start, trees.stop), grid, sweep, aside)
    return totals_from(marks, grid)


@kernel
def _sweep(
    routes: Routes,
    answers: LeafValues,
    trees: tuple[int, int],
    grid: Grid,
    sweep: Sweep,
    aside: Array,
) -> None:
    for tree in range(trees[0], trees[1]):
        start_tree(routes, tree, len(aside) - ITEMS, grid, sweep.pending)
        top, first_split = 0, routes.first_split[at(tree)]
        while top >= 0:
            visit = sweep.pending[at(top)]
            if visit[NODE] < 0:
                mark_leaf(routes, answers, tree, grid, sweep, visit)
                top -= 1
                continue
            split = first_split + visit[NODE]
            _fetch_children(routes, answers, tree, split)
            divided = slice_to_partition(routes, split, grid, visit)
            if divided.field == ROWS:
                middle = _divide_rows(routes, split, sweep.rows, divided, aside)
            else:
                middle = partition_points(routes, split, grid, sweep.points, divided)
            top = branch(routes, split, divided, middle, sweep.pending, top)


@step
def _fetch_children(routes: Routes, answers: LeafValues, tree: int, split: int) -> None:
    """Siblings are stored side by side, so one fetch serves two splits, or two leaves."""
    left, right = routes.children[at(2 * split)], routes.children[at(2 * split + 1)]
    child, leaf = routes.first_split[at(tree)] + max(left, right), ~min(left, right)
    prefetch(routes.column, child)
    prefetch(routes.threshold, child)
    prefetch(routes.missing_left, child)
    prefetch(routes.children, 2 * child)
    prefetch(answers.values, (answers.first_value[at(tree)] + leaf) * answers.values.shape[1])


@step
def _divide_rows(routes: Routes, split: int, rows: Items, part: Slice, aside: Array) -> int:
    """`partition_items`, a vector at a time. The rows that go right wait in `aside`."""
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
                right |= item_goes_right(routes, split, rows, order[at(index + lane)]) << lane
        items, left = load(order, index), ~right & ((1 << n_items) - 1)
        store_chosen(order, middle, items, left)
        store_chosen(aside, index - middle, items, right)
        middle, index = middle + bit_count(left), index + ITEMS
    index = middle
    while index < part.stop:
        store(order, index, load(aside, index - middle))
        index += ITEMS
    store(order, part.stop, beyond)
    return middle

"""Partial dependence on one tree: all the rows and all the grid points traverse it together.

A split on one of the grid's columns partitions that axis' points, and both children keep every
row. Any other split partitions the rows, and both children keep every point. A leaf adds its value,
times the weight of its rows, at its grid points. So a row costs little more than its prediction,
however fine the grid.

Along a sorted axis a leaf's points are consecutive. The leaf then *marks* only the two ends, and a
cumulative sum fills in the rest.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._kernels.scalar import traversal
from gpuforest._model.forest import Forest, LeafValues, Routes
from gpuforest._rules.primitives import element, product, to_float, to_int, unsigned
from gpuforest._rules.registry import rule

BEST_TRAVERSALS = 2**16
"""The best number of rows times trees for one call of `grid_totals`."""
BEST_VALUES = 2**22
"""The same for rows times columns."""

NO_COLUMN = -1

PENDING_SHAPE = (96, 7)
"""The smaller side of a split goes first, so each pending visit halves one of three lists."""

NODE, ROWS, _FIRST, _SECOND = 0, 1, 3, 5
"""The fields of a visit: a reference, and the start and stop of its rows and of each axis."""


class Grid(NamedTuple):
    """The grid always has two axes. An unused one has a single point, and `NO_COLUMN`."""

    column: tuple[int, int]
    is_sorted: tuple[bool, bool]
    """Whether every split sends a prefix of the axis' points left."""
    bounds: tuple[int, int, int]
    """Where each axis starts in `points`, and where the last one stops."""
    points: Array
    """float64. Point `i` has `points[i + c * column_step]` in column `c`."""
    column_step: int
    """Zero, unless an axis has further columns."""
    further: tuple[int, int, int, int]
    """For each axis, the start and stop of the further columns that its points set."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.bounds[1] - self.bounds[0], self.bounds[2] - self.bounds[1]


class Items(NamedTuple):
    """Rows or points. Item `i` has `values[i * step + c * column_step]` in column `c`."""

    values: Array
    step: int
    column_step: int
    order: Array
    """int32: the numbers of the items, shuffled so that those in a node are a slice."""


class Sweep(NamedTuple):
    """What one thread works on."""

    rows: Items
    weights: Array
    """float64 (rows), or empty."""
    points: Items
    pending: Array
    """int32 `PENDING_SHAPE`: a stack of visits."""
    marks: Array
    """float64 (first axis + 1, second axis + 1, outputs)"""


class Slice(NamedTuple):
    """The slice of a visit's rows, or of one axis' points, that its split partitions."""

    field: int
    start: int
    stop: int


def grid_totals(
    forest: Forest, trees: range, X: Array, weights: Array, grid: Grid, budget: int
) -> Array:
    """float64 (first axis, second axis, outputs): the predictions, summed over trees and rows.

    `weights` is float64 (rows), or empty for ones. This is the form in plain Python.
    """
    rows = Items(X.ravel(), X.shape[1], 1, np.arange(X.shape[0]))
    points = Items(grid.points, 1, grid.column_step, np.arange(grid.bounds[2]))
    marks = np.zeros((grid.shape[0] + 1, grid.shape[1] + 1, forest.n_outputs))
    sweep = Sweep(rows, weights, points, np.empty(PENDING_SHAPE, np.int32), marks)
    for tree in trees:
        sweep_tree(forest.routes, forest.leaf_values, tree, grid, sweep)
    return totals_from(marks, grid)


def totals_from(marks: Array, grid: Grid) -> Array:
    xp = backend_of(marks).xp
    for axis in range(2):
        if grid.is_sorted[axis]:
            marks = xp.cumulative_sum(marks, axis=axis)
    return marks[:-1, :-1, :]


@rule
def sweep_tree(routes: Routes, leaves: LeafValues, tree: int, grid: Grid, sweep: Sweep) -> None:
    start_tree(routes, tree, len(sweep.rows.order), grid, sweep.pending)
    top = 0
    while top >= 0:
        visit = sweep.pending[top]
        if visit[NODE] < 0:
            mark_leaf(routes, leaves, tree, grid, sweep, visit)
            top -= 1
            continue
        split = routes.first_split[tree] + visit[NODE]
        part = slice_to_partition(routes, split, grid, visit)
        if part.field == ROWS:
            middle = partition_items(routes, split, sweep.rows, part)
        else:
            middle = partition_points(routes, split, grid, sweep.points, part)
        top = branch(routes, split, part, middle, sweep.pending, top)


@rule
def start_tree(routes: Routes, tree: int, n_rows: int, grid: Grid, pending: Array) -> None:
    """Make the root the only pending visit."""
    pending[0, NODE] = traversal.root_of(routes, tree)
    pending[0, ROWS], pending[0, ROWS + 1] = 0, n_rows
    pending[0, _FIRST], pending[0, _FIRST + 1] = grid.bounds[0], grid.bounds[1]
    pending[0, _SECOND], pending[0, _SECOND + 1] = grid.bounds[1], grid.bounds[2]


@rule
def slice_to_partition(routes: Routes, split: int, grid: Grid, visit: Array) -> Slice:
    column = traversal.column_of(routes, split)
    is_first = column == grid.column[0] or grid.further[0] <= column < grid.further[1]
    is_second = column == grid.column[1] or grid.further[2] <= column < grid.further[3]
    field = _FIRST if is_first else _SECOND if is_second else ROWS
    return Slice(field, to_int(element(visit, field)), to_int(element(visit, field + 1)))


@rule
def partition_points(routes: Routes, split: int, grid: Grid, points: Items, part: Slice) -> int:
    """Like `partition_items`. The points of a sorted axis stay in order, and are bisected."""
    if not (grid.is_sorted[0] if part.field == _FIRST else grid.is_sorted[1]):
        return partition_items(routes, split, points, part)
    start, stop = part.start, part.stop
    while start < stop:
        middle = (start + stop) >> 1
        right = item_goes_right(routes, split, points, middle)
        start, stop = (start, middle) if right else (middle + 1, stop)
    return start


@rule
def partition_items(routes: Routes, split: int, items: Items, part: Slice) -> int:
    """Bring the items that go left to the front. Returns where they stop."""
    order, middle = items.order, unsigned(part.start)
    for index in range(unsigned(part.start), unsigned(part.stop)):
        item = order[index]
        order[index], order[middle] = order[middle], item
        middle += unsigned(not item_goes_right(routes, split, items, item))
    return to_int(middle)


@rule
def branch(routes: Routes, split: int, part: Slice, middle: int, pending: Array, top: int) -> int:
    """Replace the top visit by those of its children that are not empty. Returns the new top."""
    own, following = unsigned(top), unsigned(top + 1)
    smaller_side = to_int(part.stop - middle < middle - part.start)
    for field in range(ROWS, _SECOND + 2):
        pending[following, field] = pending[own, field]
    pending[following, NODE] = element(routes.children, 2 * split + smaller_side)
    pending[own, NODE] = element(routes.children, 2 * split + 1 - smaller_side)
    pending[following, unsigned(part.field + 1 - smaller_side)] = middle
    pending[own, unsigned(part.field + smaller_side)] = middle
    return top + ((part.start < middle) & (middle < part.stop))


@rule
def item_goes_right(routes: Routes, split: int, items: Items, item: int) -> bool:
    row_at = item * items.step
    child = traversal.next_reference(routes, split, items.values, row_at, items.column_step)
    return child == element(routes.children, 2 * split + 1)


@rule
def _corner(grid: Grid, axis: int, order: Array, ends: tuple[int, int], index: int) -> int:
    """Where along an axis a leaf makes one of its marks."""
    if grid.is_sorted[axis]:
        return (ends[1] if index else ends[0]) - grid.bounds[axis]
    return element(order, ends[0] + index) - grid.bounds[axis]


@rule
def mark_leaf(
    routes: Routes, leaves: LeafValues, tree: int, grid: Grid, sweep: Sweep, visit: Array
) -> None:
    order, own = sweep.points.order, traversal.leaf_values_of(routes, leaves, tree)
    weight = to_float(visit[ROWS + 1] - visit[ROWS])
    if sweep.weights.shape[0]:
        weight = 0.0
        for index in range(visit[ROWS], visit[ROWS + 1]):
            weight += element(sweep.weights, element(sweep.rows.order, index))
    label = traversal.label_at(leaves, own, ~to_int(visit[NODE]))

    first, second = (visit[_FIRST], visit[_FIRST + 1]), (visit[_SECOND], visit[_SECOND + 1])
    for down in range(2 if grid.is_sorted[0] else first[1] - first[0]):
        at_first = unsigned(_corner(grid, 0, order, first, down))
        signed = -weight if grid.is_sorted[0] and down else weight
        for across in range(2 if grid.is_sorted[1] else second[1] - second[0]):
            at_second = unsigned(_corner(grid, 1, order, second, across))
            mark = -signed if grid.is_sorted[1] and across else signed
            if label >= 0:
                sweep.marks[at_first, at_second, unsigned(label)] += mark
            else:
                for output in range(unsigned(sweep.marks.shape[2])):
                    value = leaves.values[traversal.value_row(own, label), output]
                    sweep.marks[at_first, at_second, output] += product(mark, value)

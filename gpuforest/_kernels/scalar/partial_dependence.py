"""Partial dependence on one tree: all the rows and all the grid points go down it together.

A split on one of the grid's columns divides that axis' points, and both children keep every row.
Any other split divides the rows, and both children keep every point. A leaf adds its answer,
times the weight of its rows, to the cells of its points. So a row costs little more than its
prediction, however fine the grid.

Along a sorted axis a leaf's points are a run, and only the run's two ends are marked.
"""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._kernels.grids import Grid
from gpuforest._kernels.scalar.traversal import next_reference, root_of
from gpuforest._model.forest import LeafValues, Routes
from gpuforest._rules.primitives import element, maximum, product, to_float, to_int, unsigned
from gpuforest._rules.registry import rule

PENDING_SHAPE = (96, 7)
"""The smaller side of a split goes first, so each waiting visit halves one of three lists."""

NODE, ROWS, _FIRST, _SECOND = 0, 1, 3, 5
"""The fields of a visit: a reference, and the start and stop of its rows and of each axis."""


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
    """The one of a visit's three slices that its split divides."""

    field: int
    start: int
    stop: int


def totals_from(marks: Array, grid: Grid) -> Array:
    xp = backend_of(marks).xp
    for axis in range(2):
        if grid.is_sorted[axis]:
            marks = xp.cumulative_sum(marks, axis=axis)
    return marks[:-1, :-1, :]


@rule
def start_tree(routes: Routes, tree: int, n_rows: int, grid: Grid, pending: Array) -> None:
    """Make the root the only pending visit."""
    pending[0, NODE], pending[0, ROWS], pending[0, ROWS + 1] = root_of(routes, tree), 0, n_rows
    pending[0, _FIRST], pending[0, _FIRST + 1] = grid.bounds[0], grid.bounds[1]
    pending[0, _SECOND], pending[0, _SECOND + 1] = grid.bounds[1], grid.bounds[2]


@rule
def slice_divided(routes: Routes, split: int, grid: Grid, visit: Array) -> Slice:
    column = to_int(element(routes.column, split))
    column = maximum(column, ~column)
    field = _FIRST if column == grid.column[0] else _SECOND if column == grid.column[1] else ROWS
    return Slice(field, to_int(element(visit, field)), to_int(element(visit, field + 1)))


@rule
def divide_points(routes: Routes, split: int, grid: Grid, points: Items, part: Slice) -> int:
    if grid.is_sorted[0] if part.field == _FIRST else grid.is_sorted[1]:
        return _bisect(routes, split, points, part.start, part.stop)
    return divide_items(routes, split, points, part)


@rule
def divide_items(routes: Routes, split: int, items: Items, part: Slice) -> int:
    """Bring the items that go left to the front. Returns where they stop."""
    order, middle = items.order, unsigned(part.start)
    for index in range(unsigned(part.start), unsigned(part.stop)):
        item = order[index]
        order[index], order[middle] = order[middle], item
        middle += unsigned(not item_goes_right(routes, split, items, item))
    return to_int(middle)


@rule
def branch(routes: Routes, split: int, part: Slice, middle: int, pending: Array, top: int) -> int:
    """Replace the top visit by its children's, less one with an empty slice. Returns the top."""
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
    child = next_reference(routes, split, items.values, item * items.step, items.column_step)
    return child == element(routes.children, 2 * split + 1)


@rule
def _bisect(routes: Routes, split: int, points: Items, start: int, stop: int) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        right = item_goes_right(routes, split, points, middle)
        start, stop = (start, middle) if right else (middle + 1, stop)
    return start


@rule
def _corner(grid: Grid, axis: int, order: Array, ends: tuple[int, int], index: int) -> int:
    """Where along an axis a leaf makes one of its marks."""
    if grid.is_sorted[axis]:
        return (ends[1] if index else ends[0]) - grid.bounds[axis]
    return element(order, ends[0] + index) - grid.bounds[axis]


@rule
def mark_leaf(
    routes: Routes, answers: LeafValues, tree: int, grid: Grid, sweep: Sweep, visit: Array
) -> None:
    order, first_leaf = sweep.points.order, element(routes.first_split, tree) + tree
    weight = to_float(visit[ROWS + 1] - visit[ROWS])
    if sweep.weights.shape[0]:
        weight = 0.0
        for index in range(visit[ROWS], visit[ROWS + 1]):
            weight += element(sweep.weights, element(sweep.rows.order, index))
    leaf = ~to_int(visit[NODE])
    label = to_int(element(answers.label, first_leaf + leaf)) if answers.label.shape[0] else ~leaf
    row = unsigned(element(answers.first_value, tree) + ~label)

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
                    sweep.marks[at_first, at_second, output] += product(
                        mark, answers.values[row, output]
                    )

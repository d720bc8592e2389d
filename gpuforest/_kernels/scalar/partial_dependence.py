"""Partial dependence on one tree: all the rows and all the grid points go down it together.

A split on one of the grid's columns divides that axis' points, and both children keep every row.
Any other split divides the rows, and both children keep every point. A leaf adds its answer,
times the weight of its rows, to the cells of its points. So a row costs little more than its
prediction, however fine the grid.

Along a sorted axis a leaf's points are a run, and only the run's two ends are marked.
"""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.place import place_of
from gpuforest._kernels.grids import Grid
from gpuforest._kernels.scalar.walks import next_reference, root_of
from gpuforest._model.forest import Answers, Routes
from gpuforest._rules.primitives import element, larger, product, to_float, to_int, unsigned
from gpuforest._rules.registry import rule
from gpuforest._rules.routing import goes_right

PENDING_SHAPE = (96, 7)
"""The smaller side of a split goes first, so each waiting visit halves one of three lists."""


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
    """int32 `PENDING_SHAPE`: for each visit, its node and the ends of its three slices."""
    marks: Array
    """float64 (first axis + 1, second axis + 1, outputs)"""


def totals_from(marks: Array, grid: Grid) -> Array:
    xp = place_of(marks).xp
    for axis in range(2):
        if grid.is_sorted[axis]:
            marks = xp.cumulative_sum(marks, axis=axis)
    return marks[:-1, :-1, :]


@rule
def sweep_tree(routes: Routes, answers: Answers, tree: int, grid: Grid, sweep: Sweep) -> None:
    first_split, pending = element(routes.first_split, tree), sweep.pending
    pending[0, 0], pending[0, 1], pending[0, 2] = root_of(routes, tree), 0, len(sweep.rows.order)
    pending[0, 3], pending[0, 4] = grid.bounds[0], grid.bounds[1]
    pending[0, 5], pending[0, 6] = grid.bounds[1], grid.bounds[2]
    top = 0
    while top >= 0:
        own, following = unsigned(top), unsigned(top + 1)
        if pending[own, 0] < 0:
            _mark_leaf(answers, (tree, first_split + tree), grid, sweep, own)
            top -= 1
            continue
        split = first_split + pending[own, 0]
        column = to_int(element(routes.column, split))
        column = larger(column, ~column)
        ends = 3 if column == grid.column[0] else 5 if column == grid.column[1] else 1
        start, stop = to_int(pending[own, unsigned(ends)]), to_int(pending[own, unsigned(ends + 1)])
        if ends == 1:
            middle = _partition(routes, split, sweep.rows, start, stop)
        elif grid.is_sorted[0] if ends == 3 else grid.is_sorted[1]:
            middle = _bisect(routes, split, sweep.points, start, stop)
        else:
            middle = _partition(routes, split, sweep.points, start, stop)

        smaller_side = to_int(stop - middle < middle - start)
        for field in range(1, 7):
            pending[following, field] = pending[own, field]
        pending[following, 0] = element(routes.children, 2 * split + smaller_side)
        pending[own, 0] = element(routes.children, 2 * split + 1 - smaller_side)
        pending[following, unsigned(ends + 1 - smaller_side)] = middle
        pending[own, unsigned(ends + smaller_side)] = middle
        top += (start < middle) & (middle < stop)


@rule
def _item_goes_right(routes: Routes, split: int, items: Items, item: int) -> bool:
    child = next_reference(routes, split, items.values, item * items.step, items.column_step)
    return child == element(routes.children, 2 * split + 1)


@rule
def _partition(routes: Routes, split: int, items: Items, start: int, stop: int) -> int:
    """Bring the items that go left to the front, with no branch. Returns where they stop."""
    order, middle, column = items.order, unsigned(start), element(routes.column, split)
    if column >= 0:
        threshold = element(routes.threshold, split)
        missing_left, offset = element(routes.missing_left, split), column * items.column_step
        for index in range(unsigned(start), unsigned(stop)):
            item = order[index]
            value = element(items.values, item * items.step + offset)
            order[index], order[middle] = order[middle], item
            middle += unsigned(not goes_right(value, threshold, missing_left))
    else:
        for index in range(unsigned(start), unsigned(stop)):
            item = order[index]
            order[index], order[middle] = order[middle], item
            middle += unsigned(not _item_goes_right(routes, split, items, item))
    return to_int(middle)


@rule
def _bisect(routes: Routes, split: int, points: Items, start: int, stop: int) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        right = _item_goes_right(routes, split, points, middle)
        start, stop = (start, middle) if right else (middle + 1, stop)
    return start


@rule
def _corner(grid: Grid, axis: int, order: Array, ends: tuple[int, int], index: int) -> int:
    """Where along an axis a leaf makes one of its marks."""
    if grid.is_sorted[axis]:
        return (ends[1] if index else ends[0]) - grid.bounds[axis]
    return element(order, ends[0] + index) - grid.bounds[axis]


@rule
def _mark_leaf(answers: Answers, tree: tuple[int, int], grid: Grid, sweep: Sweep, own: int) -> None:
    """`tree` is the tree's number, and its first leaf."""
    pending, order = sweep.pending, sweep.points.order
    weight = to_float(pending[own, 2] - pending[own, 1])
    if sweep.weights.shape[0]:
        weight = 0.0
        for index in range(pending[own, 1], pending[own, 2]):
            weight += element(sweep.weights, element(sweep.rows.order, index))
    leaf = ~to_int(pending[own, 0])
    label = to_int(element(answers.label, tree[1] + leaf)) if answers.label.shape[0] else ~leaf
    row = unsigned(element(answers.first_value, tree[0]) + ~label)

    first, second = (pending[own, 3], pending[own, 4]), (pending[own, 5], pending[own, 6])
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

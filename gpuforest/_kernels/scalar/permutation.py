"""The steps of permutation importance for one row. All but the last two also take arrays."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.scalar.traversal import next_reference
from gpuforest._model.forest import LeafValues, Routes
from gpuforest._rules.primitives import any_of, element, product, to_float, to_int, where
from gpuforest._rules.registry import rule


class Cells(NamedTuple):
    """A dense or a sparse table, row after row."""

    values: Array
    """Flat. A sparse table's end with a zero, which stands for every cell that is not stored."""
    first: Array
    """int64 (rows + 1): where each row's stored cells start. Empty for a dense table."""
    column: Array
    """int32, beside `values`. Empty for a dense table."""
    n_columns: int


class Truth(NamedTuple):
    """What the forest's answers should be. A loss is a weighted sum of squared gaps."""

    values: Array
    """float64 (rows * outputs): class indices, or targets in the forest's units."""
    output: Array
    """int64 (width): the output that each column of an answer belongs to."""
    level: Array
    """float64 (width): the class that it is the share of. Empty in regression."""
    factor: Array
    """float64 (width): the weight of its squared gap."""
    n_outputs: int


class Shuffles(NamedTuple):
    """Who gives values to whom, in some trees.

    The table is in a random order. A tree lists its out-of-bag rows, and each takes a group's
    values from the row that is `shift` places further round that list.
    """

    first_tree: int
    first: Array
    """int64 (trees + 1): where each tree's list starts."""
    row: Array
    """int64: the lists."""
    group: Array
    """int32 (columns). The last group holds the columns that stay as they are."""
    shift: Array
    """int64 (trees * groups): less than the length of the list, and zero for the last group."""
    n_groups: int


class Trial(NamedTuple):
    routes: Routes
    leaf_values: LeafValues
    cells: Cells
    truth: Truth
    scale: Array
    """float64 (rows): turns a row's loss into an integer, so that sums are the same anywhere."""
    shuffles: Shuffles


@rule
def cell_at(cells: Cells, row: Array, column: Array) -> Array:
    """The index of a cell in `cells.values`."""
    if not cells.first.shape[0]:
        return row * cells.n_columns + column
    first = element(cells.first, row)
    span = element(cells.first, row + 1) - first
    while any_of(span > 1):
        half = span >> 1
        reached = element(cells.column, first + half) <= column
        first, span = where(reached, first + half, first), span - half
    is_stored = (span > 0) & (element(cells.column, first) == column)
    return where(is_stored, first, cells.values.shape[0] - 1)


@rule
def column_of(routes: Routes, split: Array) -> Array:
    column = to_int(element(routes.column, split))
    return column ^ (column >> 63)


@rule
def donor_of(shuffles: Shuffles, member: Array, position: Array, group: Array) -> Array:
    """The row that gives a group's values to the one at `position`, in the `member`-th tree."""
    first, stop = element(shuffles.first, member), element(shuffles.first, member + 1)
    moved = position + element(shuffles.shift, member * shuffles.n_groups + group)
    return element(shuffles.row, where(moved < stop, moved, moved - stop + first))


@rule
def answer_loss(truth: Truth, row: Array, values: Array, answer: Array) -> Array:
    """The loss of row `answer` of the leaves' `values`."""
    total = 0.0
    for column in range(truth.factor.shape[0]):
        wanted = element(truth.values, row * truth.n_outputs + truth.output[column])
        if truth.level.shape[0]:
            wanted = to_float(wanted == truth.level[column])
        gap = element(values[:, column], answer) - wanted
        total = total + product(product(gap, gap), truth.factor[column])
    return total


@rule
def label_loss(truth: Truth, row: Array, label: Array) -> Array:
    """The loss of a pure leaf. A wrong one misses two shares by 1 each."""
    return product(to_float(to_float(label) != element(truth.values, row)), 2.0 * truth.factor[0])


@rule
def leaf_loss(trial: Trial, tree: int, leaf: int, row: int) -> int:
    answers, label = trial.leaf_values, ~leaf
    if answers.label.shape[0]:
        first_leaf = element(trial.routes.first_split, tree) + tree
        label = to_int(element(answers.label, first_leaf + leaf))
    if label >= 0:
        loss = label_loss(trial.truth, row, label)
    else:
        answer = element(answers.first_value, tree) + ~label
        loss = answer_loss(trial.truth, row, answers.values, answer)
    return to_int(loss * element(trial.scale, row))


@rule
def step_down(trial: Trial, split: int, column: int, row: int) -> int:
    """The child that a split sends `row` to."""
    cell = cell_at(trial.cells, row, column)
    return next_reference(trial.routes, split, trial.cells.values, cell, 0)

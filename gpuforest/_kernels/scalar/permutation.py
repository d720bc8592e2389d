"""Permutation importance, one out-of-bag row at a time."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.scalar import traversal
from gpuforest._model.forest import LeafValues, Routes
from gpuforest._rules.primitives import add_at, any_of, element, product, to_float, to_int, where
from gpuforest._rules.registry import rule

_NO_GROUP = -1
_PAST_EVERY_SPLIT = 2**31


class Cells(NamedTuple):
    """A dense or a sparse table, row after row."""

    values: Array
    """Flat. In a sparse table, a last zero stands for every cell that is not stored."""
    first: Array
    """int64 (rows + 1): where each row's stored cells start. Empty for a dense table."""
    column: Array
    """int32, beside `values`. Empty for a dense table."""
    n_columns: int


class Truth(NamedTuple):
    """The true targets. A loss is a weighted sum of squared errors over a prediction's columns."""

    values: Array
    """float64 (rows * outputs): class indices, or targets in the forest's units."""
    output: Array
    """int64 (width): the output that each column of a prediction belongs to."""
    label: Array
    """float64 (width): the class whose probability the column is. Empty in regression."""
    factor: Array
    """float64 (width): the weight of the column's squared error."""
    n_outputs: int


class Shuffles(NamedTuple):
    """Each tree's permutations of its out-of-bag rows, one for each group of columns.

    The table is in a random order. A tree lists its out-of-bag rows, and each row takes a group's
    values from its *donor*: the row that is `shift` positions later in that circular list.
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
    """All that the kernels need to measure the losses of some trees."""

    routes: Routes
    leaf_values: LeafValues
    cells: Cells
    truth: Truth
    scale: Array
    """float64 (rows): turns a row's loss into an integer, so that sums are the same anywhere."""
    shuffles: Shuffles


def loss_changes(trial: Trial) -> Array:
    """int64 (trees, groups): what each shuffle adds to each tree's loss. This is plain Python."""
    first = trial.shuffles.first
    changes = np.zeros((len(first) - 1, trial.shuffles.n_groups), np.int64)
    for member, own in enumerate(changes):
        for position in range(first[member], first[member + 1]):
            add_loss_changes(trial, member, position, own)
    return changes


@rule
def add_loss_changes(trial: Trial, member: int, position: int, changes: Array) -> None:
    """Add one row's change in loss to `changes`, for each group whose shuffle alters its path."""
    shuffles = trial.shuffles
    tree, row = shuffles.first_tree + member, shuffles.row[position]
    reference = traversal.root_of(trial.routes, tree)
    leaf = ~_descend(trial, tree, (reference, _PAST_EVERY_SPLIT), (row, _NO_GROUP, row))
    own_loss = leaf_loss(trial, tree, leaf, row)
    while reference >= 0:
        split = element(trial.routes.first_split, tree) + reference
        column = traversal.column_of(trial.routes, split)
        group = element(shuffles.group, column)
        donor = donor_of(shuffles, member, position, group)
        own, other = step_down(trial, split, column, row), step_down(trial, split, column, donor)
        # The shuffled row may have left the path higher up. A GPU thread has no memory to record
        # that, so it traverses again. Splits are numbered by level, which bounds that traversal.
        if other != own and _descend(trial, tree, (0, reference), (row, group, donor)) == reference:
            leaf = ~_descend(trial, tree, (other, _PAST_EVERY_SPLIT), (row, group, donor))
            change = leaf_loss(trial, tree, leaf, row) - own_loss
            if change:
                add_at(changes, group, change)
        reference = own


@rule
def _descend(trial: Trial, tree: int, span: tuple[int, int], swap: tuple[int, int, int]) -> int:
    """Go down from reference `span[0]`, to a leaf or to a split numbered `span[1]` or more.

    `swap` is the row, a group, and the row's donor for that group.
    """
    (reference, stop), (row, group, donor) = span, swap
    while 0 <= reference < stop:
        split = element(trial.routes.first_split, tree) + reference
        column = traversal.column_of(trial.routes, split)
        is_shuffled = element(trial.shuffles.group, column) == group
        reference = step_down(trial, split, column, where(is_shuffled, donor, row))
    return reference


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
def donor_of(shuffles: Shuffles, member: Array, position: Array, group: Array) -> Array:
    """The donor of a group's values for the row at `position`, in the `member`-th tree."""
    first, stop = element(shuffles.first, member), element(shuffles.first, member + 1)
    moved = position + element(shuffles.shift, member * shuffles.n_groups + group)
    return element(shuffles.row, where(moved < stop, moved, moved - stop + first))


@rule
def leaf_loss(trial: Trial, tree: int, leaf: int, row: int) -> int:
    """A row's loss in a leaf, as an integer."""
    truth, own = trial.truth, traversal.leaf_values_of(trial.routes, trial.leaf_values, tree)
    label, loss = traversal.label_at(trial.leaf_values, own, leaf), 0.0
    if label >= 0:  # A pure leaf of the wrong class misses two probabilities, by 1 each.
        is_wrong = to_float(label) != element(truth.values, row)
        loss = product(to_float(is_wrong), 2.0 * truth.factor[0])
    else:
        for column in range(truth.factor.shape[0]):
            wanted = element(truth.values, row * truth.n_outputs + truth.output[column])
            if truth.label.shape[0]:
                wanted = to_float(wanted == truth.label[column])
            error = trial.leaf_values.values[traversal.value_row(own, label), column] - wanted
            loss += product(product(error, error), truth.factor[column])
    return to_int(loss * element(trial.scale, row))


@rule
def step_down(trial: Trial, split: int, column: int, row: int) -> int:
    """The child that a split sends `row` to."""
    cell = cell_at(trial.cells, row, column)
    return traversal.next_reference(trial.routes, split, trial.cells.values, cell, 0)

"""One row's traversal of one tree. This is the kernels' one decoder of splits and of leaves."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._model.forest import LeafValues, Routes
from gpuforest._rules.primitives import add_each, element, to_float, to_int, unsigned
from gpuforest._rules.registry import rule
from gpuforest._rules.routing import category_goes_right, goes_right


@rule
def root_of(routes: Routes, tree: int) -> int:
    """A reference to the tree's root."""
    return 0 if element(routes.first_split, tree + 1) > element(routes.first_split, tree) else ~0


@rule
def column_of(routes: Routes, split: int) -> int:
    """A split's column, whether it is numeric or categorical."""
    column = to_int(element(routes.column, split))
    return column ^ (column >> 63)


@rule
def next_reference(routes: Routes, split: int, values: Array, row_at: int, step: int) -> int:
    """Take a row one level down. Its value in column `c` is `values[row_at + c * step]`."""
    if element(routes.column, split) >= 0:
        return next_by_number(routes, split, values, row_at, step)
    return next_by_category(routes, split, values, row_at, step)


@rule
def next_by_number(routes: Routes, split: int, values: Array, row_at: int, step: int) -> int:
    value = to_float(element(values, row_at + element(routes.column, split) * step))
    threshold = element(routes.threshold, split)
    if value == value:  # The side for missing values is seldom loaded.
        return _child(routes, split, goes_right(value, threshold, True))
    return _child(routes, split, goes_right(value, threshold, element(routes.missing_left, split)))


@rule
def next_by_category(routes: Routes, split: int, values: Array, row_at: int, step: int) -> int:
    value = element(values, row_at + ~element(routes.column, split) * step)
    number = to_int(element(routes.threshold, split))
    first, stop = element(routes.first_category, number), element(routes.first_category, number + 1)
    sides = element(routes.categories_left, number), element(routes.missing_left, split)
    return _child(routes, split, category_goes_right(value, routes.categories, first, stop, sides))


@rule
def _child(routes: Routes, split: int, right: bool) -> int:
    return to_int(element(routes.children, 2 * split + right))


class TreeLeafValues(NamedTuple):
    """Where one tree's entries of `LeafValues` start."""

    first_label: int
    first_value: int


@rule
def leaf_values_of(routes: Routes, leaves: LeafValues, tree: int) -> TreeLeafValues:
    first_leaf = element(routes.first_split, tree) + tree
    return TreeLeafValues(first_leaf, element(leaves.first_value, tree))


@rule
def label_at(leaves: LeafValues, tree: TreeLeafValues, leaf: int) -> int:
    """A pure leaf's class, or `~row` of the tree's values."""
    if leaves.label.shape[0]:
        return to_int(element(leaves.label, tree.first_label + leaf))
    return ~to_int(leaf)


@rule
def value_row(tree: TreeLeafValues, label: int) -> int:
    """The row of `LeafValues.values` that a negative label stands for."""
    return unsigned(tree.first_value + ~label)


@rule
def add_label(leaves: LeafValues, tree: TreeLeafValues, label: int, total: Array) -> None:
    """Add what a leaf predicts to one row's `total`."""
    if label >= 0:
        total[unsigned(label)] += 1.0
    else:
        add_each(total, leaves.values[value_row(tree, label)])

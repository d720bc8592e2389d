"""One row's walk down one tree."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._model.forest import Answers, Routes
from gpuforest._rules.primitives import add_each, element, to_float, to_int, unsigned
from gpuforest._rules.registry import rule
from gpuforest._rules.routing import goes_right, level_goes_right


@rule
def root_of(routes: Routes, tree: int) -> int:
    """A reference to the tree's root."""
    return 0 if element(routes.first_split, tree + 1) > element(routes.first_split, tree) else ~0


@rule
def next_reference(routes: Routes, split: int, values: Array, row_at: int, step: int) -> int:
    """Take a row one level down. Its value in column `c` is `values[row_at + c * step]`."""
    if element(routes.column, split) >= 0:
        return next_by_number(routes, split, values, row_at, step)
    return next_by_level(routes, split, values, row_at, step)


@rule
def next_by_number(routes: Routes, split: int, values: Array, row_at: int, step: int) -> int:
    value = to_float(element(values, row_at + element(routes.column, split) * step))
    threshold = element(routes.threshold, split)
    if value == value:  # The side for missing values is seldom loaded.
        return _child(routes, split, goes_right(value, threshold, True))
    return _child(routes, split, goes_right(value, threshold, element(routes.missing_left, split)))


@rule
def next_by_level(routes: Routes, split: int, values: Array, row_at: int, step: int) -> int:
    value = element(values, row_at + ~element(routes.column, split) * step)
    number = to_int(element(routes.threshold, split))
    first, stop = element(routes.first_level, number), element(routes.first_level, number + 1)
    sides = element(routes.levels_left, number), element(routes.missing_left, split)
    return _child(routes, split, level_goes_right(value, routes.levels, first, stop, sides))


@rule
def _child(routes: Routes, split: int, right: bool) -> int:
    return to_int(element(routes.children, 2 * split + right))


class TreeAnswers(NamedTuple):
    """Where one tree's entries of `Answers` start."""

    first_label: int
    first_value: int


@rule
def answers_of(routes: Routes, answers: Answers, tree: int) -> TreeAnswers:
    return TreeAnswers(element(routes.first_split, tree) + tree, element(answers.first_value, tree))


@rule
def label_at(answers: Answers, tree: TreeAnswers, leaf: int) -> int:
    """A pure leaf's class, or `~row` of the tree's values."""
    if answers.label.shape[0]:
        return to_int(element(answers.label, tree.first_label + leaf))
    return ~to_int(leaf)


@rule
def add_label(answers: Answers, tree: TreeAnswers, label: int, total: Array) -> None:
    if label >= 0:
        total[unsigned(label)] += 1.0
    else:
        add_each(total, answers.values[unsigned(tree.first_value + ~label)])


@rule
def add_answer(answers: Answers, tree: TreeAnswers, leaf: int, total: Array) -> None:
    """Add what a leaf predicts to one row's `total`."""
    add_label(answers, tree, label_at(answers, tree, leaf), total)

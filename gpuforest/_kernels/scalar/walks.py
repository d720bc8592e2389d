"""One row's walk down one tree."""

from gpuforest._arrays import Array
from gpuforest._model.forest import Answers, Routes
from gpuforest._rules.primitives import element, to_int, unsigned
from gpuforest._rules.registry import rule
from gpuforest._rules.routing import goes_right, level_goes_right


@rule
def root_of(routes: Routes, tree: int) -> int:
    """A reference to the tree's root."""
    return 0 if element(routes.first_split, tree + 1) > element(routes.first_split, tree) else ~0


@rule
def next_reference(routes: Routes, split: int, values: Array, row_at: int, step: int) -> int:
    """Take a row one level down. Its value in column `c` is `values[row_at + c * step]`."""
    column, threshold = element(routes.column, split), element(routes.threshold, split)
    if column >= 0:
        value = element(values, row_at + column * step)
        missing_left = value != value and element(routes.missing_left, split)  # Seldom loaded.
        right = goes_right(value, threshold, missing_left)
    else:
        value, number = element(values, row_at + ~column * step), to_int(threshold)
        first, stop = element(routes.first_level, number), element(routes.first_level, number + 1)
        missing_left = element(routes.missing_left, split)
        right = level_goes_right(value, routes.levels, first, stop, missing_left)
    return to_int(element(routes.children, 2 * split + right))


@rule
def add_answer(routes: Routes, answers: Answers, tree: int, leaf: int, total: Array) -> None:
    """Add what a leaf predicts to one row's `total`."""
    if answers.label.shape[0]:
        label = element(answers.label, element(routes.first_split, tree) + tree + leaf)
        if label >= 0:
            total[unsigned(label)] += 1.0
            return
        leaf = ~label
    values = answers.values[unsigned(element(answers.first_value, tree) + leaf)]
    for output in range(total.shape[0]):
        total[output] += values[output]

"""Sending rows down trees: all the rows take each step together."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.operations import contiguous, take, where_true
from gpuforest._arrays.threads import even_ranges
from gpuforest._model.forest import Forest, Routes
from gpuforest._rules.primitives import to_float, to_int
from gpuforest._rules.routing import category_goes_right, goes_right

_WALKS_AT_ONCE = 2**20


def _walk(forest: Forest, X: Array, trees: range) -> Array:
    """The leaves reached, as (trees, rows). `X` is contiguous."""
    backend, routes = forest.backend, forest.routes
    xp = backend.xp
    n_rows, n_columns = X.shape
    values = xp.reshape(X, (-1,))
    walk = backend.arange(len(trees) * n_rows)
    tree = walk // n_rows + trees.start
    first_split, first_value = take(routes.first_split, tree), walk % n_rows * n_columns
    reference = xp.where(take(routes.first_split, tree + 1) > first_split, xp.zeros_like(walk), ~0)

    while (walk := where_true(walking := reference >= 0)).shape[0]:
        split = take(first_split, walk) + take(reference, walk)
        column = take(routes.column, split)
        value = take(values, take(first_value, walk) + xp.where(column < 0, ~column, column))
        right = _goes_right(routes, split, value, column < 0)
        reference[walking] = to_int(take(routes.children, 2 * split + to_int(right)))
    return xp.reshape(~reference, (len(trees), n_rows))


def _goes_right(routes: Routes, split: Array, value: Array, on_categories: Array) -> Array:
    threshold, missing_left = take(routes.threshold, split), take(routes.missing_left, split)
    right = goes_right(value, threshold, missing_left)
    if routes.categories.shape[0]:
        number = to_int(threshold[on_categories])
        bounds = take(routes.first_category, number), take(routes.first_category, number + 1)
        sides = take(routes.categories_left, number), missing_left[on_categories]
        right[on_categories] = category_goes_right(
            value[on_categories], routes.categories, *bounds, sides
        )
    return right


def _groups(trees: range, n_rows: int) -> list[range]:
    parts = even_ranges(len(trees), _WALKS_AT_ONCE // n_rows)
    return [trees[part.start : part.stop] for part in parts]


def find_leaves(forest: Forest, X: Array) -> Array:
    xp = forest.backend.xp
    X = contiguous(X)
    leaves = [_walk(forest, X, group) for group in _groups(range(forest.n_trees), X.shape[0])]
    return xp.astype(xp.concat(leaves).T, xp.int32)


def add_leaf_values(
    forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
) -> None:
    X = contiguous(X)
    first_split = to_host(forest.routes.first_split).tolist()
    first_value = to_host(forest.leaf_values.first_value).tolist()
    for group in _groups(trees, X.shape[0]):
        leaves = _walk(forest, X, group)
        for tree in group:
            leaf = leaves[tree - group.start, :]
            answer = _answers(forest, leaf, first_split[tree] + tree, first_value[tree])
            if counts is not None:
                answer = answer * to_float(counts[tree - trees.start, :] == 0)[:, None]
            totals += answer


def _answers(forest: Forest, leaf: Array, first_leaf: int, first_value: int) -> Array:
    backend, answers = forest.backend, forest.leaf_values
    if not answers.label.shape[0]:
        return take(answers.values, first_value + leaf)
    label = to_int(take(answers.label, first_leaf + leaf))
    one_hot = to_float(label[:, None] == backend.arange(forest.n_outputs))
    if not answers.values.shape[0]:
        return one_hot
    shares = take(answers.values, backend.xp.where(label < 0, first_value + ~label, 0))
    return backend.xp.where((label < 0)[:, None], shares, one_hot)

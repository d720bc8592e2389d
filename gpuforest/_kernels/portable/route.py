"""Tree traversal in array code: all the rows take each step together."""

from collections.abc import Iterator

from gpuforest._arrays import Array
from gpuforest._arrays.operations import contiguous, take, where_true
from gpuforest._arrays.threads import even_ranges
from gpuforest._model.forest import Forest, Routes
from gpuforest._rules.primitives import maximum, to_float, to_int
from gpuforest._rules.routing import category_goes_right, goes_right

_TRAVERSALS_AT_ONCE = 2**20


def _traverse(forest: Forest, X: Array, trees: range) -> Iterator[tuple[range, Array]]:
    """Yield a few of the trees at a time, and the leaves that the rows reach, as (trees, rows)."""
    backend, routes, (n_rows, n_columns) = forest.backend, forest.routes, X.shape
    values = backend.xp.reshape(contiguous(X), (-1,))
    for part in even_ranges(len(trees), _TRAVERSALS_AT_ONCE // n_rows):
        some, traversal = trees[part.start : part.stop], backend.arange(len(part) * n_rows)
        tree, row_at = traversal // n_rows + some.start, traversal % n_rows * n_columns
        first_split = take(routes.first_split, tree)
        reference = -to_int(take(routes.first_split, tree + 1) == first_split)  # ~0 for one leaf.
        while (active := where_true(is_active := reference >= 0)).shape[0]:
            split = take(first_split, active) + take(reference, active)
            reference[is_active] = _next_reference(routes, split, values, take(row_at, active))
        yield some, backend.xp.reshape(~reference, (len(some), n_rows))


def _next_reference(routes: Routes, split: Array, values: Array, row_at: Array) -> Array:
    """The child to which each split sends the row that starts at `row_at` in `values`."""
    column, threshold = take(routes.column, split), take(routes.threshold, split)
    value = take(values, row_at + maximum(column, ~column))
    right = goes_right(value, threshold, missing_left := take(routes.missing_left, split))
    if routes.categories.shape[0]:
        number = to_int(threshold[has_set := column < 0])
        bounds = take(routes.first_category, number), take(routes.first_category, number + 1)
        sides = take(routes.categories_left, number), missing_left[has_set]
        right[has_set] = category_goes_right(value[has_set], routes.categories, *bounds, sides)
    return to_int(take(routes.children, 2 * split + to_int(right)))


def find_leaves(forest: Forest, X: Array) -> Array:
    xp = forest.backend.xp
    parts = [leaves for _, leaves in _traverse(forest, X, range(forest.n_trees))]
    return xp.astype(xp.concat(parts).T, xp.int32)


def add_leaf_values(
    forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
) -> None:
    for some, leaves in _traverse(forest, X, trees):
        numbers = some.start + forest.backend.arange(len(some))
        label, row = forest.decode_leaves(numbers[:, None], leaves)
        for at, tree in enumerate(some):
            predictions = forest.leaf_values.predictions(label[at, :], row[at, :])
            if counts is not None:
                predictions = predictions * to_float(counts[tree - trees.start, :] == 0)[:, None]
            totals += predictions

"""Tree traversal in array code: all the rows take each step together."""

from collections.abc import Iterator

from gpuforest._arrays import Array
from gpuforest._arrays.operations import contiguous, take
from gpuforest._arrays.threads import even_ranges
from gpuforest._model.forest import Forest
from gpuforest._rules.primitives import to_float

_TRAVERSALS_AT_ONCE = 2**20


def _traverse(forest: Forest, X: Array, trees: range) -> Iterator[tuple[range, Array]]:
    """Yield a few of the trees at a time, and the leaves that the rows reach, as (trees, rows)."""
    backend, routes, (n_rows, n_columns) = forest.backend, forest.routes, X.shape
    values = backend.xp.reshape(contiguous(X), (-1,))

    def leaves_in(some: range) -> Array:
        traversal = backend.arange(len(some) * n_rows)
        row_start = traversal % n_rows * n_columns

        def step(active: Array, split: Array) -> Array:
            value = take(values, take(row_start, active) + routes.feature_at(split))
            return routes.child(split, value)

        leaves = routes.descend(traversal // n_rows + some.start, step)
        return backend.xp.reshape(leaves, (len(some), n_rows))

    for part in even_ranges(len(trees), _TRAVERSALS_AT_ONCE // n_rows):
        some = trees[part.start : part.stop]
        yield some, leaves_in(some)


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

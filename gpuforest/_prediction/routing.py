"""The kernels' `find_leaves` and `add_leaf_values`, extended to sparse tables and sparse leaves."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import issparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._arrays.operations import contiguous, running_total
from gpuforest._arrays.threads import even_ranges, even_slices, in_threads
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest

_WINDOW_VALUES = 2**22
NARROW_COLUMNS = 1024
_GPU_WINDOW_VALUES = 2**26
_SMALL_DENSE_VALUES = 2**22
_VALUES_WORTH_AN_ENTRY = 32
"""A kernel adds about this many dense values in the time that NumPy takes for one entry."""
_ENTRIES_AT_ONCE = 2**18


def find_leaves(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """See `Kernels.find_leaves`."""
    if forest.sparse_values is not None:  # The same splits, without building dense leaves.
        forest = forest.as_votes(forest.n_outputs)
    if not _needs_windows(kernels, forest, X):
        return kernels.find_leaves(forest, X)
    leaves = kernels.backend.empty((X.shape[0], forest.n_trees), "int32")

    def find(rows: slice, window: Array) -> None:
        leaves[rows, :] = kernels.find_leaves(forest, window)

    _through_windows(kernels, X, find)
    return leaves


def add_leaf_values(
    kernels: Kernels, forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
) -> None:
    """See `Kernels.add_leaf_values`."""
    if _stays_sparse(forest):
        for rows in even_slices(X.shape[0], _rows_at_once(forest)):
            leaves = find_leaves(kernels, forest, X[rows, :])
            own_counts = None if counts is None else counts[:, rows]
            _add_sparse_leaves(forest, leaves, trees, own_counts, totals[rows, :])
        return
    if not _needs_windows(kernels, forest, X):
        kernels.add_leaf_values(forest, X, trees, counts, totals)
        return

    def add(rows: slice, window: Array) -> None:
        own_counts = None if counts is None else contiguous(counts[:, rows])
        kernels.add_leaf_values(forest, window, trees, own_counts, totals[rows, :])

    _through_windows(kernels, X, add)


def _needs_windows(kernels: Kernels, forest: Forest, X: Array) -> bool:
    """A narrow sparse table is quicker as dense rows, and trees without a split read no value."""
    if not issparse(X):
        return False
    return not kernels.takes_sparse or X.shape[1] <= NARROW_COLUMNS or not forest.routes.column.size


def _through_windows(kernels: Kernels, X: Array, visit: Callable[[slice, Array], None]) -> None:
    """Visit a few rows at a time as a dense matrix. Only stored entries are written and cleared."""
    backend = kernels.backend
    n_values = _WINDOW_VALUES if backend.is_host else _GPU_WINDOW_VALUES
    height = min(X.shape[0], max(1, n_values // X.shape[1]))

    def visit_part(part: range) -> None:
        dense = np.zeros(height * X.shape[1], X.dtype)
        for start in part[::height]:
            stop = min(start + height, part.stop)
            stored, n_rows = slice(X.indptr[start], X.indptr[stop]), stop - start
            row = np.repeat(np.arange(n_rows), np.diff(X.indptr[start : stop + 1]))
            position = X.indices[stored] * np.intp(n_rows) + row
            dense[position] = X.data[stored]
            # Column by column: most rows take the same long path, and then share cache lines.
            window = dense[: n_rows * X.shape[1]].reshape(X.shape[1], n_rows).T
            visit(slice(start, stop), backend.put(window))
            dense[position] = 0

    n_threads = min(kernels.n_threads, -(-X.shape[0] // height))
    in_threads(visit_part, even_ranges(X.shape[0], X.shape[0], n_threads), n_threads)


def _stays_sparse(forest: Forest) -> bool:
    """Whether the kernels' dense form of the leaves would be both large and mostly zeros."""
    if (sparse := forest.sparse_values) is None:
        return False
    n_values = sparse.n_rows * forest.n_outputs
    return n_values > max(_SMALL_DENSE_VALUES, _VALUES_WORTH_AN_ENTRY * sparse.entry_class.shape[0])


def _rows_at_once(forest: Forest) -> int:
    sparse = forest.sparse_values
    assert sparse is not None
    per_leaf = -(-sparse.entry_class.shape[0] // sparse.n_rows)
    return max(1, _ENTRIES_AT_ONCE // (per_leaf * forest.n_trees))


def _add_sparse_leaves(
    forest: Forest, leaves: Array, trees: range, counts: Array | None, totals: Array
) -> None:
    """As `Kernels.add_leaf_values`, given the result of `find_leaves`.

    The host adds in tree order, so the sums are the kernels' to the last bit.
    """
    backend, forest = forest.backend, forest.at(HOST)
    sparse, leaves = forest.sparse_values, to_host(leaves)[:, trees.start : trees.stop]
    assert sparse is not None
    is_wanted = np.ones(leaves.shape, bool) if counts is None else to_host(counts).T == 0
    row, tree = np.nonzero(is_wanted)
    label, value_row = forest.decode_leaves(trees.start + tree, leaves[row, tree])
    is_mixed = label < 0
    first = sparse.first_entry[value_row]
    sizes = np.where(is_mixed, sparse.first_entry[value_row + 1] - first, 1)
    entry = np.arange(sizes.sum()) + (first - running_total(sizes)[:-1]).repeat(sizes)
    is_mixed = is_mixed.repeat(sizes)
    classes = np.where(is_mixed, sparse.entry_class[entry], label.repeat(sizes))
    sums = np.require(to_host(totals), requirements=("C", "W"))
    flat_index = row.repeat(sizes) * forest.n_outputs + classes
    np.add.at(sums.reshape(-1), flat_index, np.where(is_mixed, sparse.entry_value[entry], 1.0))
    if sums is not totals:
        totals[...] = backend.put(sums)

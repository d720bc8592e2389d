"""The kernels' `find_leaves` and `add_leaf_values`, extended to sparse tables and sparse leaves."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.operations import contiguous
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction import sparse_leaves

_WINDOW_VALUES = 2**22
_GPU_WINDOW_VALUES = 2**26


def find_leaves(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """See `Kernels.find_leaves`."""
    if forest.sparse_values is not None:  # The same splits, without building dense leaves.
        forest = forest.as_votes(forest.n_outputs)
    if not sparse.issparse(X):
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
    if sparse_leaves.stays_sparse(forest):
        for part in even_ranges(X.shape[0], sparse_leaves.rows_at_once(forest)):
            rows = slice(part.start, part.stop)
            leaves = find_leaves(kernels, forest, X[rows, :])
            own_counts = None if counts is None else counts[:, rows]
            sparse_leaves.add_leaves(forest, leaves, trees, own_counts, totals[rows, :])
        return
    if not sparse.issparse(X):
        kernels.add_leaf_values(forest, X, trees, counts, totals)
        return

    def add(rows: slice, window: Array) -> None:
        own_counts = None if counts is None else contiguous(counts[:, rows])
        kernels.add_leaf_values(forest, window, trees, own_counts, totals[rows, :])

    _through_windows(kernels, X, add)


def _through_windows(kernels: Kernels, X: Array, visit: Callable[[slice, Array], None]) -> None:
    """Visit a few rows at a time as a dense matrix. Only stored entries are written and cleared."""
    backend = kernels.backend
    n_values = _WINDOW_VALUES if backend.is_host else _GPU_WINDOW_VALUES
    height = min(X.shape[0], max(1, n_values // X.shape[1]))

    def visit_part(part: range) -> None:
        cells = np.zeros(height * X.shape[1], X.dtype)
        for start in part[::height]:
            stop = min(start + height, part.stop)
            stored, n_rows = slice(X.indptr[start], X.indptr[stop]), stop - start
            row = np.repeat(np.arange(n_rows), np.diff(X.indptr[start : stop + 1]))
            cell = X.indices[stored] * np.intp(n_rows) + row
            cells[cell] = X.data[stored]
            # Column by column: most rows take the same long path, and then share cache lines.
            window = cells[: n_rows * X.shape[1]].reshape(X.shape[1], n_rows).T
            visit(slice(start, stop), backend.put(window))
            cells[cell] = 0

    n_threads = min(kernels.n_threads, -(-X.shape[0] // height))
    in_threads(visit_part, even_ranges(X.shape[0], X.shape[0], n_threads), n_threads)

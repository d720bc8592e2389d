"""Encoding the feature matrix, once for all the trees."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, NoRoomError
from gpuforest._arrays.operations import as_float64, owners, running_total
from gpuforest._arrays.threads import even_ranges, even_slices, in_threads
from gpuforest._kernels.contract import (
    CATEGORICAL,
    Codebook,
    EncodedTable,
    Kernels,
    SparseCodes,
    blank_codes,
    padded_width,
)
from gpuforest._rules.binning import MAX_CODE
from gpuforest._rules.draws import column_shuffles
from gpuforest._tables.matrices import has_infinity
from gpuforest._training import sparse_codes
from gpuforest._training.codebook import (
    VALUES_SORTED_TOGETHER,
    code_dtype,
    make_codebook,
    transposed,
)
from gpuforest._training.recipe import Recipe
from gpuforest._training.task import Task

_VALUES_WORTH_BLOCKS = 2**21
_READS_WORTH_A_CODE, _USUAL_TREES, _CACHED_BYTES = 4, 100, 2**24
_SAMPLED_COLUMNS = 64
_ROWS_COPIED_TOGETHER, _COLUMNS_COPIED_TOGETHER = 1024, 256


class Encoded(NamedTuple):
    """A feature matrix as codes, perhaps some rows of a table that was encoded elsewhere."""

    codes: Array
    """As in `EncodedTable`. `SparseCodes` and their codebook are on the host."""
    codebook: Codebook
    """Its values may be float32, where that holds them. Random splits need them as float64."""
    shape: tuple[int, int]


def encode_matrix(
    kernels: Kernels, X: Array, categorical: tuple[int, ...], budget: int = 0
) -> Encoded:
    if sparse.issparse(X):
        return Encoded(*sparse_codes.encode(X, kernels.n_threads), X.shape)
    if kernels.backend.is_host and isinstance(X, np.ndarray) and _suits_blocks(X):
        return _encode_in_blocks(kernels, X)
    codebook = make_codebook(X, categorical, kernels.n_threads, budget)
    return Encoded(kernels.encode(X, codebook, code_dtype(codebook)), codebook, X.shape)


def _suits_blocks(X: Array) -> bool:
    return X.shape[0] <= MAX_CODE and X.size > _VALUES_WORTH_BLOCKS and _is_mostly_distinct(X, 1024)


def _is_mostly_distinct(X: Array, n_rows: int) -> bool:
    """Whether most values of each column are distinct, in a sample of about `n_rows`."""
    sample = np.sort(X[:: X.shape[0] // n_rows + 1, :: X.shape[1] // _SAMPLED_COLUMNS + 1], axis=0)
    return 2 * int(np.count_nonzero(sample[1:] > sample[:-1])) > sample.size


def _encode_in_blocks(kernels: Kernels, X: Array) -> Encoded:
    """Sort and encode a few short columns at a time, while they are in cache.

    No values are merged, so the codebook may be as large as the table. It keeps the table's type.
    """
    n_rows, n_columns = X.shape

    def encode_block(block: range) -> tuple[Array, Array, Array]:
        columns = transposed(X[:, block.start : block.stop]).T
        own = make_codebook(columns, (), 1)
        codes = kernels.encode(columns, own, "uint8" if n_rows < 2**8 else "uint16")
        by_column = transposed(codes[:, : len(block)]).astype(code_dtype(own), copy=False)
        return np.diff(own.first), own.least.astype(X.dtype, copy=False), by_column

    blocks = even_ranges(n_columns, VALUES_SORTED_TOGETHER // n_rows, kernels.n_threads)
    parts = list(zip(*in_threads(encode_block, blocks, kernels.n_threads), strict=True))
    by_column, values = np.concatenate(parts.pop()), np.concatenate(parts.pop())
    codes = blank_codes(HOST, n_rows, n_columns, by_column.dtype.name)

    def copy(rows: slice) -> None:
        for columns in even_slices(n_columns, _COLUMNS_COPIED_TOGETHER):
            codes[rows, columns] = by_column[columns, rows].T

    in_threads(copy, even_slices(n_rows, _ROWS_COPIED_TOGETHER), kernels.n_threads)
    first = running_total(np.concatenate(parts[0]))
    return Encoded(codes, Codebook(first, values, values), X.shape)


def as_raw(X: Array) -> Encoded:
    """See `EncodedTable.is_raw`."""
    sides = np.arange(2.0)
    return Encoded(X, Codebook(np.zeros(X.shape[1] + 1, np.int64), sides, sides), X.shape)


def is_quicker_raw(kernels: Kernels, X: Array, recipe: Recipe) -> bool:
    """Whether random splits should read the values themselves. The forest is the same either way.

    They need a codebook for categories, for merged codes, and to draw beside an infinite value.
    Otherwise codes pay only if they are read often, and either are few or save memory traffic.
    """
    if not (recipe.splitting.random_splits and kernels.backend is HOST):
        return False
    if not isinstance(X, np.ndarray) or X.shape[0] > MAX_CODE or recipe.categorical:
        return False
    if not X.flags.aligned or min(X.strides) < 0:  # The kernels would hold a copy of it.
        return False
    # Few trees count as many, so that a trial compiles the kernels that the real fit needs.
    n_visits = recipe.visits_per_tree * max(len(recipe.seeds), _USUAL_TREES)
    reads_little = n_visits * recipe.splitting.max_features < _READS_WORTH_A_CODE * X.size
    suits_values = reads_little or (X.nbytes <= _CACHED_BYTES and _is_mostly_distinct(X, 128))
    return suits_values and not has_infinity(X)


def make_table(
    kernels: Kernels, X: Array, task: Task, recipe: Recipe, budget: int, for_planning: bool = False
) -> EncodedTable:
    """`for_planning` leaves out all but one row of `responses`, which may be large."""
    backend = kernels.backend
    encoded = X if isinstance(X, Encoded) else encode_matrix(kernels, X, recipe.categorical, budget)
    if isinstance(encoded.codes, SparseCodes) and not kernels.takes_sparse:
        encoded = _as_dense(kernels, encoded, budget)
    codes, codebook, (n_rows, n_columns) = encoded
    if recipe.splitting.random_splits and codebook.least is codebook.greatest:
        values = as_float64(codebook.least)  # The kernels draw thresholds from these.
        codebook = Codebook(codebook.first, values, values)
    kinds = np.array(recipe.monotonic or (0,) * n_columns, np.int8)
    kinds[list(recipe.categorical)] = CATEGORICAL
    shuffles = column_shuffles(n_columns)
    return EncodedTable(
        codes=codes,
        codebook=codebook,
        kinds=backend.put(kinds if kinds.any() else kinds[:0]),
        shuffles=backend.put(shuffles),
        responses=task.responses(1 if for_planning else None),
        n_shuffles=shuffles.shape[0] // n_columns,
        n_rows=n_rows,
        n_columns=n_columns,
        row_width=1 if isinstance(codes, tuple) else codes.shape[1],
        n_classes=task.n_classes,
        order_start=backend.empty((0, 0), "int64"),
        category_rank=backend.empty(0, "int32"),
    )


def _as_dense(kernels: Kernels, encoded: Encoded, budget: int) -> Encoded:
    codes, codebook, shape = encoded
    backend, dtype = kernels.backend, code_dtype(codebook)
    n_bytes = shape[0] * padded_width(shape[1], dtype) * np.dtype(dtype).itemsize
    if n_bytes > budget:
        raise NoRoomError(
            f"These kernels hold a sparse table as dense codes, which takes {n_bytes} bytes, but "
            f"the budget on {backend.name} is {budget}. Use device='cpu' with compiled kernels, "
            "which keep it sparse, or raise max_memory."
        )
    dense, rows = blank_codes(HOST, *shape, dtype), codes.by_row
    dense[:, : shape[1]] = codes.zero_code
    dense[owners(np.diff(rows.first)), rows.other] = rows.code
    return Encoded(backend.put(dense), Codebook(*map(backend.put, codebook)), shape)

"""Encoding the feature matrix, once for all the trees."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import NoRoomError
from gpuforest._kernels.contract import (
    CATEGORICAL,
    Codebook,
    EncodedTable,
    Kernels,
    SparseCodes,
    padded_width,
)
from gpuforest._rules.draws import column_shuffles
from gpuforest._training import sparse_codes
from gpuforest._training.codebook import code_dtype, make_codebook
from gpuforest._training.recipe import Recipe
from gpuforest._training.task import Task


class Encoded(NamedTuple):
    """A feature matrix as codes, perhaps some rows of a table that was encoded elsewhere."""

    codes: Array
    """As in `EncodedTable`. `SparseCodes` and their codebook are on the host."""
    codebook: Codebook
    shape: tuple[int, int]


def encode_matrix(
    kernels: Kernels, X: Array, categorical: tuple[int, ...], budget: int = 0
) -> Encoded:
    if sparse.issparse(X):
        return Encoded(*sparse_codes.encode(X), X.shape)
    codebook = make_codebook(X, categorical, kernels.n_threads, budget)
    return Encoded(kernels.encode(X, codebook, code_dtype(codebook)), codebook, X.shape)


def make_table(
    kernels: Kernels, X: Array, task: Task, recipe: Recipe, budget: int, for_planning: bool = False
) -> EncodedTable:
    """`for_planning` leaves out all but one row of `responses`, which may be large."""
    backend = kernels.backend
    encoded = X if isinstance(X, Encoded) else encode_matrix(kernels, X, recipe.categorical, budget)
    if isinstance(encoded.codes, SparseCodes) and not kernels.takes_sparse:
        encoded = _as_dense(kernels, encoded, budget)
    codes, codebook, (n_rows, n_columns) = encoded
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
    width = padded_width(shape[1], dtype)
    n_bytes = shape[0] * width * np.dtype(dtype).itemsize
    if n_bytes > budget:
        raise NoRoomError(
            f"These kernels hold a sparse table as dense codes, which takes {n_bytes} bytes, but "
            f"the budget on {backend.name} is {budget}. Use device='cpu' with compiled kernels, "
            "which keep it sparse, or raise max_memory."
        )
    dense = backend.put(sparse_codes.densify(codes, width, dtype))
    return Encoded(dense, Codebook(*map(backend.put, codebook)), shape)

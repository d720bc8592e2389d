"""Encoding the feature matrix, once for all the trees."""

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._kernels.contract import CATEGORICAL, Codebook, Kernels, Table, padded_width
from gpuforest._rules.draws import column_shuffles
from gpuforest._training import sparse_codes
from gpuforest._training.codebook import code_dtype, make_codebook
from gpuforest._training.recipe import Recipe
from gpuforest._training.task import Task


def make_table(kernels: Kernels, X: Array, task: Task, recipe: Recipe, budget: int) -> Table:
    place = kernels.place
    n_rows, n_columns = X.shape
    if sparse.issparse(X):
        codes, codebook = _encode_sparse(kernels, X, budget)
    else:
        codebook = make_codebook(X, recipe.categorical, kernels.n_threads)
        codes = kernels.encode(X, codebook, code_dtype(codebook))
    kinds = np.array(recipe.monotonic or (0,) * n_columns, np.int8)
    kinds[list(recipe.categorical)] = CATEGORICAL
    shuffles = column_shuffles(n_columns)
    return Table(
        codes=codes,
        codebook=codebook,
        kinds=place.put(kinds if kinds.any() else kinds[:0]),
        shuffles=place.put(shuffles),
        responses=task.responses,
        n_shuffles=shuffles.shape[0] // n_columns,
        n_rows=n_rows,
        n_columns=n_columns,
        row_width=1 if isinstance(codes, tuple) else codes.shape[1],
        n_classes=task.n_classes,
    )


def _encode_sparse(kernels: Kernels, X: Array, budget: int) -> tuple[Array, Codebook]:
    codes, codebook = sparse_codes.encode(X)
    if kernels.takes_sparse:
        return codes, codebook
    place, dtype = kernels.place, code_dtype(codebook)
    width = padded_width(X.shape[1], dtype)
    n_bytes = X.shape[0] * width * np.dtype(dtype).itemsize
    if n_bytes > budget:
        raise ValueError(
            f"These kernels hold a sparse table as dense codes, which takes {n_bytes} bytes, but "
            f"the budget on {place.name} is {budget}. Use device='cpu' with the compiled kernels, "
            "which keep it sparse, or raise max_memory."
        )
    return place.put(sparse_codes.densify(codes, width, dtype)), Codebook(*map(place.put, codebook))

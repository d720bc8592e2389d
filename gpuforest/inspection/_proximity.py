"""Which rows a forest treats alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gpuforest._analysis.proximity import (
    all_proximities,
    cooccurrences_of,
    embedding,
    oob_cooccurrences,
    top_proximities,
)
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, working_backend
from gpuforest._estimators.calls import on_snapshot, progress_bar
from gpuforest._estimators.costs import Kind
from gpuforest._estimators.fitted import check_counts
from gpuforest._estimators.placement import place_prediction
from gpuforest._kernels.contract import Kernels
from gpuforest._tables.features import Features
from gpuforest._tables.matrices import put_matrix
from gpuforest.inspection._common import read_rows
from gpuforest.inspection._training_rows import check_leaves_rows_out, rows_with_weight, with_bags


@on_snapshot
def proximity(
    model: Any,
    X: Any,
    Y: Any = None,
    *,
    oob: bool = False,
    top_k: int | None = None,
    include_self: bool = True,
    verbose: bool | None = None,
) -> Array:
    """The fraction of the trees in which two rows reach the same leaf.

    Parameters
    ----------
    model : fitted gpuforest estimator
    X : table of shape (rows, columns)
    Y : table of shape (others, columns), default=None
        The rows to compare with. None compares those of `X` with one another.
    oob : bool, default=False
        Count only the trees that left both rows out, and give 0 where there are none. `X` must be
        the training set, and `Y` None.
    top_k : int, default=None
        Keep this many of each row's greatest proximities. Ties go to the earlier row.
    include_self : bool, default=True
        Without `Y`, whether a row's proximity to itself is 1, and is the first of its `top_k`.
        Else it is 0.
    verbose : bool or None, default=None
        Whether to show a progress bar. With None, it appears after five seconds.

    Returns
    -------
    array or scipy.sparse.csr_matrix, of shape (rows, others)
        Sparse with `top_k`, and zeros are not stored. A dense result is refused if it would take
        more than the model's `max_memory`, or by default half of the free memory.
    """
    if oob:
        check_leaves_rows_out(model)
    if oob and Y is not None:
        raise ValueError("oob=True compares the training rows with one another: Y must be None.")
    check_counts(1, top_k=top_k)
    features = read_rows(model, X)
    others = features if Y is None else read_rows(model, Y)
    n_rows, n_others = features.matrix.shape[0], others.matrix.shape[0]
    if top_k is None:
        _check_fits(model, (n_rows, n_others), features.input_backend)
    kept, has_self = rows_with_weight(model, features) if oob else None, include_self and Y is None

    def work(kernels: Kernels) -> Array:
        backend, matrix = kernels.backend, put_matrix(kernels.backend, features.matrix)
        with progress_bar(n_rows, "row", verbose) as advance:
            if oob:
                counts = oob_cooccurrences(with_bags(model, kernels, matrix, kept), matrix, kept)
            else:
                other = None if Y is None else put_matrix(backend, others.matrix)
                counts = cooccurrences_of(kernels, model._forest.at(backend), matrix, other)
            if top_k is None:
                return all_proximities(kernels, counts, advance)
            return top_proximities(kernels, counts, int(top_k) - bool(has_self), advance)

    result = _run(model, features if n_rows >= n_others else others, work)
    if top_k is not None:
        return result + sparse.identity(n_rows, format="csr") if has_self else result
    if has_self:
        np.fill_diagonal(result, 1.0)
    return features.input_backend.put(result)


@on_snapshot
def proximity_embedding(
    model: Any, X: Any, *, n_components: int = 2, verbose: bool | None = None
) -> Array:
    """Coordinates in which rows of high proximity lie close together.

    This is classical multidimensional scaling, with `1 - proximity` as the squared distance. The
    matrix of proximities is never formed.

    Parameters
    ----------
    model : fitted gpuforest estimator
    X : table of shape (rows, columns)
    n_components : int, default=2
        Fewer than the rows.
    verbose : bool or None, default=None
        Whether to count the passes over the rows. With None, that starts after five seconds.

    Returns
    -------
    array of shape (rows, n_components)
        The axes come in order of decreasing variance, each with its most extreme row positive.
    """
    check_counts(1, takes_none=False, n_components=n_components)
    features = read_rows(model, X)
    if n_components >= (n_rows := features.matrix.shape[0]):
        raise ValueError(f"{n_components=} needs more rows than that, but X has {n_rows}.")

    def work(kernels: Kernels) -> Array:
        forest = model._forest.at(kernels.backend)
        matrix = put_matrix(kernels.backend, features.matrix)
        with progress_bar(None, "pass", verbose) as advance:
            return embedding(kernels, forest, matrix, int(n_components), advance)

    return features.input_backend.put(_run(model, features, work))


def _run(model: Any, features: Features, work: Callable[[Kernels], Array]) -> Array:
    """Both analyses hold each row's leaf in each tree."""
    forest = model._forest
    return place_prediction(model, features, forest, Kind("proximity"), forest.n_trees).run(work)


def _check_fits(model: Any, shape: tuple[int, int], input_backend: Backend) -> None:
    n_bytes, backend = 8 * shape[0] * shape[1], working_backend(input_backend)
    budget = model.max_memory or min(HOST.free_bytes(), backend.free_bytes()) // 2
    if n_bytes > budget:
        raise ValueError(
            f"A dense matrix of {shape[0]:,} x {shape[1]:,} proximities takes {n_bytes:,} bytes, "
            f"but the budget is {int(budget):,} (max_memory, or half of the free memory). Pass "
            "top_k to keep only each row's closest, in a sparse matrix."
        )

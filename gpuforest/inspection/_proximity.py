"""Which rows a forest treats alike."""

from numbers import Integral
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
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.costs import Kind
from gpuforest._estimators.fitted import check_model
from gpuforest._estimators.placement import Placement, place_prediction
from gpuforest._estimators.progress import progress_bar
from gpuforest._kernels.contract import Kernels
from gpuforest._tables.features import Features, read_features
from gpuforest._tables.matrices import put_matrix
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
    """The share of the trees in which two rows reach the same leaf.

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
        if Y is not None:
            raise ValueError(
                "oob=True compares the training rows with one another: Y must be None."
            )
    check_model(model)
    if top_k is not None:
        _check_count("top_k", top_k)
    owner = type(model).__name__
    features = read_features(model._schema, X, owner)
    others = features if Y is None else read_features(model._schema, Y, owner)
    n_rows, n_others = features.matrix.shape[0], others.matrix.shape[0]
    if top_k is None:
        _check_fits(model, (n_rows, n_others), features.input_backend)
    kept, has_self = rows_with_weight(model, features) if oob else None, include_self and Y is None

    def work(kernels: Kernels) -> Array:
        backend, matrix = kernels.backend, put_matrix(kernels.backend, features.matrix)
        with progress_bar(n_rows, "row", verbose) as advance:
            if oob:
                meetings = oob_cooccurrences(with_bags(model, kernels, matrix, kept), matrix, kept)
            else:
                other_matrix = None if Y is None else put_matrix(backend, others.matrix)
                meetings = cooccurrences_of(
                    kernels, model._forest.at(backend), matrix, other_matrix
                )
            if top_k is None:
                return all_proximities(kernels, meetings, advance)
            return top_proximities(kernels, meetings, int(top_k) - bool(has_self), advance)

    shares = _placed(model, max(features, others, key=_height)).run(work)
    if top_k is not None:
        return shares + sparse.identity(n_rows, format="csr") if has_self else shares
    if has_self:
        np.fill_diagonal(shares, 1.0)
    return features.input_backend.put(shares)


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
        The axes come in order of falling spread, each with its most extreme row on the plus side.
    """
    check_model(model)
    _check_count("n_components", n_components)
    features = read_features(model._schema, X, type(model).__name__)
    if n_components >= _height(features):
        raise ValueError(
            f"n_components={n_components} needs more rows than that, but X has {_height(features)}."
        )

    def work(kernels: Kernels) -> Array:
        forest, matrix = (
            model._forest.at(kernels.backend),
            put_matrix(kernels.backend, features.matrix),
        )
        with progress_bar(None, "pass", verbose) as advance:
            return embedding(kernels, forest, matrix, int(n_components), advance)

    return features.input_backend.put(_placed(model, features).run(work))


def _placed(model: Any, features: Features) -> Placement:
    """Both analyses hold each row's leaf in each tree."""
    return place_prediction(
        model, features, model._forest, Kind("proximity"), model._forest.n_trees
    )


def _height(features: Any) -> int:
    return features.matrix.shape[0]


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be an int >= 1. Got {value!r}.")


def _check_fits(model: Any, shape: tuple[int, int], input_backend: Backend) -> None:
    n_bytes, backend = 8 * shape[0] * shape[1], working_backend(input_backend)
    budget = model.max_memory or min(HOST.free_bytes(), backend.free_bytes()) // 2
    if n_bytes > budget:
        raise ValueError(
            f"A dense matrix of {shape[0]:,} x {shape[1]:,} proximities takes {n_bytes:,} bytes, "
            f"but the budget is {int(budget):,} (max_memory, or half of the free memory). Pass "
            "top_k to keep only each row's closest, in a sparse matrix."
        )

"""A distributed fit: the estimator's own, with a cluster as its executor."""

from typing import Any, TypeVar

from distributed import Client, get_client

from gpuforest._estimators import parameters
from gpuforest._estimators.base import BaseTrees
from gpuforest.dask._cluster import Cluster
from gpuforest.dask._executor import ClusterExecutor
from gpuforest.dask._partitions import gather_target, persist_together
from gpuforest.dask._row_order import check_indices, check_repeated_steps

Model = TypeVar("Model", bound=BaseTrees)


def fit(
    estimator: Model,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    client: Client | None = None,
) -> Model:
    """Fit a forest or a tree on a cluster. The table stays in its partitions.

    Parameters
    ----------
    estimator : a gpuforest estimator
        `device`, `kernels`, `n_jobs` and `max_memory` apply on each worker.
    X : Dask frame, Dask array, or any table that the estimator's own `fit` takes
    y, sample_weight, groups : Dask collections or arrays, default=None
        They are matched to `X` by position, in any partitions, and are gathered in this process.
    client : distributed.Client, default=None
        None is the current client.

    Returns
    -------
    The estimator, fitted as its own `fit` would have done. It does not need the cluster again.
    """
    if not isinstance(estimator, BaseTrees):
        raise TypeError(f"Expected a gpuforest estimator, not {type(estimator).__name__}.")
    parameters.check(type(estimator).__name__, vars(estimator), estimator._parameters())
    client = _current_client() if client is None else client
    if client.asynchronous:
        raise ValueError("gpuforest.dask.fit needs a client made with asynchronous=False.")
    check_repeated_steps(X, y=y, sample_weight=sample_weight, groups=groups)
    X, y, sample_weight, groups = persist_together(client, X, y, sample_weight, groups)
    with client.as_current(), Cluster(client, X) as cluster:
        check_indices(client, X, y=y, sample_weight=sample_weight, groups=groups)
        gathered = (gather_target(client, each) for each in (y, sample_weight, groups))
        return estimator._fit_whole(ClusterExecutor(cluster), *gathered)


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError as error:
        raise ValueError(
            "gpuforest.dask.fit needs a cluster. Create a distributed.Client, or pass client=."
        ) from error

"""A distributed fit: the estimator's own, with a cluster as its executor.

It first checks that the lazy inputs have their rows in the same order. Taking `.values` of a frame
fixes its graph. The arrays of X and y then each repeat the frame's steps, and a step that has no
fixed order gives them different ones.
"""

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any, TypeVar

import dask.array as da
from dask.task_spec import Task
from dask.utils import key_split
from distributed import Client, get_client

from gpuforest._estimators import parameters
from gpuforest._estimators.base import BaseTrees
from gpuforest._estimators.causal_forest import CausalForest
from gpuforest._estimators.imputer import ForestImputer
from gpuforest._tables import row_order
from gpuforest._tables.messages import warn
from gpuforest.dask._cluster import Cluster
from gpuforest.dask._executor import ClusterExecutor
from gpuforest.dask._partitions import gather_target, is_lazy, partitions_of, persist_together

Model = TypeVar("Model", bound=BaseTrees)
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|hashjoinp2p")
_ADVICE = "Pass Dask frames and series as they are, or persist the frame before taking its arrays."


def fit(
    estimator: Model,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    treatment: Any = None,
    propensity: Any = None,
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
    treatment, propensity : Dask collections or arrays, default=None
        The same, for a `CausalForest`.
    client : distributed.Client, default=None
        None is the current client.

    Returns
    -------
    The estimator, fitted as its own `fit` would have done. It does not need the cluster again.
    """
    if isinstance(estimator, ForestImputer):
        raise TypeError(
            "ForestImputer cannot be fitted on a cluster. Fit it on a sample that fits in memory, "
            "and fill the whole with X.map_partitions(imputer.transform, meta=X)."
        )
    if not isinstance(estimator, BaseTrees):
        raise TypeError(f"Expected a gpuforest estimator, not {type(estimator).__name__}.")
    parameters.check(estimator)
    client = _current_client() if client is None else client
    if client.asynchronous:
        raise ValueError("gpuforest.dask.fit needs a client made with asynchronous=False.")
    given = {"y": y, "sample_weight": sample_weight, "groups": groups}
    if isinstance(estimator, CausalForest):
        given |= {"treatment": treatment, "propensity": propensity}
    elif treatment is not None or propensity is not None:
        raise TypeError(f"{type(estimator).__name__} takes no treatment or propensity.")
    check_repeated_steps(X, **given)
    X, *others = persist_together(client, X, *given.values())
    given = dict(zip(given, others, strict=True))
    with client.as_current(), closing(Cluster(client, X)) as cluster:
        check_indices(client, X, **given)
        gathered = {name: gather_target(client, each) for name, each in given.items()}
        return estimator._fit_whole(ClusterExecutor(cluster), **gathered)


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError as error:
        raise ValueError(
            "gpuforest.dask.fit needs a cluster. Create a distributed.Client, or pass client=."
        ) from error


def check_repeated_steps(X: Any, **others: Any) -> None:
    """Look at the graphs, before anything is computed."""
    for name, other in others.items():
        if not (is_lazy(X) and is_lazy(other) and da.Array in (type(X), type(other))):
            continue
        graphs = _graph_of(X), _graph_of(other)
        ours, theirs = (dict(_steps_apart(*pair)) for pair in (graphs, graphs[::-1]))
        if all(any(_SHUFFLE.search(step) for step in own) for own in (ours, theirs)):
            raise ValueError(
                f"X and {name} each run a shuffle of their own (from a merge or a sort, say), so "
                f"their rows may come in different orders. {_ADVICE}"
            )
        if repeated := [
            step for step, runs_own_code in ours.items() if runs_own_code and step in theirs
        ]:
            warn(
                f"X and {name} each compute the step {key_split(repeated[0])!r} again. Unless it "
                f"gives its rows in the same order every time, they will not match. {_ADVICE}"
            )


def _graph_of(data: Any) -> dict[Any, Any]:
    return dict((data if isinstance(data, da.Array) else data.optimize()).__dask_graph__())


def _steps_apart(graph: dict[Any, Any], other: dict[Any, Any]) -> Iterator[tuple[str, bool]]:
    """The steps that `graph` does not share, and whether each is a `map_partitions`."""
    waiting = [(key, task) for key, task in graph.items() if key not in other]
    while waiting:
        key, task = waiting.pop()
        function = task.func.__name__ if hasattr(getattr(task, "func", None), "__name__") else ""
        if isinstance(task, Task) and function == "_execute_subgraph":  # Several fused steps.
            waiting += task.args[0].items()
        else:
            yield str(key[0] if isinstance(key, tuple) else key), _runs_own_code(task)


def _runs_own_code(task: Any) -> bool:
    if not isinstance(task, Task):
        return False
    function = task.kwargs.get("_func", task.func)
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return package not in ("dask", "distributed", "_operator")


def check_indices(client: Client, X: Any, **others: Any) -> None:
    """As `row_order.check_row_order`, for inputs that are persisted or in this process."""
    if not any(map(is_lazy, [X, *others.values()])):
        row_order.check_row_order(X, **others)
    elif hasattr(X, "iloc") and (indexed := {n: o for n, o in others.items() if hasattr(o, "loc")}):
        of_X = _digest(client, X)
        for name, other in indexed.items():
            row_order.compare_digests(of_X, _digest(client, other), name)


def _digest(client: Client, data: Any) -> row_order.IndexDigest | None:
    if not is_lazy(data):
        return row_order.digest_of(data)
    parts = client.map(row_order.digest_of, partitions_of(data), pure=False)
    return row_order.joined(client.gather(parts))

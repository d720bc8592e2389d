"""Lazy predictions, partition by partition."""

import functools
import operator
import uuid
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.task_spec import Alias, DataNode, Task, TaskRef

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, backend_of, to_host
from gpuforest._estimators.base import BaseTrees
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.ensemble import Ensemble
from gpuforest._estimators.fitted import check_model
from gpuforest._tables.matching import match_columns
from gpuforest._tables.opening import open_table
from gpuforest.dask._partitions import (
    check_lazy_table,
    count_rows,
    in_whole_rows,
    is_lazy,
    make_partitions,
)


def predict(model: Any, X: Any) -> da.Array:
    """`model.predict`, as a lazy Dask array with one chunk for each partition of `X`.

    Parameters
    ----------
    model : a fitted gpuforest estimator
        Fitting it again does not change the result.
    X : Dask frame, Dask array, or any table that the model takes
        With a frame, the result's chunk sizes are unknown.
    """
    return _apply(model, "predict", X)


def predict_proba(model: Any, X: Any) -> da.Array | list[da.Array]:
    """A classifier's class probabilities, as in `predict`. Several outputs give a list."""
    return _apply(model, "predict_proba", X)


def decision_function(model: Any, X: Any) -> da.Array:
    """An isolation forest's `decision_function`, as in `predict`."""
    return _apply(model, "decision_function", X)


def score_samples(model: Any, X: Any) -> da.Array:
    """An isolation forest's `score_samples`, as in `predict`."""
    return _apply(model, "score_samples", X)


def for_partitions(model: BaseTrees, **changes: Any) -> BaseTrees:
    """A copy that shares the trees. It takes one thread, as each partition has its own."""
    copy = object.__new__(type(model))
    copy.__dict__.update(vars(model), n_jobs=model.n_jobs or 1, **changes)
    # These have a value for each training row, and would travel to every worker.
    for name in ("oob_prediction_", "oob_decision_function_", "propensity_", "_residuals"):
        copy.__dict__.pop(name, None)
    if isinstance(copy, Ensemble):  # So do the groups.
        copy._fits = tuple(r._replace(recipe=r.recipe.for_planning()) for r in copy._fits)
    return copy


@on_snapshot
def _apply(model: Any, method: str, X: Any) -> Any:
    check_model(model, takes_auto=True)
    blank = _results_for_no_rows(model, method)
    graph, partitions, sizes = _partitions(model, X)
    if isinstance(X, da.Array) and not backend_of(X._meta).is_host:
        blank = [backend_of(X._meta).put(b) if b.dtype.kind in "biuf" else b for b in blank]
    name, task = f"{method}-{uuid.uuid4().hex}", functools.partial(_results, method, blank)
    shared = DataNode(f"model-{name}", for_partitions(model))
    layer: dict[Any, Any] = {shared.key: shared}
    for at, partition in enumerate(partitions):
        layer[name, at] = Task((name, at), task, TaskRef(shared.key), partition)
    needs = {**graph.dependencies, name: set(graph.layers)}
    graph = HighLevelGraph({**graph.layers, name: layer}, needs)
    results = da.Array(graph, name, (tuple(sizes),), object)
    arrays = [_one_output(results, output, meta) for output, meta in enumerate(blank)]
    return arrays if len(arrays) > 1 else arrays[0]


def _one_output(results: da.Array, output: int, meta: Array) -> da.Array:
    """Each block of `results` is a list, with an array for each output."""
    chunks, new_axes = (*results.chunks, *meta.shape[1:]), list(range(1, meta.ndim))
    return results.map_blocks(operator.getitem, output, chunks=chunks, new_axis=new_axes, meta=meta)


def _results_for_no_rows(model: BaseTrees, method: str) -> list[Array]:
    """The types and shapes of the results, found with a row of missing values."""
    names, on_host = model._schema.names, for_partitions(model, device="cpu", kernels="portable")
    row = (
        np.full((1, len(model._schema.columns)), np.nan) if names is None else dict.fromkeys(names)
    )
    return [result[:0] for result in _listed(getattr(on_host, method)(row))]


def _partitions(model: BaseTrees, X: Any) -> tuple[HighLevelGraph, list[Any], list[float]]:
    """A graph, its partitions and their rows. Columns that do not match are refused at once."""
    if not is_lazy(X):
        parts = make_partitions(X, CPU_COUNT)
        match_columns(model._schema, open_table(X), type(model).__name__)
        nodes = [DataNode(None, part) for part in parts]
        return HighLevelGraph({}, {}), nodes, list(map(count_rows, parts))
    check_lazy_table(X)
    X, is_array = in_whole_rows(X), isinstance(X, da.Array)
    if not (is_array and np.isnan(X.shape[1])):
        example = HOST.zeros((1, X.shape[1]), "float64") if is_array else X._meta_nonempty
        match_columns(model._schema, open_table(example), type(model).__name__)
    if is_array:
        return X.dask, [TaskRef(key) for (key,) in X.__dask_keys__()], list(X.chunks[0])
    X = X.optimize()
    # In Dask 2026.11, `from_delayed` gives tasks the wrong key, on which an array's fusion fails.
    tasks = {
        key: Alias(key, task.target) if isinstance(task, Alias) else task
        for key, task in X.__dask_graph__().items()
    }
    partitions = list(map(TaskRef, X.__dask_keys__()))
    return HighLevelGraph.from_collections(X._name, tasks), partitions, [np.nan] * len(partitions)


def _listed(results: Any) -> list[Array]:
    return results if isinstance(results, list) else [results]


def _results(method: str, blank: list[Array], model: BaseTrees, partition: Any) -> list[Array]:
    if not count_rows(partition):
        return blank
    results = _listed(getattr(model, method)(partition))
    return list(map(to_host, results)) if backend_of(blank[0]) is HOST else results

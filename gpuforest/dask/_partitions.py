"""The caller's tables and targets as runs of whole rows."""

from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from distributed import Client, futures_of

from gpuforest._arrays.backend import adopted, to_host
from gpuforest._arrays.threads import even_slices
from gpuforest._tables.libraries import library_of
from gpuforest._tables.libraries.numpy import from_lists
from gpuforest._tables.opening import check_axes, keys_of, open_table, with_listed_columns
from gpuforest._tables.targets import on_host

_CELLS_PER_PARTITION = 2**21


def is_lazy(data: Any) -> bool:
    """Whether this is a Dask array, frame or series."""
    return is_dask_collection(data) and hasattr(type(data), "ndim")


def in_whole_rows(data: Any) -> Any:
    has_column_blocks = isinstance(data, da.Array) and data.ndim == 2 and data.numblocks[1] > 1
    return data.rechunk({1: -1}) if has_column_blocks else data


def check_lazy_table(X: Any) -> None:
    if X.ndim != 2:
        check_axes(X.shape if isinstance(X, da.Array) else X._meta.shape)


def persist_together(client: Client, X: Any, *others: Any) -> list[Any]:
    """Start computing each lazy input, once, and leave the others as they are.

    Frames that were optimised apart could each repeat a shuffle, and order their rows differently.
    """
    if is_lazy(X):
        check_lazy_table(X)
    inputs = [in_whole_rows(data) for data in (X, *others)]
    arrays = [at for at, data in enumerate(inputs) if isinstance(data, da.Array)]
    frames = [at for at, data in enumerate(inputs) if is_lazy(data) and at not in arrays]
    for group in filter(None, (arrays, frames)):
        for at, held in zip(group, client.persist([inputs[at] for at in group]), strict=True):
            inputs[at] = held
    return inputs


def partitions_of(persisted: Any) -> list[Any]:
    return sorted(futures_of(persisted), key=lambda future: future.key[1:])


def gather_target(client: Client, target: Any) -> Any:
    """`y`, the weights or the groups in this process. No worker has to hold the whole."""
    if not is_lazy(target):
        return target
    parts = client.gather(client.map(on_host, partitions_of(target), pure=False))
    # An empty partition may have another type, to which the labels must not be cast.
    return parts[0] if len(parts) == 1 else np.concatenate([p for p in parts if len(p)] or parts)


def make_partitions(X: Any, n_threads: int) -> list[Any]:
    """Views of a table in memory, as many for each thread."""
    table = open_table(X)
    if table.n_rows == 1:
        return [X]
    n_cells = getattr(table.matrix, "nnz", table.n_rows * table.n_columns)
    longest = _CELLS_PER_PARTITION * table.n_rows // max(n_cells, 1)
    spans = even_slices(table.n_rows, longest, n_threads)
    if hasattr(X, "iloc"):
        return [X.iloc[span] for span in spans]
    if table.matrix is not None:
        matrix = to_host(table.matrix) if table.backend.is_host else table.matrix
        return [matrix[span] for span in spans]
    if isinstance(X, list | tuple) and isinstance(X[0], Mapping):
        X = {key: [row.get(key) for row in X] for key in keys_of(X)}
    if isinstance(X, Mapping):
        X = with_listed_columns(X)
        return [{key: column[span] for key, column in X.items()} for span in spans]
    if library_of(X) is None and not isinstance(X, np.ndarray):
        X = from_lists(adopted(X))
    return [X[span] for span in spans]


def count_rows(partition: Any) -> int:
    if isinstance(partition, Mapping | list | tuple):
        return open_table(partition).n_rows
    return partition.shape[0]

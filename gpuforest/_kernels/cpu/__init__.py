"""The kernels for the CPU, compiled by numba."""

import threading
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend
from gpuforest._kernels.contract import (
    Codebook,
    EncodedTable,
    Footprint,
    Samples,
    Slices,
    SparseCodes,
    SplitParameters,
    Summaries,
)
from gpuforest._kernels.cpu import bootstrap, encode, gathering, nodes, random_splits, route, sparse
from gpuforest._kernels.cpu.batch import CpuBatch
from gpuforest._kernels.cpu.workspace import make_workspace, workspace_bytes
from gpuforest._model.forest import Forest

# Until glibc has seen a block this large freed, it hands each batch's arrays back to the system,
# and the next batch pays for a page fault on every page: a fifth of a small fit.
np.empty(2**23, np.uint8)


class _Shared(NamedTuple):
    """What all the batches read, for the table with these codes."""

    codes: Array
    search: SplitParameters
    tiers: random_splits.Tiers
    layout: Array
    """A dense table's copy by column, or a sparse one's early columns."""


class CpuKernels:
    backend: Backend = HOST
    takes_sparse = True

    list_drawn = staticmethod(bootstrap.list_drawn)

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self._lock = threading.Lock()
        self._shared: _Shared | None = None

    def encode(self, X: Array, codebook: Codebook, dtype: str) -> Array:
        return encode.encode(X, codebook, dtype, self.n_threads)

    def draw_counts(self, keys: Array, n_rows: int, n_draws: int) -> Array:
        return bootstrap.draw_counts(keys, n_rows, n_draws, self.n_threads)

    def footprint(self, table: EncodedTable, search: SplitParameters, n_samples: int) -> Footprint:
        per_batch = workspace_bytes(table, n_samples)
        per_table = len(table.codebook.least) if search.random_splits else 0  # For its tiers.
        if isinstance(table.codes, SparseCodes):
            per_batch += sparse.sparse_workspace_bytes(table)
        else:
            per_batch += gathering.dense_workspace_bytes(table, search, n_samples)
            per_table += table.codes.itemsize * table.n_rows * table.n_columns
        # A batch is large enough to hide the loop's own calls, and small enough to stay in cache.
        return Footprint(per_batch, 48 * n_samples, 2**18, per_table)

    def start(
        self, table: EncodedTable, search: SplitParameters, samples: Samples, n_threads: int
    ) -> CpuBatch:
        largest_node = min(samples.entry.shape[0], table.n_rows)
        shared = self._shared_for(table, search)

        def layout() -> Any:
            if isinstance(table.codes, SparseCodes):
                return sparse.make_sparse_workspace(table, shared.layout)
            return gathering.make_dense_workspace(table, search, largest_node, shared.layout)

        workspaces = [
            make_workspace(table, largest_node, shared.tiers, layout()) for _ in range(n_threads)
        ]
        return CpuBatch(table, search, samples, workspaces)

    def _shared_for(self, table: EncodedTable, search: SplitParameters) -> _Shared:
        with self._lock:  # The first batch makes it.
            shared = self._shared
            if shared is None or shared.codes is not table.codes or shared.search != search:
                if isinstance(table.codes, SparseCodes):
                    layout = sparse.early_columns(table, search)
                else:
                    layout = gathering.by_column(table, self.n_threads)
                tiers = random_splits.tiers_of(table.codebook, search)
                shared = self._shared = _Shared(table.codes, search, tiers, layout)
            return shared

    def summarise(self, samples: Samples, slices: Slices, poisson: bool) -> Summaries:
        summaries = Summaries.unset(HOST, slices.size.shape[0])
        nodes.summarise(samples, slices, poisson, summaries)
        return summaries

    def class_weights(self, samples: Samples, slices: Slices, n_classes: int) -> Array:
        weights = np.zeros((slices.size.shape[0], n_classes), np.int64)
        nodes.add_class_weights(samples, slices, weights)
        return weights

    def category_keys(
        self, table: EncodedTable, samples: Samples, slices: Slices, columns: Array
    ) -> Array:
        seen_by = np.full(np.diff(table.codebook.first).max() + 1, -1, np.int32)
        keys = np.empty(slices.size.sum() + 1, np.int64)
        return keys[: nodes.list_category_keys(table, samples, slices, columns, seen_by, keys)]

    def count_missing(
        self, table: EncodedTable, samples: Samples, slices: Slices, columns: Array
    ) -> Array:
        counts = np.empty(slices.size.shape[0], np.int64)
        nodes.count_missing(table, samples, slices, columns, counts)
        return counts

    def find_leaves(self, forest: Forest, X: Array) -> Array:
        return route.find_leaves(forest, X, self.n_threads)

    def add_leaf_values(
        self, forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
    ) -> None:
        route.add_leaf_values(forest, X, trees, counts, totals, self.n_threads)

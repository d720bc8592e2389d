"""The kernels for the CPU, compiled by numba."""

import threading
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend
from gpuforest._kernels import contract
from gpuforest._kernels.contract import EncodedTable, Samples, SplitParameters
from gpuforest._kernels.cpu import dense, inputs, nodes, random_splits, route, sparse
from gpuforest._kernels.cpu.batch import CpuBatch, for_kernels
from gpuforest._kernels.cpu.workspace import make_workspace, workspace_bytes

_LEAST_BATCH_SAMPLES, _BATCH_STEPS = 2**18, 12_000_000


class _Shared(NamedTuple):
    """The read-only data that all the batches of one table share."""

    codes: Array
    params: SplitParameters
    thresholds: random_splits.ThresholdIndex | None
    layout: Array
    """A dense table's column-major copy, or a sparse table's `SparseWorkspace.is_early`."""


def _layout_module(table: EncodedTable) -> Any:
    return sparse if isinstance(table.codes, contract.SparseCodes) else dense


class CpuKernels:
    backend: Backend = HOST
    takes_sparse = True

    add_category_terms = staticmethod(nodes.add_category_terms)
    list_drawn = staticmethod(inputs.list_drawn)

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self._lock = threading.Lock()
        self._shared: _Shared | None = None
        self.encode = partial(inputs.encode, n_threads=n_threads)
        self.draw_counts = partial(inputs.draw_counts, n_threads=n_threads)
        self.find_leaves = partial(route.find_leaves, n_threads=n_threads)
        self.add_leaf_values = partial(route.add_leaf_values, n_threads=n_threads)

    def footprint(
        self, table: EncodedTable, params: SplitParameters, n_samples: int
    ) -> contract.Footprint:
        per_batch, per_table = _layout_module(table).bytes_needed(table, params, n_samples)
        per_batch += workspace_bytes(table, n_samples)
        per_table += len(table.codebook.least) if params.random_splits else 0  # For the index.
        # Each batch holds the GIL for a while, so it needs enough work to hide that.
        best = max(_LEAST_BATCH_SAMPLES, _BATCH_STEPS // params.steps_per_sample)
        return contract.Footprint(per_batch, 50 * n_samples, best, per_table, divides_trees=True)

    def start(
        self, table: EncodedTable, params: SplitParameters, samples: Samples, n_threads: int
    ) -> CpuBatch:
        n_samples, shared = samples.entry.shape[0], self._shared_for(table, params)
        batch, module = CpuBatch(table, params, samples), _layout_module(table)
        for _ in range(n_threads):
            layout = module.make_scratch(table, params, n_samples, shared.layout)
            size = min(n_samples, table.n_rows)
            batch.workspaces.append(make_workspace(table, size, shared.thresholds, layout))
        return batch

    def _shared_for(self, table: EncodedTable, params: SplitParameters) -> _Shared:
        with self._lock:  # The first batch to get here builds the shared data.
            shared = self._shared
            if shared is None or shared.codes is not table.codes or shared.params != params:
                layout = _layout_module(table).make_shared(table, params, self.n_threads)
                thresholds = random_splits.index_thresholds(table.codebook, params)
                shared = self._shared = _Shared(table.codes, params, thresholds, layout)
            return shared

    def summarise(
        self, samples: Samples, slices: contract.Slices, criterion: int
    ) -> contract.Summaries:
        summaries = contract.Summaries.unset(HOST, slices.size.shape[0])
        nodes.summarise(samples, slices, criterion, summaries)
        return summaries

    def class_weights(self, samples: Samples, slices: contract.Slices, n_classes: int) -> Array:
        weights = np.zeros((slices.size.shape[0], n_classes), np.int64)
        nodes.add_class_weights(samples, slices, weights)
        return weights

    def category_keys(
        self, table: EncodedTable, samples: Samples, slices: contract.Slices, columns: Array
    ) -> Array:
        table = for_kernels(table)
        seen_by = np.full(np.diff(table.codebook.first).max() + 1, -1, np.int32)
        keys = np.empty(slices.size.sum() + 1, np.int64)
        return keys[: nodes.list_category_keys(table, samples, slices, columns, seen_by, keys)]

    def count_missing(
        self, table: EncodedTable, samples: Samples, slices: contract.Slices, columns: Array
    ) -> Array:
        counts = np.empty(slices.size.shape[0], np.int64)
        nodes.count_missing(for_kernels(table), samples, slices, columns, counts)
        return counts

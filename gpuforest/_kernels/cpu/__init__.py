"""The kernels for the CPU, compiled by numba."""

import itertools
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend
from gpuforest._arrays.threads import in_threads
from gpuforest._kernels import contract
from gpuforest._kernels.contract import EncodedTable, Frontier, Samples, SplitParameters, Splits
from gpuforest._kernels.cpu import dense, inputs, nodes, partition, random_splits, route, sparse
from gpuforest._kernels.cpu.vectors import LANES
from gpuforest._kernels.cpu.workspace import Workspace, make_workspace, workspace_bytes

_SAMPLES_WORTH_A_THREAD = 10_000
_LEAST_BATCH_SAMPLES, _BATCH_STEPS = 2**18, 6_000_000


def _padded_like(array: Array) -> Array:
    """Vector loads read past the end, so the padding must hold a valid row number."""
    padded = np.empty(len(array) + LANES, array.dtype)
    padded[-LANES:] = 0
    return padded[:-LANES]


class CpuBatch:
    """The samples of a batch of growing trees. Each level's nodes are divided among threads."""

    def __init__(self, table: EncodedTable, params: SplitParameters, samples: Samples) -> None:
        self.table, self.params = table, params
        self.workspaces: list[Workspace] = []
        self.samples, self.spare = (Samples(*map(_padded_like, samples)) for _ in range(2))
        for own, given in zip(self.samples, samples, strict=True):
            own[:] = given
        self._kernels: dict[Any, Callable[..., Any]] = {}

    def _run(self, kernel: Any, *arguments: Any) -> None:
        """Look up the argument types once, as that would be a third of each level's Python time."""
        if kernel not in self._kernels:
            self._kernels[kernel] = kernel.for_types_of(arguments)
        self._kernels[kernel](*arguments)

    def split(self, frontier: Frontier, constraints: contract.NodeConstraints) -> Splits:
        splits = Splits.unset(HOST, frontier.size.shape[0])
        common = self.table, self.params, (self.samples, self.spare)

        def split_part(assigned: tuple[slice, Workspace]) -> None:
            part, work = assigned
            own = Frontier(*(field[part] for field in frontier))
            out = Splits(*(field[part] for field in splits))
            own_constraints = constraints._replace(bounds=constraints.bounds[part])
            self._run(partition.split_nodes, *common, (own, own_constraints), work, out)

        if len(self.workspaces) == 1:
            level = frontier, constraints
            self._run(partition.split_nodes, *common, level, self.workspaces[0], splits)
        else:
            parts = list(zip(self._divide(frontier.size), self.workspaces, strict=False))
            in_threads(split_part, parts, len(parts))
        self.samples, self.spare = self.spare, self.samples
        return splits

    def _divide(self, sizes: Array) -> list[slice]:
        """Ranges of nodes with about equal numbers of rows, one for each thread worth starting."""
        ends = np.cumsum(sizes)
        n_parts = max(1, min(len(self.workspaces), ends[-1] // _SAMPLES_WORTH_A_THREAD))
        bounds = np.searchsorted(ends - sizes // 2, np.arange(1, n_parts) * ends[-1] // n_parts)
        return [slice(*pair) for pair in itertools.pairwise([0, *bounds, len(sizes)])]

    def open_children(
        self, frontier: Frontier, splits: Splits, parents: Array
    ) -> tuple[Frontier, Splits]:
        out = Frontier.unset(HOST, 2 * len(parents)), Splits.unset(HOST, len(parents))
        self._run(partition.open_children, (frontier, splits), parents, out)
        return out


class _Shared(NamedTuple):
    """The read-only data that all the batches of one table share."""

    codes: Array
    params: SplitParameters
    thresholds: random_splits.ThresholdIndex | None
    layout: Array
    """A dense table's column-major copy, or a sparse table's `SparseWorkspace.is_early`."""


def _for_kernels(table: EncodedTable) -> EncodedTable:
    """Only random splits read the codebook's values, and they get float64.

    Leaving out values of another type saves compiling the kernels for it.
    """
    if table.codebook.least.dtype == np.float64:
        return table
    return table._replace(codebook=contract.Codebook(table.codebook.first, *np.empty((2, 0))))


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
        # Each level holds the GIL for a while, so a batch needs enough work to hide that.
        best = max(_LEAST_BATCH_SAMPLES, _BATCH_STEPS // params.steps_per_sample)
        return contract.Footprint(per_batch, 50 * n_samples, best, per_table)

    def start(
        self, table: EncodedTable, params: SplitParameters, samples: Samples, n_threads: int
    ) -> CpuBatch:
        n_samples, shared = samples.entry.shape[0], self._shared_for(table, params)
        batch, module = CpuBatch(_for_kernels(table), params, samples), _layout_module(table)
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
        table = _for_kernels(table)
        seen_by = np.full(np.diff(table.codebook.first).max() + 1, -1, np.int32)
        keys = np.empty(slices.size.sum() + 1, np.int64)
        return keys[: nodes.list_category_keys(table, samples, slices, columns, seen_by, keys)]

    def count_missing(
        self, table: EncodedTable, samples: Samples, slices: contract.Slices, columns: Array
    ) -> Array:
        counts = np.empty(slices.size.shape[0], np.int64)
        nodes.count_missing(_for_kernels(table), samples, slices, columns, counts)
        return counts

"""The kernels for the CPU, compiled by numba."""

import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.place import HOST, Place
from gpuforest._arrays.threads import in_threads
from gpuforest._kernels.contract import (
    Codebook,
    Footprint,
    Frontier,
    NodeLimits,
    Samples,
    Search,
    Slices,
    SparseCodes,
    Splits,
    Summaries,
    Table,
)
from gpuforest._kernels.cpu import (
    bootstrap,
    encode,
    gathering,
    nodes,
    partition,
    random_cuts,
    route,
)
from gpuforest._kernels.cpu.compiler import for_these_types
from gpuforest._kernels.cpu.sparse import (
    early_columns,
    make_sparse_workspace,
    sparse_workspace_bytes,
)
from gpuforest._kernels.cpu.vectors import LANES
from gpuforest._kernels.cpu.workspace import Workspace, make_workspace, workspace_bytes
from gpuforest._model.forest import Forest

_SAMPLES_WORTH_A_THREAD = 10_000

# Until glibc has seen a block this large freed, it hands each batch's arrays back to the system,
# and the next batch pays for a page fault on every page: a quarter of a small fit.
np.empty(2**23, np.uint8)


def _padded_like(array: Array) -> Array:
    """Vectors read past the end, where an entry must still name a row."""
    padded = np.empty(len(array) + LANES, array.dtype)
    padded[-LANES:] = 0
    return padded[:-LANES]


class _Shared(NamedTuple):
    """What all the batches read, for the table with these codes."""

    codes: Array
    search: Search
    tiers: random_cuts.Tiers
    layout: Array
    """A dense table's copy by column, or a sparse one's early columns."""


class CpuBatch:
    def __init__(
        self, table: Table, search: Search, samples: Samples, workspaces: list[Workspace]
    ) -> None:
        self.table, self.search, self.workspaces = table, search, workspaces
        self.samples, self.spare = (Samples(*map(_padded_like, samples)) for _ in range(2))
        for own, given in zip(self.samples, samples, strict=True):
            own[:] = given
        self._kernels: dict[Any, Callable[..., Any]] = {}

    def _run(self, kernel: Any, *arguments: Any) -> None:
        """Every level of a batch has arguments of the same types."""
        if kernel not in self._kernels:
            self._kernels[kernel] = for_these_types(kernel, arguments)
        self._kernels[kernel](*arguments)

    def split(self, frontier: Frontier, limits: NodeLimits) -> Splits:
        splits = Splits.unset(HOST, frontier.size.shape[0])
        buffers = self.samples, self.spare

        def split_part(share: tuple[slice, Workspace]) -> None:
            part, work = share
            own = Frontier(*(field[part] for field in frontier))
            out = Splits(*(field[part] for field in splits))
            own_limits = NodeLimits(limits.min_leaf_weight, limits.bounds[part])
            self._run(
                partition.split_nodes, self.table, self.search, buffers, own, own_limits, work, out
            )

        if len(self.workspaces) == 1:
            work = self.workspaces[0]
            self._run(
                partition.split_nodes,
                self.table,
                self.search,
                buffers,
                frontier,
                limits,
                work,
                splits,
            )
        else:
            shares = list(zip(self._share_out(frontier.size), self.workspaces, strict=False))
            in_threads(split_part, shares, len(shares))
        self.samples, self.spare = self.spare, self.samples
        return splits

    def _share_out(self, sizes: Array) -> list[slice]:
        """Runs of nodes with about equal rows, one for each thread that has enough to do."""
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


class CpuKernels:
    place: Place = HOST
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

    def footprint(self, table: Table, search: Search, n_samples: int) -> Footprint:
        per_batch = workspace_bytes(table, n_samples)
        per_table = len(table.codebook.least) if search.random_cuts else 0  # For its tiers.
        if isinstance(table.codes, SparseCodes):
            per_batch += sparse_workspace_bytes(table)
        else:
            per_batch += gathering.dense_workspace_bytes(table, search, n_samples)
            per_table += table.codes.itemsize * table.n_rows * table.n_columns
        # A batch is large enough to hide the loop's own calls, and small enough to stay in cache.
        return Footprint(per_batch, 48 * n_samples, 2**18, per_table)

    def start(self, table: Table, search: Search, samples: Samples, n_threads: int) -> CpuBatch:
        largest_node = min(samples.entry.shape[0], table.n_rows)
        shared = self._shared_for(table, search)

        def layout() -> Any:
            if isinstance(table.codes, SparseCodes):
                return make_sparse_workspace(table, shared.layout)
            return gathering.make_dense_workspace(table, search, largest_node, shared.layout)

        workspaces = [
            make_workspace(table, largest_node, shared.tiers, layout()) for _ in range(n_threads)
        ]
        return CpuBatch(table, search, samples, workspaces)

    def _shared_for(self, table: Table, search: Search) -> _Shared:
        with self._lock:  # The first batch makes it.
            shared = self._shared
            if shared is None or shared.codes is not table.codes or shared.search != search:
                if isinstance(table.codes, SparseCodes):
                    layout = early_columns(table, search)
                else:
                    layout = gathering.by_column(table, self.n_threads)
                tiers = random_cuts.tiers_of(table.codebook, search)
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

    def level_keys(self, table: Table, samples: Samples, slices: Slices, columns: Array) -> Array:
        seen_by = np.full(np.diff(table.codebook.first).max() + 1, -1, np.int32)
        keys = np.empty(slices.size.sum() + 1, np.int64)
        return keys[: nodes.list_level_keys(table, samples, slices, columns, seen_by, keys)]

    def find_leaves(self, forest: Forest, X: Array) -> Array:
        return route.find_leaves(forest, X, self.n_threads)

    def add_answers(
        self, forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
    ) -> None:
        route.add_answers(forest, X, trees, counts, totals, self.n_threads)

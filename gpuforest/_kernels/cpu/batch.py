"""The samples of a batch of growing trees, and the calls of the kernels that split them."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._arrays.threads import check_cancelled, in_threads
from gpuforest._kernels.contract import (
    Codebook,
    EncodedTable,
    Frontier,
    NodeConstraints,
    Samples,
    SplitParameters,
    Splits,
)
from gpuforest._kernels.cpu import partition
from gpuforest._kernels.cpu.partition import Queue, WholeTrees
from gpuforest._kernels.cpu.vectors import LANES
from gpuforest._kernels.cpu.workspace import Workspace

_SAMPLES_WORTH_A_THREAD = 10_000
_STEPS_PER_CALL = 2**26  # Some tens of milliseconds.
_ANY_DEPTH = 2**31
_NO_TREES = WholeTrees(Frontier.unset(HOST, 0), _ANY_DEPTH, 1, np.empty(0, bool))


def for_kernels(table: EncodedTable) -> EncodedTable:
    """The table without what the kernels do not read, which saves compiling them for its types.

    Only random splits read the codebook's values, and they get float64. A raw table's values come
    with the workspace.
    """
    if table.is_raw:
        return table._replace(codes=np.empty((0, 0), np.uint8))
    if table.codebook.least.dtype == np.float64:
        return table
    return table._replace(codebook=Codebook(table.codebook.first, *np.empty((2, 0))))


def _padded_like(array: Array) -> Array:
    """Vector loads read past the end."""
    return np.empty(len(array) + LANES, array.dtype)[:-LANES]


class CpuBatch:
    """A `Batch` that divides each level's nodes among threads."""

    def __init__(self, table: EncodedTable, params: SplitParameters, samples: Samples) -> None:
        self.table, self.params, self.is_raw = for_kernels(table), params, table.is_raw
        self.workspaces: list[Workspace] = []
        self.samples, self.spare = (Samples(*map(_padded_like, samples)) for _ in range(2))
        for own, given in zip(self.samples, samples, strict=True):
            own[:] = given
        self._kernels: dict[Any, Callable[..., Any]] = {}

    def _run(self, kernel: Any, *arguments: Any) -> Any:
        """Look up the argument types once, as that would be a third of each level's Python time."""
        if kernel not in self._kernels:
            self._kernels[kernel] = kernel.for_types_of(arguments)
        return self._kernels[kernel](*arguments)

    def _split(self, *arguments: Any) -> Queue:
        buffers = self.samples, self.spare
        return self._run(partition.split_nodes, self.table, self.params, buffers, *arguments)

    def split(self, frontier: Frontier, limits: NodeConstraints) -> Splits:
        splits = Splits.unset(HOST, frontier.size.shape[0], self.is_raw)

        def split_part(assigned: tuple[range, Workspace]) -> None:
            part, work = assigned
            queue = Queue(part.start, part.stop, 0, 0, 0)
            self._split((frontier, limits), work, splits, (_NO_TREES, queue))

        parts = list(zip(self._divide(frontier.size), self.workspaces, strict=False))
        in_threads(split_part, parts, len(parts))
        self.samples, self.spare = self.spare, self.samples
        return splits

    def _divide(self, sizes: Array) -> list[range]:
        """Ranges of nodes with about equal numbers of rows, one for each thread worth starting."""
        if len(self.workspaces) == 1:
            return [range(len(sizes))]
        ends = np.cumsum(sizes)
        n_parts = max(1, min(len(self.workspaces), ends[-1] // _SAMPLES_WORTH_A_THREAD))
        bounds = np.searchsorted(ends - sizes // 2, np.arange(1, n_parts) * ends[-1] // n_parts)
        return [range(*pair) for pair in itertools.pairwise([0, *bounds, len(sizes)])]

    def open_children(
        self, frontier: Frontier, splits: Splits, parents: Array
    ) -> tuple[Frontier, Splits]:
        out = Frontier.unset(HOST, 2 * len(parents)), Splits.unset(HOST, len(parents), self.is_raw)
        self._run(partition.open_children, (frontier, splits), parents, out)
        return out


class OneThreadBatch(CpuBatch):
    """A `WholeTreeBatch`. Each tree is finished before the next, while its rows are in cache."""

    def split_to_the_leaves(
        self, roots: Frontier, limits: NodeConstraints, max_depth: int | None
    ) -> tuple[Frontier, Array, Splits]:
        n_trees, max_depth = len(roots.size), min(int(max_depth or _ANY_DEPTH), _ANY_DEPTH)
        most_leaves = len(self.samples.entry) // self.params.min_leaf_rows + n_trees
        most_leaves = min(most_leaves, n_trees << min(max_depth, 31))
        nodes = Frontier.unset(HOST, 2 * most_leaves)
        splits = Splits.unset(HOST, most_leaves, self.is_raw)
        per_call = _STEPS_PER_CALL // self.params.steps_per_sample + 1
        trees = WholeTrees(roots, max_depth, per_call, np.empty(2 * most_leaves, bool))
        queue = Queue(0, 0, 0, 0, 0)
        while queue.first < queue.stop or queue.n_trees < n_trees:
            check_cancelled()
            queue = self._split((nodes, limits), self.workspaces[0], splits, (trees, queue))
        # The forest keeps some of the splits' arrays, and must not keep the room behind them.
        splits = Splits(*(field[: queue.n_splits].copy() for field in splits))
        nodes = Frontier(*(field[: queue.stop] for field in nodes))
        return nodes, trees.is_split[: queue.stop], splits

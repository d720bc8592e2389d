"""The samples of a batch of growing trees, and the calls of the kernels that split them."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._arrays.threads import check_cancelled, even_ranges, in_threads
from gpuforest._kernels.contract import (
    ByTree,
    Codebook,
    EncodedTable,
    Frontier,
    NodeConstraints,
    Samples,
    SplitParameters,
    Splits,
)
from gpuforest._kernels.cpu import partition, whole_trees
from gpuforest._kernels.cpu.vectors import LANES
from gpuforest._kernels.cpu.whole_trees import TreeProgress, WholeTrees
from gpuforest._kernels.cpu.workspace import Workspace

_SAMPLES_WORTH_A_THREAD = 10_000
_STEPS_PER_CALL = 2**26  # Some tens of milliseconds.
_ANY_DEPTH = 2**31
_NO_ROOTS, _NO_OUTPUT = Frontier.unset(HOST, 0), whole_trees.empty_output(0, 0, is_raw=False)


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
    """A `WholeTreeBatch`. Its threads divide the nodes of a level, or the trees, among them."""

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

    def _split(self, *arguments: Any) -> TreeProgress:
        buffers = self.samples, self.spare
        return self._run(partition.split_nodes, self.table, self.params, buffers, *arguments)

    def split(self, frontier: Frontier, limits: NodeConstraints) -> Splits:
        splits = Splits.unset(HOST, frontier.size.shape[0], self.is_raw)
        no_trees = WholeTrees(_NO_ROOTS, _ANY_DEPTH, 1, _NO_OUTPUT._replace(splits=splits))

        def split_part(assigned: tuple[range, Workspace]) -> None:
            part, work = assigned
            progress = TreeProgress(part.start, part.stop, 0, 0, 0)
            self._split((frontier, limits), work, (no_trees, progress))

        parts = list(zip(self._divide(frontier.size), self.workspaces, strict=False))
        in_threads(split_part, parts, len(parts))
        self.samples, self.spare = self.spare, self.samples
        return splits

    def _divide(self, sizes: Array) -> list[range]:
        """Ranges of nodes with about equal numbers of rows, one for each thread worth starting."""
        if self.n_threads == 1:
            return [range(len(sizes))]
        ends = np.cumsum(sizes)
        n_parts = max(1, min(self.n_threads, ends[-1] // _SAMPLES_WORTH_A_THREAD))
        bounds = np.searchsorted(ends - sizes // 2, np.arange(1, n_parts) * ends[-1] // n_parts)
        return [range(*pair) for pair in itertools.pairwise([0, *bounds, len(sizes)])]

    def open_children(
        self, frontier: Frontier, splits: Splits, parents: Array
    ) -> tuple[Frontier, Splits]:
        out = Frontier.unset(HOST, 2 * len(parents)), Splits.unset(HOST, len(parents), self.is_raw)
        self._run(partition.open_children, (frontier, splits), parents, out)
        return out

    @property
    def n_threads(self) -> int:
        return len(self.workspaces)

    def split_to_the_leaves(
        self, roots: Frontier, limits: NodeConstraints, max_depth: int | None
    ) -> ByTree:
        """Each tree is finished before the next, while its rows are in cache."""
        max_depth = _ANY_DEPTH if max_depth is None else min(max_depth, _ANY_DEPTH)
        per_call = _STEPS_PER_CALL // self.params.steps_per_sample + 1
        most_leaves = (roots.size // self.params.min_leaf_rows).clip(1, 2 ** min(max_depth, 30))

        def grow_part(assigned: tuple[range, Workspace]) -> ByTree:
            part, work = assigned
            own = slice(part.start, part.stop)
            out = whole_trees.empty_output(len(part), most_leaves[own].sum(), self.is_raw)
            trees = WholeTrees(Frontier(*(field[own] for field in roots)), max_depth, per_call, out)
            queue = Frontier.unset(HOST, 2 * int(most_leaves.max()))
            progress = TreeProgress(0, 0, 0, 0, 0)
            while progress.first < progress.stop or progress.n_started < len(part):
                check_cancelled()
                progress = self._split((queue, limits), work, (trees, progress))
            return whole_trees.filled_part(out, progress.n_splits)

        ranges = even_ranges(len(roots.size), len(roots.size), self.n_threads)
        parts = list(zip(ranges, self.workspaces, strict=True))
        return whole_trees.join(in_threads(grow_part, parts, len(parts)))

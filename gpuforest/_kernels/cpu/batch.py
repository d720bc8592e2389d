"""The samples of some trees while they grow, and sharing each level out among threads."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._arrays.threads import in_threads
from gpuforest._kernels.contract import (
    EncodedTable,
    Frontier,
    NodeConstraints,
    Samples,
    SplitParameters,
    Splits,
)
from gpuforest._kernels.cpu import partition
from gpuforest._kernels.cpu.compiler import for_these_types
from gpuforest._kernels.cpu.vectors import LANES
from gpuforest._kernels.cpu.workspace import Workspace

_SAMPLES_WORTH_A_THREAD = 10_000


def _padded_like(array: Array) -> Array:
    """Vectors read past the end, where an entry must still name a row."""
    padded = np.empty(len(array) + LANES, array.dtype)
    padded[-LANES:] = 0
    return padded[:-LANES]


class CpuBatch:
    def __init__(
        self,
        table: EncodedTable,
        search: SplitParameters,
        samples: Samples,
        workspaces: list[Workspace],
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

    def split(self, frontier: Frontier, limits: NodeConstraints) -> Splits:
        splits = Splits.unset(HOST, frontier.size.shape[0])
        common = self.table, self.search, (self.samples, self.spare)

        def split_part(share: tuple[slice, Workspace]) -> None:
            part, work = share
            own = Frontier(*(field[part] for field in frontier))
            out = Splits(*(field[part] for field in splits))
            own_limits = NodeConstraints(limits.min_leaf_weight, limits.bounds[part])
            self._run(partition.split_nodes, *common, own, own_limits, work, out)

        if len(self.workspaces) == 1:
            self._run(partition.split_nodes, *common, frontier, limits, self.workspaces[0], splits)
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

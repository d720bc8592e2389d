"""The rows that trees draw, in memory that follows the sample and not the table."""

import itertools
from typing import NamedTuple, Protocol

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.portable import PortableKernels
from gpuforest._rules import draws
from gpuforest._training.bootstrap import draw_counts
from gpuforest._training.recipe import Sampling

_ROWS_AT_ONCE = 2**18
_ROWS_PER_DRAW_WORTH_COUNTING = 8


class Drawer(Protocol):
    def rows(self, seed: Array, sampling: Sampling) -> Array:
        """One tree's rows, sorted, each as often as it is drawn."""


class Bootstrap(NamedTuple):
    """The rows that `draw_counts` counts."""

    n_rows: int

    def rows(self, seed: Array, sampling: Sampling) -> Array:
        if sampling.groups is not None:  # Finding a group's rows takes a pass over the table.
            counts = draw_counts(PortableKernels(HOST, 1), seed, self.n_rows, sampling)[0]
            return np.flatnonzero(counts).repeat(counts[counts > 0])
        key = draws.sample_key(seed)
        if sampling.with_replacement:
            return np.sort(draws.drawn_row(key, np.arange(sampling.n_draws), self.n_rows))
        return self._rows_of_least_hash(key, sampling.n_draws)

    def _rows_of_least_hash(self, key: Array, n_draws: int) -> Array:
        found, limit = [], np.iinfo(np.int64).max
        for start in range(0, self.n_rows, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, self.n_rows)
            found.append(start + np.flatnonzero(draws.hashed(key, np.arange(start, stop)) <= limit))
            if stop == self.n_rows or sum(map(len, found)) >= 2 * n_draws:
                rows = np.concatenate(found)
                ranks = draws.hashed(key, rows)
                limit = np.partition(ranks, n_draws - 1)[n_draws - 1]
                found = [rows[ranks <= limit]]
        return found[0]


class Drawn(NamedTuple):
    """The samples of a range of trees. Rows are numbered among those that have some weight."""

    rows: Array
    """uint32: the distinct rows that the task receives, sorted."""
    by_tree: list[Array]
    """uint32: each tree's draws, sorted."""

    def counts(self, trees: range) -> Array:
        """int32 (trees, `rows`)"""
        counts = np.empty((len(trees), len(self.rows)), np.int32)
        for own, tree in zip(counts, trees, strict=True):
            own[:] = np.bincount(np.searchsorted(self.rows, self.by_tree[tree]), minlength=len(own))
        return counts


def draw(drawer: Drawer, sampling: Sampling, seeds: Array, always: Array) -> Drawn:
    """The rows `always` are received too, whether drawn or not."""
    by_tree = [drawer.rows(seed, sampling).astype(np.uint32) for seed in seeds[:, None]]
    rows = np.sort(np.concatenate([*by_tree, always.astype(np.uint32)]))
    return Drawn(rows[np.append(True, rows[1:] != rows[:-1])], by_tree)


def rows_by_partition(drawn: Drawn, bounds: Array) -> list[Array]:
    parts = np.split(drawn.rows, np.searchsorted(drawn.rows, bounds[1:-1].astype(np.uint32)))
    return [rows - np.uint32(first) for rows, first in zip(parts, bounds[:-1], strict=True)]


def bags_by_partition(
    kernels: Kernels, seeds: Array, sampling: Sampling, bounds: Array
) -> list[Array]:
    """For each partition, (trees, bytes) with a bit for each row that the tree drew."""
    n_rows, spans = int(bounds[-1]), list(itertools.pairwise(bounds))
    bags = [np.empty((len(seeds), (stop - start + 7) // 8), np.uint8) for start, stop in spans]
    for tree, seed in enumerate(seeds[:, None]):
        if sampling.groups or n_rows <= _ROWS_PER_DRAW_WORTH_COUNTING * sampling.n_draws:
            in_bag = to_host(draw_counts(kernels, seed, n_rows, sampling))[0] != 0
        else:
            in_bag = np.zeros(n_rows, bool)
            in_bag[Bootstrap(n_rows).rows(seed, sampling)] = True
        for bag, (start, stop) in zip(bags, spans, strict=True):
            bag[tree] = np.packbits(in_bag[start:stop])
    return bags

"""Which rows each tree gets. Draws are repeated from the tree's seed when needed, never stored."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.portable import PortableKernels
from gpuforest._rules import draws

_ROWS_AT_ONCE = 2**18
_ON_HOST = PortableKernels(HOST, 1)


class Groups(NamedTuple):
    """Rows that are drawn together. Neither their labels nor rows of zero weight affect a draw."""

    n_groups: int
    """The groups that have a row of positive weight. They are numbered in order of appearance."""
    of_row: Array
    """int32, on the host: the group of each row of positive weight."""
    of_weightless: Array
    """The same for the rows of zero weight. It is `n_groups` if the whole group has zero weight."""

    @classmethod
    def of(cls, codes: Array, kept: Array | None) -> "Groups":
        """`codes` numbers each row's group from 0, and `kept` lists the rows of positive weight."""
        rows = np.arange(len(codes)) if kept is None else kept
        present, first = np.unique(codes[rows], return_index=True)
        number = np.full(codes.max() + 1, len(present), np.int32)
        number[present[np.argsort(first)]] = np.arange(len(present))
        return cls(len(present), number[codes[rows]], number[np.delete(codes, rows)])


@dataclass(frozen=True)
class Sampler:
    """A bootstrap or a subsample, of rows or of whole groups.

    `counts` and `rows` give the same draws, as a dense matrix and as a list.
    """

    n_rows: int
    """The rows of positive weight. Draws refer to these rows alone."""
    n_draws: int
    """The number of groups to draw if there are groups, and otherwise the number of rows."""
    with_replacement: bool
    groups: Groups | None = None
    row_numbers: Array | None = None
    """Each row's number in the user's table, where that matters and differs from its index."""

    @property
    def n_units(self) -> int:
        """The number of groups, or of rows, that there are to draw from."""
        return self.n_rows if self.groups is None else self.groups.n_groups

    @property
    def holds_out(self) -> bool:
        """Whether some drawn rows are kept from the splits, for the leaves. Their counts are -1."""
        return False

    @property
    def group_of_row(self) -> Array | None:
        return None if self.groups is None else self.groups.of_row

    @property
    def takes_all(self) -> bool:
        return not self.with_replacement and self.n_draws == self.n_units

    @property
    def mean_rows(self) -> float:
        """The number of rows that a tree draws on average, repeats included."""
        return self.n_draws if self.groups is None else self.n_draws * self.n_rows / self.n_units

    def unit_counts(self, kernels: Kernels, seeds: Array) -> Array:
        """int32 (trees, units): how often the tree of each seed draws each group, or each row."""
        backend = kernels.backend
        xp, keys = backend.xp, backend.put(draws.sample_key(seeds))
        if self.with_replacement:
            return kernels.draw_counts(keys, self.n_units, self.n_draws)
        if self.takes_all:
            return backend.full((len(seeds), self.n_units), 1, "int32")
        ranks = draws.hashed(keys[:, None], backend.arange(self.n_units))  # These never tie.
        first_left_out = xp.sort(ranks, axis=1, stable=False)[:, self.n_draws, None]
        return xp.astype(ranks < first_left_out, xp.int32)

    def counts(self, kernels: Kernels, seeds: Array) -> Array:
        """int32 (trees, rows): how often the tree of each seed draws each row."""
        backend, counts = kernels.backend, self.unit_counts(kernels, seeds)
        if self.groups is None:
            return counts
        counts = backend.xp.concat([counts, backend.zeros((len(seeds), 1), "int32")], axis=1)
        return contiguous(backend.xp.take(counts, backend.put(self.groups.of_row), axis=1))

    def rows(self, seed: Array) -> Array:
        """One tree's rows, sorted, each as often as it is drawn. `seed` has the shape (1,)."""
        if self.groups is not None or self.holds_out:
            counts = abs(self.counts(_ON_HOST, seed)[0])
            return np.flatnonzero(counts).repeat(counts[counts > 0])
        key = draws.sample_key(seed)
        if self.with_replacement:
            return np.sort(draws.drawn_row(key, np.arange(self.n_draws), self.n_rows))
        return least_hashed(key, self.n_rows, self.n_draws)

    def numbered(self, rows: Array) -> Array:
        return rows if self.row_numbers is None else self.row_numbers[rows]

    def on_whole_table(self, kept: Array, n_rows: int) -> "Sampler":
        """The same draws, for all `n_rows` rows of a table in which only `kept` have a weight.

        A row of zero weight is in the bags of its group. Without groups, it is in no bag.
        """
        of_row = np.full(n_rows, self.n_units, np.int32)
        if self.groups is None:
            of_row[kept] = np.arange(self.n_rows)
        else:
            of_row[np.delete(np.arange(n_rows), kept)] = self.groups.of_weightless
            of_row[kept] = self.groups.of_row
        return replace(self, n_rows=n_rows, groups=Groups(self.n_units, of_row, of_row[:0]))

    def for_planning(self) -> "Sampler":
        """A sampler that holds no arrays, and draws as many rows as this one can at most."""
        n_draws = self.n_draws
        if self.groups is not None:
            n_draws = int(np.sort(np.bincount(self.groups.of_row))[-n_draws:].sum())
        return Sampler(self.n_rows, n_draws, self.with_replacement)


def least_hashed(key: Array, n_items: int, n_draws: int) -> Array:
    """Draw without replacement, in memory that follows `n_draws`. The result is sorted."""
    found, limit = [], np.iinfo(np.int64).max
    for start in range(0, n_items, _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, n_items)
        found.append(start + np.flatnonzero(draws.hashed(key, np.arange(start, stop)) <= limit))
        if stop == n_items or sum(map(len, found)) >= 2 * n_draws:
            items = np.concatenate(found)
            ranks = draws.hashed(key, items)
            limit = np.partition(ranks, n_draws - 1)[n_draws - 1]
            found = [items[ranks <= limit]]
    return found[0]


def distinct_draws(key: Array, n_items: int, n_draws: int) -> Array:
    """Draw without replacement, in time that follows `n_draws`. The result is sorted."""
    if n_items <= 8 * n_draws:
        return least_hashed(key, n_items, n_draws)
    items, n_made = np.empty(0, np.int64), 0
    while n_short := n_draws - len(items):  # Repeats are rare, so they are simply drawn again.
        items = np.union1d(items, draws.drawn_row(key, n_made + np.arange(n_short), n_items))
        n_made += n_short
    return items


@dataclass(frozen=True)
class PackedBags(Sampler):
    """Draws that were made elsewhere, as a bit for each row. A tree's seed is its row of `bits`."""

    bits: Array = None

    def counts(self, kernels: Kernels, seeds: Array) -> Array:
        in_bag = np.unpackbits(self.bits[seeds], axis=1, count=self.n_rows)
        return kernels.backend.put(in_bag.astype(np.int32))


class HostSampler(Sampler):
    """A sampler that defines only `rows`, from which its counts follow."""

    def counts(self, kernels: Kernels, seeds: Array) -> Array:
        counts = np.empty((len(seeds), self.n_rows), np.int32)
        for own, seed in zip(counts, seeds[:, None], strict=True):
            own[:] = np.bincount(self.rows(seed), minlength=self.n_rows)
        return kernels.backend.put(counts)


@dataclass(frozen=True)
class ListedDraws(HostSampler):
    """The draws of some trees, for a smaller table that holds little more than their rows."""

    table_rows: Array = None
    """uint32, sorted: the row of the full table that each row of the smaller one is."""
    by_seed: dict[int, Array] = field(default_factory=dict)
    """Each tree's draws, as rows of the full table."""
    held_out: dict[int, Array] = field(default_factory=dict)
    """For a sampler that holds rows out: whether each of those draws is held out."""
    table_groups: Array | None = None
    """The group of each row of the smaller table. The draws above already follow the groups."""

    @classmethod
    def of(cls, sampler: Sampler, seeds: Array, always: Array) -> "ListedDraws":
        """The smaller table also holds the rows `always`, whether or not a tree draws them."""
        by_seed = {seed.item(): sampler.rows(seed).astype(np.uint32) for seed in seeds[:, None]}
        rows = np.sort(np.concatenate([*by_seed.values(), always.astype(np.uint32)]))
        rows = rows[np.append(True, rows[1:] != rows[:-1])]
        n_draws, numbers = sampler.for_planning().n_draws, sampler.numbered(rows)
        held_out = {
            seed: sampler.counts(_ON_HOST, np.array([seed]))[0, own] < 0
            for seed, own in by_seed.items()
            if sampler.holds_out
        }
        draws_of_trees = n_draws, sampler.with_replacement, None, numbers
        groups = None if sampler.group_of_row is None else sampler.group_of_row[rows]
        return cls(len(rows), *draws_of_trees, rows, by_seed, held_out, groups)

    @property
    def group_of_row(self) -> Array | None:
        return self.table_groups

    @property
    def holds_out(self) -> bool:
        return bool(self.held_out)

    def counts(self, kernels: Kernels, seeds: Array) -> Array:
        counts = super().counts(_ON_HOST, seeds)
        for own, seed in zip(counts, seeds[:, None], strict=True):
            if self.held_out:
                own[self.rows(seed)[self.held_out[seed.item()]]] = -1
        return kernels.backend.put(counts)

    def rows(self, seed: Array) -> Array:
        return np.searchsorted(self.table_rows, self.by_seed[seed.item()])

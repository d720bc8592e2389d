"""Each training row's prediction from the trees that did not draw it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.threads import even_ranges, even_slices
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction.routing import add_leaf_values, find_leaves
from gpuforest._rules import draws
from gpuforest._rules.primitives import to_float
from gpuforest._training.planning import in_less_memory
from gpuforest._training.samplers import PackedBags, Sampler
from gpuforest._training.train import Report, no_report

_BYTES_PER_COUNT = 48  # The most that any kernel set needs while it draws one.
_HOST_COUNTS_AT_ONCE = 2**23
_TREES_THAT_CHECK = 16  # A bootstrap leaves a row out of all of them once in ten million times.


class Bags(NamedTuple):
    """The samples of some consecutive trees."""

    trees: range
    seeds: Array
    sampler: Sampler

    def part(self, start: int, stop: int) -> "Bags":
        return Bags(self.trees[start:stop], self.seeds[start:stop], self.sampler)


class BaggedRows(NamedTuple):
    """A forest, with its training rows or one partition of them."""

    kernels: Kernels
    forest: Forest
    """On the kernels' backend."""
    X: Array
    """On the kernels' backend, or a CSR array."""
    bags: Sequence[Bags]
    budget: int
    first_row: int = 0
    """Where the partition starts among the training rows."""

    @property
    def _counts_at_once(self) -> int:
        most = self.budget // _BYTES_PER_COUNT
        return min(most, _HOST_COUNTS_AT_ONCE) if self.kernels.backend.is_host else most

    def batches(self, most_trees: int | None = None) -> list[Bags]:
        """The bags, in parts whose counts fit the budget."""
        longest = min(self._counts_at_once // self.X.shape[0], most_trees or self.forest.n_trees)
        parts = ((bags, even_ranges(len(bags.seeds), longest)) for bags in self.bags)
        return [bags.part(own.start, own.stop) for bags, ranges in parts for own in ranges]

    def counts(self, batch: Bags) -> Array:
        """int32 (trees, rows): how often each tree drew each row."""
        return batch.sampler.counts(self.kernels, batch.seeds)

    def bags_of(self, rows: Array) -> "list[Bags]":
        """The bags for a table of only these training rows. Each tree's draws are made once."""
        backend, bags = self.kernels.backend, []
        for own in self.bags:
            bits, at_once = [], self._counts_at_once // own.sampler.n_rows
            for part in even_slices(len(own.seeds), at_once):
                counts = own.sampler.counts(self.kernels, own.seeds[part])
                in_bag = backend.xp.take(counts, backend.put(rows), axis=1) != 0
                bits.append(np.packbits(to_host(in_bag), axis=1))
            packed = PackedBags(len(rows), 0, False, bits=np.concatenate(bits))
            bags.append(Bags(own.trees, np.arange(len(own.seeds)), packed))
        return bags

    def own_rows(self, rows: Array) -> Array:
        """Those of the sorted training `rows` that are in this partition, as rows of `X`."""
        rows = rows - self.first_row
        return rows[(rows >= 0) & (rows < self.X.shape[0])]


def on_whole_table(bags: Sequence[Bags], kept: Array | None, n_rows: int) -> Sequence[Bags]:
    """See `Sampler.on_whole_table`."""
    if kept is None or len(kept) == n_rows:
        return bags
    return [own._replace(sampler=own.sampler.on_whole_table(kept, n_rows)) for own in bags]


def oob_predictions(bagged: BaggedRows) -> Array:
    """float64 (rows, outputs), on the host. A row that every tree drew gets NaN."""
    backend = bagged.kernels.backend

    def within(budget: int) -> Array:
        totals, n_trees = oob_totals(bagged._replace(budget=budget), no_report)
        divisor = backend.xp.where(n_trees > 0, to_float(n_trees), math.nan)
        return to_host(totals / divisor[:, None] * bagged.forest.units.target)

    return in_less_memory(within, bagged.budget)


def oob_totals(bagged: BaggedRows, report: Report) -> tuple[Array, Array]:
    """For each row, the summed leaf values of the trees that left it out, and their number."""
    backend, n_rows = bagged.kernels.backend, bagged.X.shape[0]
    xp = backend.xp
    totals = backend.zeros((n_rows, bagged.forest.n_outputs), "float64")
    n_trees = backend.zeros(n_rows, "int32")
    for batch in bagged.batches():
        counts = bagged.counts(batch)
        add_leaf_values(bagged.kernels, bagged.forest, bagged.X, batch.trees, counts, totals)
        n_trees += xp.sum(xp.astype(counts == 0, xp.int8), axis=0, dtype=xp.int32)
        report(len(batch.trees))
    return totals, n_trees


def were_grown_on(
    forest: Forest, bags: Sequence[Bags], digests_of: Callable[[Forest, list[Bags]], list[int]]
) -> bool:
    """Whether some rows are the training rows, in the same order. A model does not keep those.

    They are if the rows that the first trees of each fit drew reach each leaf in the numbers that
    the fit recorded. `digests_of` applies `leaf_digest` to each partition of the rows.
    """
    trees: list[Forest] = []
    renumbered = []
    for own in (each.part(0, max(1, _TREES_THAT_CHECK // len(bags))) for each in bags):
        renumbered.append(own._replace(trees=range(len(trees), len(trees) + len(own.trees))))
        trees += map(forest.tree, own.trees)
    recorded = sum(_digest(at, tree.statistics.n_rows) for at, tree in enumerate(trees))
    return (sum(digests_of(Forest.join(trees), renumbered)) - recorded) % 2**64 == 0


def leaf_digest(bagged: BaggedRows) -> int:
    """The sum of a hash of the leaf that each drawn row reaches. Partitions' digests add up."""
    digest, kernels = 0, bagged.kernels
    for batch in bagged.batches():
        some = Forest.join(map(bagged.forest.tree, batch.trees)).at(kernels.backend)
        leaves = to_host(find_leaves(kernels, some, bagged.X)).T
        counts = to_host(bagged.counts(batch))
        for tree, leaf, count in zip(batch.trees, leaves, counts, strict=True):
            digest += _digest(tree, np.bincount(leaf[count > 0]))
    return digest


def _digest(tree: int, leaf_sizes: Array) -> int:
    hashes = draws.hashed(draws.scramble(np.array([tree + 1])), np.arange(len(leaf_sizes)))
    return int(np.sum(hashes * leaf_sizes))

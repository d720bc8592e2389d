"""Each training row's answer from the trees that did not draw it."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction.routing import add_leaf_values, find_leaves
from gpuforest._rules import draws
from gpuforest._rules.primitives import to_float
from gpuforest._training.bootstrap import draw_counts
from gpuforest._training.recipe import Sampling
from gpuforest._training.stages import stage

_BYTES_PER_COUNT = 48  # The most that any kernel set needs while it draws one.
_HOST_COUNTS_AT_ONCE = 2**23
_TREES_THAT_CHECK = 16  # A bootstrap leaves a row out of all of them once in ten million times.

Report: TypeAlias = Callable[[int], object]
"""Is told how many more units of work are done."""
Bags: TypeAlias = Sequence[tuple[Array, Sampling]]
"""The seeds and the sampling of each fit that added trees."""


class Batch(NamedTuple):
    """Some trees that drew their rows in one way."""

    trees: range
    seeds: Array
    sampling: Sampling


class Bagged(NamedTuple):
    """A forest, with the rows that it drew from."""

    kernels: Kernels
    forest: Forest
    """In the kernels' place."""
    X: Array
    """The rows that had some weight, in the kernels' place or as a CSR array."""
    bags: Bags
    budget: int

    def batches(self, most_trees: int | None = None) -> list[Batch]:
        """All the trees, in runs whose counts fit the budget."""
        counts_at_once = self.budget // _BYTES_PER_COUNT
        if self.kernels.backend.is_host:
            counts_at_once = min(counts_at_once, _HOST_COUNTS_AT_ONCE)
        longest = min(counts_at_once // self.X.shape[0], most_trees or self.forest.n_trees)
        batches, first = [], 0
        for seeds, sampling in self.bags:
            for part in even_ranges(len(seeds), longest):
                trees = range(first + part.start, first + part.stop)
                batches.append(Batch(trees, seeds[part.start : part.stop], sampling))
            first += len(seeds)
        return batches

    def counts(self, batch: Batch) -> Array:
        """int32 (trees, rows): how often each tree drew each row."""
        return draw_counts(self.kernels, batch.seeds, self.X.shape[0], batch.sampling)


def bags_of_every_row(bags: Bags, kept: Array | None) -> Bags | None:
    """With groups, a row that is not `kept` is in the bags of its group. Else this is None."""
    if kept is None or bags[0][1].groups is None:
        return None
    return [(seeds, sampling.for_every_row(kept)) for seeds, sampling in bags]


def oob_predictions(kernels: Kernels, forest: Forest, X: Array, bags: Bags, budget: int) -> Array:
    """float64 (rows, outputs). A row that every tree drew gets NaN."""
    backend = kernels.backend
    with stage("out of bag", backend):
        bagged = Bagged(kernels, forest.at(backend), X, bags, budget)
        totals, n_voters = oob_totals(bagged, bagged.batches(), lambda _: None)
        divisor = backend.xp.where(n_voters > 0, to_float(n_voters), math.nan)
        return totals / divisor[:, None] * forest.units.target


def oob_totals(bagged: Bagged, batches: list[Batch], report_trees: Report) -> tuple[Array, Array]:
    """For each row, the summed answers of the trees that left it out, and their number."""
    backend, n_rows = bagged.kernels.backend, bagged.X.shape[0]
    xp = backend.xp
    totals = backend.zeros((n_rows, bagged.forest.n_outputs), "float64")
    n_voters = backend.zeros(n_rows, "int32")
    for batch in batches:
        counts = bagged.counts(batch)
        add_leaf_values(bagged.kernels, bagged.forest, bagged.X, batch.trees, counts, totals)
        n_voters += xp.sum(xp.astype(counts == 0, xp.int8), axis=0, dtype=xp.int32)
        report_trees(len(batch.trees))
    return totals, n_voters


def fills_leaves_as_in_training(bagged: Bagged) -> bool:
    """Whether the rows that the first trees drew fill those trees' leaves as they did in the fit.

    The model keeps no rows, but this tells them from others, and from the same in another order.
    """
    forest, bags = trees_that_check(bagged.forest, bagged.bags)
    bagged = bagged._replace(forest=forest, bags=bags)
    digests = (
        leaf_digest(bagged.kernels, forest, bagged.X, batch.trees, to_host(bagged.counts(batch)))
        for batch in bagged.batches()
    )
    return is_digest_of_fit(forest, digests)


def trees_that_check(forest: Forest, bags: Bags) -> tuple[Forest, Bags]:
    """The first trees of each bag."""
    trees, own_bags, first = [], [], 0
    for seeds, sampling in bags:
        own = seeds[: max(1, _TREES_THAT_CHECK // len(bags))]
        trees += [forest.tree(first + tree) for tree in range(len(own))]
        own_bags.append((own, sampling))
        first += len(seeds)
    return Forest.join(trees), own_bags


def leaf_digest(kernels: Kernels, forest: Forest, X: Array, trees: range, counts: Array) -> int:
    """The sum of a hash of the leaf that each drawn row reaches. `counts` is on the host.

    The digests of all the trees and rows add up, however those are divided.
    """
    some = Forest.join(map(forest.tree, trees)).at(kernels.backend)
    leaves = to_host(find_leaves(kernels, some, X))
    return sum(
        _digest(tree, np.bincount(leaf[count > 0]))
        for tree, leaf, count in zip(trees, leaves.T, counts, strict=True)
    )


def is_digest_of_fit(forest: Forest, digests: Iterable[int]) -> bool:
    sizes = (to_host(forest.tree(tree).statistics.n_rows) for tree in range(forest.n_trees))
    return (sum(digests) - sum(itertools.starmap(_digest, enumerate(sizes)))) % 2**64 == 0


def _digest(tree: int, leaf_sizes: Array) -> int:
    hashes = draws.hashed(draws.scramble(np.array([tree + 1])), np.arange(len(leaf_sizes)))
    return int(np.sum(hashes * leaf_sizes))

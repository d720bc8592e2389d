"""Each training row's answer from the trees that did not draw it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.place import to_host
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction.routing import add_answers, find_leaves
from gpuforest._rules.primitives import to_float
from gpuforest._training.bootstrap import draw_counts
from gpuforest._training.recipe import Sampling
from gpuforest._training.stages import stage

_BYTES_PER_COUNT = 48  # The most that any kernel set needs while it draws one.
_HOST_COUNTS_AT_ONCE = 2**23
_TREES_THAT_CHECK = 16  # A bootstrap leaves a row out of all of them once in ten million times.

Report: TypeAlias = Callable[[int], object]
"""Is told how many more units of work are done."""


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
    bags: Sequence[tuple[Array, Sampling]]
    """The seeds and the sampling of each fit that added trees."""
    budget: int

    def batches(self, most_trees: int | None = None) -> list[Batch]:
        """All the trees, in runs whose counts fit the budget."""
        counts_at_once = self.budget // _BYTES_PER_COUNT
        if self.kernels.place.is_host:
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


def oob_answers(
    kernels: Kernels, forest: Forest, X: Array, bags: Sequence[tuple[Array, Sampling]], budget: int
) -> Array:
    """float64 (rows, outputs). A row that every tree drew gets NaN."""
    place = kernels.place
    with stage("out of bag", place):
        bagged = Bagged(kernels, forest.at(place), X, bags, budget)
        totals, n_voters = oob_totals(bagged, bagged.batches(), lambda _: None)
        divisor = place.xp.where(n_voters > 0, to_float(n_voters), math.nan)
        return totals / divisor[:, None] * forest.units.target


def oob_totals(bagged: Bagged, batches: list[Batch], report_trees: Report) -> tuple[Array, Array]:
    """For each row, the summed answers of the trees that left it out, and their number."""
    place, n_rows = bagged.kernels.place, bagged.X.shape[0]
    xp = place.xp
    totals = place.zeros((n_rows, bagged.forest.n_outputs), "float64")
    n_voters = place.zeros(n_rows, "int32")
    for batch in batches:
        counts = bagged.counts(batch)
        add_answers(bagged.kernels, bagged.forest, bagged.X, batch.trees, counts, totals)
        n_voters += xp.sum(xp.astype(counts == 0, xp.int8), axis=0, dtype=xp.int32)
        report_trees(len(batch.trees))
    return totals, n_voters


def fills_leaves_as_in_training(bagged: Bagged) -> bool:
    """Whether the rows that the first trees drew fill those trees' leaves as they did in the fit.

    The model keeps no rows, but this tells them from others, and from the same in another order.
    """
    kernels, first = bagged.kernels, 0
    for seeds, sampling in bagged.bags:
        own = seeds[: max(1, _TREES_THAT_CHECK // len(bagged.bags))]
        for batch in bagged._replace(bags=[(own, sampling)]).batches():
            trees = [bagged.forest.tree(first + tree) for tree in batch.trees]
            leaves = to_host(find_leaves(kernels, Forest.join(trees).at(kernels.place), bagged.X))
            for tree, leaf, count in zip(
                trees, leaves.T, to_host(bagged.counts(batch)), strict=True
            ):
                sizes = tree.statistics.n_rows
                if not np.array_equal(np.bincount(leaf, count > 0, len(sizes)), sizes):
                    return False
        first += len(seeds)
    return True

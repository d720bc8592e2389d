"""Assigning trees to workers. In each round, every worker that is alive gets one range of them."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from distributed import wait

from gpuforest._training.recipe import Recipe
from gpuforest.dask._cluster import Cluster, Future, Worker
from gpuforest.dask._tasks import FinishedTrees

# Several rounds let finished trees travel while others grow, and limit what a dead worker loses.
_ROUNDS = 8
_SAMPLES_WORTH_A_TASK = 2**20
_MOST_TREES_THAT_SHARE_ROWS = 32  # Each tree passes once over all the rows of its task.
_DRAWS_THAT_COVER_A_ROW = 5  # The trees of such a task would draw 99% of the table.
_FRACTION_FOR_ROWS = 0.25
_ROOM_WITH_NO_LIMIT = 2**32
_COPIES_OF_A_ROW = 3  # As it arrives, and joined, with padding.
_OTHER_BYTES_PER_ROW = 64


class WorkerLoad(NamedTuple):
    """What the trees of a fit ask of a worker."""

    recipe: Recipe
    row_bytes: float
    max_memory: int | None

    def check(self, workers: Sequence[Worker]) -> None:
        """Refuse what would surely kill each worker in turn."""
        sampler = self.recipe.sampler
        drawn = sampler.n_draws / sampler.n_rows
        drawn = -math.expm1(-drawn) if sampler.with_replacement and drawn < 1 else min(drawn, 1.0)
        needed = int(2 * self.row_bytes * drawn * sampler.n_rows)
        if needed > (limit := min(worker.memory_limit for worker in workers)):
            raise ValueError(
                f"The rows of one tree need {needed:,} bytes on a worker, but a worker's memory "
                f"limit is {limit:,}. Lower max_samples, or give the workers more memory."
            )

    def _rows_that_fit(self, worker: Worker) -> float:
        room = _FRACTION_FOR_ROWS * worker.memory_limit
        room = min(_ROOM_WITH_NO_LIMIT if math.isinf(room) else room, self.max_memory or math.inf)
        return room / (_COPIES_OF_A_ROW * self.row_bytes + _OTHER_BYTES_PER_ROW)

    def wants_whole_table(self, workers: Sequence[Worker]) -> bool:
        """Whether picking rows would save nothing. A whole table travels only once."""
        n_rows, n_draws = self.recipe.sampler.n_rows, self.recipe.sampler.n_draws
        per_worker = min(_MOST_TREES_THAT_SHARE_ROWS, len(self.recipe.seeds) / len(workers))
        fits = min(map(self._rows_that_fit, workers)) >= n_rows
        covers = per_worker * n_draws >= _DRAWS_THAT_COVER_A_ROW * n_rows
        return n_draws >= n_rows or (fits and covers)

    def longest_ranges(self, workers: Sequence[Worker], picks_rows: bool) -> list[int]:
        n_draws = self.recipe.sampler.n_draws
        if picks_rows:
            most = [max(_MOST_TREES_THAT_SHARE_ROWS, worker.n_threads) for worker in workers]
            fitting = [max(1, int(self._rows_that_fit(worker) / n_draws)) for worker in workers]
            return list(map(min, most, fitting))
        n_threads = sum(worker.n_threads for worker in workers)
        even = math.ceil(len(self.recipe.seeds) / (_ROUNDS * n_threads))
        return [w.n_threads * max(even, _SAMPLES_WORTH_A_TASK // n_draws) for w in workers]


def next_ranges(trees: range, longest: Sequence[int]) -> list[range]:
    """The start of `trees`, divided in proportion to `longest`. Some ranges may be empty."""
    total, n_workers = sum(longest), len(longest)
    n_rounds = math.ceil(len(trees) / total)
    count = min(len(trees), total, n_workers * math.ceil(len(trees) / (n_rounds * n_workers)))
    ends = count * np.cumsum([0, *longest]) // total
    return [trees[start:stop] for start, stop in itertools.pairwise(ends)]


def grow_in_rounds(
    cluster: Cluster,
    load: WorkerLoad,
    trees: range,
    start: Callable[[Recipe, str], Future],
    picks_rows: bool,
) -> Iterator[FinishedTrees]:
    """`start` submits some of the trees to a worker. The results come in order."""
    earlier: list[Future] = []
    while trees or earlier:
        if picks_rows:  # Rows are picked on every worker, and would wait behind a growing range.
            wait(earlier)
        newer = []
        if trees:
            workers = cluster.workers()
            ranges = next_ranges(trees, load.longest_ranges(workers, picks_rows))
            for worker, own in zip(workers, ranges, strict=True):
                if own:
                    recipe = load.recipe.for_trees(own)
                    newer.append(start(recipe, worker.address))
            trees = trees[sum(map(len, ranges)) :]
        while earlier:
            yield earlier.pop(0).result()
        earlier = newer

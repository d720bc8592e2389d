"""What workers run. Each result follows from the arguments alone, so any task may run twice."""

import itertools
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest._analysis.out_of_bag import BaggedRows, Bags
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._arrays.pool import Trimming
from gpuforest._arrays.threads import dask_worker, thread_count
from gpuforest._estimators.costs import Kind
from gpuforest._estimators.placement import Placement, Result, place_fit, place_prediction
from gpuforest._kernels.contract import Codebook, Kernels
from gpuforest._model.forest import Forest
from gpuforest._tables.features import Features, read_features
from gpuforest._tables.matrices import matrix_rows, put_matrix, stack_matrices
from gpuforest._tables.opening import open_table
from gpuforest._tables.sketches import Request, TableSketch, sketch_table
from gpuforest._training.planning import memory_budget
from gpuforest._training.recipe import Recipe
from gpuforest._training.samplers import ListedDraws, PackedBags, Sampler
from gpuforest._training.targets import Targets
from gpuforest._training.train import no_report, train
from gpuforest.dask import _encoding
from gpuforest.dask._encoding import Edges, Piece

_FRACTION_OF_WORKER_MEMORY = 0.6
_BYTES_FOR_A_JOB = 2**28
_ROWS_PER_DRAW_WORTH_COUNTING = 8

_turns: "weakref.WeakKeyDictionary[Any, threading.Lock]" = weakref.WeakKeyDictionary()


class Settings(NamedTuple):
    """The model's parameters that each worker applies for itself."""

    device: str
    kernels: str
    n_jobs: int | None
    max_memory: int | None

    @classmethod
    def of(cls, model: Any) -> "Settings":
        return cls(*(getattr(model, name) for name in cls._fields))

    def for_partitions(self) -> "Settings":
        """A worker takes as many partitions at once as it has threads."""
        return self._replace(n_jobs=self.n_jobs or 1)


def _kept_rows(mask: Array | None) -> Array | None:
    return None if mask is None else np.flatnonzero(np.unpackbits(mask))


def sketch(
    mask: Array | None, partition: Any, request: Request, ranks: Array | None
) -> TableSketch:
    return sketch_table(open_table(partition), _kept_rows(mask), request, ranks)


def on_kept_rows(
    task: Callable[..., Any], mask: Array | None, owner: str, /, partition: Any, *given: Any
) -> Any:
    """Run `task` on the floats of a partition's kept rows. The first of `given` is the schema."""
    schema, *others = given
    matrix, rows = read_features(schema, partition, owner).matrix, _kept_rows(mask)
    return task(matrix if rows is None else matrix_rows(matrix, rows), *others)


def rows_by_partition(drawn: ListedDraws, bounds: Array) -> list[Array]:
    rows = drawn.table_rows
    parts = np.split(rows, np.searchsorted(rows, bounds[1:-1].astype(np.uint32)))
    return [own - np.uint32(first) for own, first in zip(parts, bounds[:-1], strict=True)]


class FinishedTrees(NamedTuple):
    forest: Forest
    ran_on: tuple[str, str]
    warning: tuple[str, str] | None
    """See `Placement` for both. The client repeats the warning, as few users read the logs."""


class Grower(NamedTuple):
    """Grows ranges of the trees of one fit."""

    settings: Settings
    whole: Recipe
    """The recipe of the whole fit, whose size decides `device="auto"`."""
    kind: Kind
    n_workers: int

    def _in_turn(
        self, X: Array, seeds: Array, work: Callable[[Kernels, int], Result]
    ) -> tuple[Result, Placement]:
        """One range grows at a time on a worker, with all of its threads and its budget."""
        worker, settings = dask_worker(), self.settings

        def within_budget(kernels: Kernels) -> Result:
            budget = memory_budget(kernels, settings.max_memory)
            limit = worker.memory_manager.memory_limit
            if limit and settings.max_memory is None and kernels.backend.is_host:
                budget = min(budget, int(_FRACTION_OF_WORKER_MEMORY * limit))
            return work(kernels, budget)

        # Ranges are handed out in order, and a GPU can save time only on the trees still to come.
        first = min(np.flatnonzero(np.isin(self.whole.seeds, seeds[:1])), default=0)
        rest = self.whole._replace(seeds=self.whole.seeds[first:])
        share = min(1.0, len(seeds) * self.n_workers / max(1, len(rest.seeds)))
        with _turns.setdefault(worker, threading.Lock()):
            placement = place_fit(
                settings, Features(X, HOST), rest, self.kind, self.n_workers, share
            )
            return _run(placement, within_budget), placement

    def encode(self, X: Array, edges: Edges, targets: Targets) -> Piece:
        """Use a GPU if the trees will grow there. A worker encodes a partition in each thread."""
        n_peers = self.n_workers * (1 if self.settings.n_jobs else thread_count(None))
        settings, features = self.settings.for_partitions(), Features(X, HOST)
        placement = place_fit(settings, features, self.whole, self.kind, n_peers, share=0.0)
        codes = _run(placement, lambda kernels: _encoding.encode(kernels, X, edges.as_codebook()))
        return Piece(codes, targets)

    def grow(
        self, recipe: Recipe, parts: list[Any], codebook: Codebook | None, sampler: Sampler
    ) -> FinishedTrees:
        """`parts` hold the rows that `sampler` draws from: pieces, or floats with no codebook."""

        def work(kernels: Kernels, budget: int) -> Forest:
            if codebook is None:
                X, targets = stack_matrices(parts), Targets.none(sampler.n_rows)
            else:
                X, targets = _encoding.join(kernels, parts, codebook)
            own = recipe._replace(sampler=sampler)
            return train(kernels, X, targets, own, budget, no_report).at(HOST)

        example = parts[0] if codebook is None else parts[0].codes
        forest, placement = self._in_turn(example, recipe.seeds, work)
        return FinishedTrees(forest, placement.ran_on, placement.warning)

    def pack_bags(self, trees: range, seeds: Array, bounds: Array, sampler: Sampler) -> list[Bags]:
        """The bags of some trees, for each partition."""
        spans = list(itertools.pairwise(bounds.tolist()))
        bits = [np.empty((len(seeds), (stop - start + 7) // 8), np.uint8) for start, stop in spans]

        def work(kernels: Kernels, _: int) -> None:
            for tree, seed in enumerate(seeds[:, None]):
                if sampler.n_rows <= _ROWS_PER_DRAW_WORTH_COUNTING * sampler.mean_rows:
                    in_bag = to_host(sampler.counts(kernels, seed))[0] != 0
                else:
                    in_bag = np.zeros(sampler.n_rows, bool)
                    in_bag[sampler.rows(seed)] = True
                for own, (start, stop) in zip(bits, spans, strict=True):
                    own[tree] = np.packbits(in_bag[start:stop])

        self._in_turn(np.empty((0, 0)), seeds[:0], work)
        return [
            Bags(trees, np.arange(len(seeds)), PackedBags(stop - start, 0, False, bits=own))
            for own, (start, stop) in zip(bits, spans, strict=True)
        ]


def run_job(
    settings: Settings, first_row: int, X: Array, shared: tuple[Any, Forest], bags: list[Bags]
) -> Any:
    """One partition's part of `Executor.map`."""
    job, forest = shared

    def work(kernels: Kernels) -> Any:
        placed = forest.at(kernels.backend), put_matrix(kernels.backend, X)
        return job(BaggedRows(kernels, *placed, bags, _BYTES_FOR_A_JOB, first_row))

    return _run(place_prediction(settings.for_partitions(), Features(X, HOST), forest), work)


def _run(placement: Placement, work: Callable[[Kernels], Result]) -> Result:
    with Trimming(keep_some=False):
        return placement.run(work)

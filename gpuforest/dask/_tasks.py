"""What workers run. Each result follows from the arguments alone, so any task may run twice."""

import math
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest._analysis.isolation import Pool, grow_isolation_trees, with_path_lengths
from gpuforest._analysis.out_of_bag import leaf_digest
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._arrays.pool import Trimming
from gpuforest._arrays.threads import dask_worker, even_ranges, thread_count
from gpuforest._estimators.costs import Kind
from gpuforest._estimators.placement import Placement, Result, place_fit, place_prediction
from gpuforest._kernels.contract import Codebook, Kernels
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.forest import Forest
from gpuforest._model.schema import Schema
from gpuforest._prediction.routing import add_leaf_values
from gpuforest._tables.features import Features, read_features
from gpuforest._tables.matrices import matrix_rows, put_matrix
from gpuforest._tables.opening import open_table
from gpuforest._tables.sketches import Request, TableSketch, sketch_table
from gpuforest._training.planning import memory_budget
from gpuforest._training.recipe import Recipe, Sampling, Targets
from gpuforest._training.train import train
from gpuforest.dask import _draws, _pieces, _values
from gpuforest.dask._draws import Drawn
from gpuforest.dask._pieces import Piece
from gpuforest.dask._values import Edges

_SHARE_OF_WORKER_MEMORY = 0.6
_COUNTS_AT_ONCE = 2**23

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


class Weighted(NamedTuple):
    """Which rows of a partition have some weight."""

    bits: Array | None
    """None for all."""

    def rows(self) -> Array | None:
        return None if self.bits is None else np.flatnonzero(np.unpackbits(self.bits))


def sketch(
    partition: Any, request: Request, ranks: Array | None, *, weighted: Weighted
) -> TableSketch:
    return sketch_table(open_table(partition), request, weighted.rows(), ranks)


def on_training_rows(
    task: Callable[..., Any], weighted: Weighted, owner: str, /, partition: Any, *given: Any
) -> Any:
    """`task` of the floats of a partition's weighted rows. The first of `given` is the schema."""
    schema, *others = given
    matrix, rows = read_features(schema, partition, owner).matrix, weighted.rows()
    return task(matrix if rows is None else matrix_rows(matrix, rows), *others)


def least_values(X: Array, piece: Piece, edges: Edges) -> Array:
    return _values.least_values(X, piece.codes, edges)


def floats_of_rows(X: Array, rows: Array) -> Array:
    return to_host(matrix_rows(X, rows))


class Grower(NamedTuple):
    """Grows ranges of the trees of one fit."""

    settings: Settings
    whole: Recipe
    """Of the whole fit, by whose size `device="auto"` goes."""
    kind: Kind
    n_workers: int

    def _in_turn(
        self, X: Array, seeds: Array, work: Callable[[Kernels, int], Result]
    ) -> tuple[Result, Placement]:
        """One range grows at a time on a worker, with all of its threads and its budget."""
        worker, settings = dask_worker(), self.settings

        def within_budget(kernels: Kernels) -> Result:
            budget, limit = memory_budget(kernels, settings.max_memory), None
            if settings.max_memory is None and kernels.backend.is_host:
                limit = worker.memory_manager.memory_limit
            if limit:
                budget = min(budget, int(_SHARE_OF_WORKER_MEMORY * limit))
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

    def _grown(self, X: Array, recipe: Recipe, work: Callable[[Kernels, int], Forest]) -> "Grown":
        forest, placement = self._in_turn(X, recipe.seeds, lambda *given: work(*given).at(HOST))
        kind = "portable" if isinstance(placement.kernels, PortableKernels) else "compiled"
        return Grown(forest, placement.backend.name, kind, placement.warning)

    def encode(self, X: Array, edges: Edges, targets: Targets) -> Piece:
        """On a GPU if the trees will grow there. A worker encodes a partition in each thread."""
        n_peers = self.n_workers * (1 if self.settings.n_jobs else thread_count(None))
        settings, features = self.settings.for_partitions(), Features(X, HOST)
        placement = place_fit(settings, features, self.whole, self.kind, n_peers, share=0.0)
        codebook = edges.as_codebook()
        return Piece(_run(placement, lambda kernels: _pieces.encode(kernels, X, codebook)), targets)

    def grow(
        self, recipe: Recipe, pieces: list[Piece], codebook: Codebook, rows: Drawn | Sampling
    ) -> "Grown":
        """`pieces` hold the drawn `rows`, or else every row, and `rows` says how to draw."""
        drawn = rows if isinstance(rows, Drawn) else None
        recipe = recipe._replace(sampling=rows) if isinstance(rows, Sampling) else recipe

        def work(kernels: Kernels, budget: int) -> Forest:
            encoded, targets = _pieces.join(kernels, pieces, codebook)
            counts_of = drawn and (lambda trees: kernels.backend.put(drawn.counts(trees)))
            return train(kernels, encoded, targets, recipe, budget, _ignore, counts_of)

        return self._grown(pieces[0].codes, recipe, work)

    def isolate_from_codes(self, recipe: Recipe, *given: Any) -> "Grown":
        grown = self.grow(recipe, *given)
        return grown._replace(forest=with_path_lengths(grown.forest))

    def isolate_from_floats(
        self, recipe: Recipe, matrices: list[Array], pool: Pool, drawn: Drawn
    ) -> "Grown":
        def work(kernels: Kernels, budget: int) -> Forest:
            X = _SomeRows(_pieces.stack(matrices), drawn.rows, pool)
            return grow_isolation_trees(kernels, X, pool, recipe, budget, _ignore)

        return self._grown(matrices[0], recipe, work)

    def bags(self, seeds: Array, bounds: Array, sampling: Sampling) -> list[Array]:
        def work(kernels: Kernels, _: int) -> list[Array]:
            return _draws.bags_by_partition(kernels, seeds, sampling, bounds)

        return self._in_turn(np.empty((0, 0)), seeds[:0], work)[0]


class Grown(NamedTuple):
    forest: Forest
    device: str
    kernels: str
    warning: tuple[str, str] | None
    """See `Placement`. The client repeats it, since few users read their workers' logs."""


def _run(placement: Placement, work: Callable[[Kernels], Result]) -> Result:
    with Trimming(keep_some=False):
        return placement.run(work)


def _ignore(_: int) -> None:
    """Progress is counted by the client."""


class _SomeRows:
    """Stands in for a whole matrix, of which only the rows at hand will be taken."""

    def __init__(self, matrix: Array, rows: Array, pool: Pool) -> None:
        self._matrix, self._rows = matrix, rows if pool.kept is None else pool.kept[rows]
        self.shape = int(self._rows[-1]) + 1, matrix.shape[1]

    def take(self, rows: Array, axis: int) -> Array:
        return matrix_rows(self._matrix, np.searchsorted(self._rows, rows))


def digest_of_leaves(X: Array, forest: Forest, bags: list[Array], *, settings: Settings) -> int:
    """See `leaf_digest`. `X` is a partition's weighted rows."""
    in_bag, n_rows = np.concatenate(bags), X.shape[0]

    def work(kernels: Kernels) -> int:
        matrix, digest = put_matrix(kernels.backend, X), 0
        for trees in even_ranges(forest.n_trees, _COUNTS_AT_ONCE // n_rows):
            counts = np.unpackbits(in_bag[trees], axis=1, count=n_rows)
            digest += leaf_digest(kernels, forest, matrix, trees, counts)
        return digest

    return _run(place_prediction(settings.for_partitions(), Features(X, HOST), forest), work)


def oob_predictions(
    partition: Any,
    schema: Schema,
    forest: Forest,
    bags: list[Array],
    *,
    weighted: Weighted,
    settings: Settings,
    owner: str,
) -> Array:
    """Trees answer in their order, as on one machine, so that the sums round alike."""
    features, in_bag = read_features(schema, partition, owner), np.concatenate(bags)
    n_rows, rows = features.matrix.shape[0], weighted.rows()
    trained, n_trained = (slice(None), n_rows) if rows is None else (rows, len(rows))

    def work(kernels: Kernels) -> Array:
        backend, n_voters = kernels.backend, np.zeros(n_rows)
        X = put_matrix(backend, features.matrix)
        totals = backend.zeros((n_rows, forest.n_outputs), "float64")
        for trees in even_ranges(forest.n_trees, _COUNTS_AT_ONCE // n_rows):
            counts = np.zeros((len(trees), n_rows), np.int32)
            counts[:, trained] = np.unpackbits(in_bag[trees], axis=1, count=n_trained)
            add_leaf_values(kernels, forest.at(backend), X, trees, backend.put(counts), totals)
            n_voters += len(trees) - counts.sum(axis=0)
        n_voters[n_voters == 0] = math.nan
        return to_host(totals) / n_voters[:, None] * forest.units.target

    return _run(place_prediction(settings.for_partitions(), features, forest), work)

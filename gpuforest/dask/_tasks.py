"""What workers run. Each result follows from the arguments alone, so any task may run twice."""

import contextlib
import math
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest._analysis.isolation import Pool, grow_isolation_trees, with_path_lengths
from gpuforest._arrays import Array
from gpuforest._arrays.place import HOST, to_host
from gpuforest._arrays.threads import dask_worker, even_ranges
from gpuforest._estimators.placement import kernels_to_fit, kernels_to_predict
from gpuforest._kernels.contract import Codebook, Kernels
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.forest import Forest
from gpuforest._model.schema import Schema
from gpuforest._prediction.routing import add_answers
from gpuforest._tables.features import Features, read_features
from gpuforest._tables.matrices import matrix_rows, put_matrix
from gpuforest._tables.opening import open_table
from gpuforest._tables.sketches import TableSketch, sketch_table
from gpuforest._training.planning import memory_budget
from gpuforest._training.recipe import Recipe, Targets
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
    partition: Any, weighted: Weighted, categorical_features: Any, in_full: Sequence[int]
) -> TableSketch:
    return sketch_table(open_table(partition), categorical_features, weighted.rows(), in_full)


def on_training_rows(
    task: Callable[..., Any], weighted: Weighted, owner: str, /, partition: Any, *given: Any
) -> Any:
    """`task` of the floats of a partition's weighted rows. The first of `given` is the schema."""
    schema, *others = given
    matrix, rows = read_features(schema, partition, owner).matrix, weighted.rows()
    return task(matrix if rows is None else matrix_rows(matrix, rows), *others)


def encode(X: Array, edges: Edges, targets: Targets, settings: Settings, recipe: Recipe) -> Piece:
    kernels = kernels_to_fit(settings.for_partitions(), Features(X, HOST), recipe)
    with kernels.place.made_current():
        return Piece(_pieces.encode(kernels, X, edges.as_codebook()), targets)


def least_values(X: Array, piece: Piece, edges: Edges) -> Array:
    return _values.least_values(X, piece.codes, edges)


def floats_of_rows(X: Array, rows: Array) -> Array:
    return to_host(matrix_rows(X, rows))


class Grower(NamedTuple):
    """Grows ranges of the trees of one fit."""

    settings: Settings
    whole: Recipe
    """Of the whole fit, by whose size `device="auto"` goes."""

    @contextlib.contextmanager
    def _turn(self, X: Array) -> Iterator[tuple[Kernels, int]]:
        """One range grows at a time on a worker, with all of its threads and its budget."""
        worker = dask_worker()
        kernels = kernels_to_fit(self.settings, Features(X, HOST), self.whole)
        with _turns.setdefault(worker, threading.Lock()), kernels.place.made_current():
            budget, limit = memory_budget(kernels, self.settings.max_memory), None
            if self.settings.max_memory is None and kernels.place.is_host:
                limit = worker.memory_manager.memory_limit
            yield kernels, min(budget, int(_SHARE_OF_WORKER_MEMORY * limit)) if limit else budget

    def grow(
        self, recipe: Recipe, pieces: list[Piece], codebook: Codebook, drawn: Drawn | None = None
    ) -> "Grown":
        """`pieces` hold the rows of `drawn`, or every row."""
        with self._turn(pieces[0].codes) as (kernels, budget):
            encoded, targets = _pieces.join(kernels, pieces, codebook)
            counts_of = drawn and (lambda trees: kernels.place.put(drawn.counts(trees)))
            forest = train(kernels, encoded, targets, recipe, budget, _ignore, counts_of)
            return Grown.by(kernels, forest)

    def isolate_from_codes(self, recipe: Recipe, *given: Any) -> "Grown":
        grown = self.grow(recipe, *given)
        return grown._replace(forest=with_path_lengths(grown.forest))

    def isolate_from_floats(
        self, recipe: Recipe, matrices: list[Array], pool: Pool, drawn: Drawn
    ) -> "Grown":
        with self._turn(matrices[0]) as (kernels, budget):
            X = _SomeRows(_pieces.stack(matrices), drawn.rows, pool)
            return Grown.by(
                kernels, grow_isolation_trees(kernels, X, pool, recipe, budget, _ignore)
            )

    def bags(self, recipe: Recipe, bounds: Array) -> list[Array]:
        with self._turn(np.empty((0, 0))) as (kernels, _):
            return _draws.bags_by_partition(kernels, recipe.seeds, recipe.sampling, bounds)


class Grown(NamedTuple):
    forest: Forest
    device: str
    kernels: str

    @classmethod
    def by(cls, kernels: Kernels, forest: Forest) -> "Grown":
        kind = "portable" if isinstance(kernels, PortableKernels) else "compiled"
        return cls(forest.at(HOST), kernels.place.name, kind)


def _ignore(_: int) -> None:
    """Progress is counted by the client."""


class _SomeRows:
    """Stands in for a whole matrix, of which only the rows at hand will be taken."""

    def __init__(self, matrix: Array, rows: Array, pool: Pool) -> None:
        self._matrix, self._rows = matrix, rows if pool.kept is None else pool.kept[rows]
        self.shape = int(self._rows[-1]) + 1, matrix.shape[1]

    def take(self, rows: Array, axis: int) -> Array:
        return matrix_rows(self._matrix, np.searchsorted(self._rows, rows))


def oob_answers(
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
    kernels = kernels_to_predict(settings.for_partitions(), features, forest.n_trees)
    place, n_voters = kernels.place, np.zeros(n_rows)
    with place.made_current():
        X, totals = (
            put_matrix(place, features.matrix),
            place.zeros((n_rows, forest.n_outputs), "float64"),
        )
        for trees in even_ranges(forest.n_trees, _COUNTS_AT_ONCE // n_rows):
            counts = np.zeros((len(trees), n_rows), np.int32)
            counts[:, trained] = np.unpackbits(in_bag[trees], axis=1, count=n_trained)
            add_answers(kernels, forest.at(place), X, trees, place.put(counts), totals)
            n_voters += len(trees) - counts.sum(axis=0)
        n_voters[n_voters == 0] = math.nan
        return to_host(totals) / n_voters[:, None] * forest.units.target

"""The executor for a table on a Dask cluster. Each arrow is a set of tasks.

    partitions --sketch--> schema --summarise--> codebook --encode--> pieces
    pieces --take the drawn rows, or all--> ranges of trees --join here--> forest
    partitions, forest, bags --> out-of-bag results

A worker receives the codes of the rows that its trees draw. If those would be nearly all the rows,
it receives the whole encoded table, once.
"""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.utils import funcname
from distributed import wait

from gpuforest._analysis.out_of_bag import Bags
from gpuforest._arrays import Array, gpu
from gpuforest._arrays.threads import even_slices
from gpuforest._estimators.executors import Executor, Step
from gpuforest._estimators.placement import Result, kind_of_fit
from gpuforest._model.forest import Forest
from gpuforest._tables.matrices import host_rows
from gpuforest._tables.opening import check_size
from gpuforest._tables.profile import Measures, measure_columns
from gpuforest._tables.sketches import Request, TableSketch, learn_schema, pool_sketches
from gpuforest._training.recipe import Recipe
from gpuforest._training.samplers import ListedDraws
from gpuforest._training.targets import Targets
from gpuforest._training.train import Report, no_report
from gpuforest.dask import _encoding, _tasks
from gpuforest.dask._cluster import Cluster, Future
from gpuforest.dask._encoding import Piece
from gpuforest.dask._rounds import WorkerLoad, grow_in_rounds
from gpuforest.dask._tasks import FinishedTrees, Grower, Settings

_BAG_BITS_PER_TASK = 2**28
_PARTITIONS_SAMPLED = 8


class ClusterExecutor(Executor):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.n_rows = int(cluster.bounds[-1])
        if not self.n_rows:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        check_size(self.n_rows, 1)  # Each partition checks its own columns.

    def _keep(self, kept: Array | None) -> None:
        self.kept, bounds = kept, self._cluster.bounds
        self._bounds = bounds if kept is None else np.searchsorted(kept, bounds)
        """Where each partition starts among the kept rows."""
        self._masks: list[Array | None] = [None] * (len(bounds) - 1)
        """For each partition, a bit for each kept row; or None if all are kept."""
        if kept is not None:
            mask = np.zeros(self.n_rows, bool)
            mask[kept] = True
            self._masks = list(map(np.packbits, np.split(mask, bounds[1:-1])))
        self._training = np.flatnonzero(np.diff(self._bounds)).tolist()
        """The partitions that have kept rows."""

    def learn_features(
        self, model: Any, kept: Array | None, earlier: Any, target: Array | None = None
    ) -> None:
        self._model, self._settings, self._owner = model, Settings.of(model), type(model).__name__
        self._keep(kept)
        request = Request(model.categorical_features, earlier and earlier._schema, self._owner)
        model._schema = self._cluster.retrying(lambda: learn_schema(request, self._sketch, target))
        n_kept = self.n_rows if kept is None else len(kept)
        if earlier is None:
            model._learn_calendars(n_kept, target, self._take_rows)
        model._learn_ranges(self._cluster.retrying(self._measure_columns), n_kept, earlier)
        if earlier is not None:
            self._ran_on = earlier.device_, earlier.kernels_

    def _take_rows(self, rows: Array) -> Array:
        """Some of the kept rows as floats, given in rising order."""
        cluster, parts = self._cluster, np.split(rows, np.searchsorted(rows, self._bounds[1:-1]))

        def take() -> list[Array]:
            wanted = [at for at, own in enumerate(parts) if len(own)]
            sent = cluster.send([parts[at] - self._bounds[at] for at in wanted])
            pairs = zip(wanted, sent, strict=True)
            return cluster.client.gather([self._on_rows(at, host_rows, own) for at, own in pairs])

        return np.concatenate(cluster.retrying(take))

    def _measure_columns(self) -> list[Measures]:
        """A few partitions will do, unless they are sparse: an export must know of any NaN."""

        def measure(partitions: list[int]) -> list[Measures]:
            each = [self._on_rows(at, measure_columns) for at in partitions]
            return self._cluster.client.gather(each)

        n_parts = len(self._training)
        some = np.linspace(0, n_parts - 1, min(n_parts, _PARTITIONS_SAMPLED)).astype(int)
        found = measure([self._training[at] for at in some])
        is_sparse = found[0][1].is_sparse
        return found + measure(np.delete(self._training, some).tolist()) if is_sparse else found

    def _sketch(self, request: Request, ranks: Array | None) -> TableSketch:
        cluster, each = self._cluster, []
        shared = cluster.send([request])[0]  # An earlier schema may be large.
        for at in self._training:
            own = None if ranks is None else cluster.send([ranks[self._span(at)]])[0]
            task, partition = partial(_tasks.sketch, self._masks[at]), cluster.partition(at)
            each.append(cluster.submit(task, partition, shared, own, near=cluster.holders(at)))
        return pool_sketches(cluster.client.gather(cluster.pooled(pool_sketches, each)))

    def _span(self, at: int) -> slice:
        return slice(*self._bounds[at : at + 2])

    def prepare(self, recipe: Recipe, targets: Targets) -> None:
        kind, n_workers = kind_of_fit(recipe, targets), len(self._cluster.workers())
        self._grower = Grower(self._settings, recipe.for_planning(), kind, n_workers)

    def _on_rows(self, at: int, task: Callable[..., Any], *futures: Future) -> Future:
        """Run `task` on a partition's kept rows as floats, on the worker that holds them."""
        cluster = self._cluster
        bound = partial(_tasks.on_kept_rows, task, self._masks[at], self._owner)
        given = cluster.partition(at), cluster.shared("schema", self._model._schema), *futures
        return cluster.submit(bound, *given, near=cluster.holders(at), name=funcname(task))

    def _encode(self, targets: Targets) -> tuple[Future, list[Future], float]:
        """Return the codebook, a piece for each training partition, and the mean bytes of a row."""
        cluster, recipe = self._cluster, self._grower.whole
        summarise, pool, choose = (
            partial(step, categorical=recipe.categorical)
            for step in (_encoding.summarise, _encoding.pool_summaries, _encoding.choose_edges)
        )
        by_worker = sorted(self._training, key=cluster.holders)  # Neighbours are pooled first.
        edges = cluster.submit(
            choose, cluster.pooled(pool, [self._on_rows(at, summarise) for at in by_worker])
        )
        sent = cluster.send([targets.of_rows(self._span(at)) for at in self._training])
        merged = cluster.submit(lambda own: own.merged, edges, priority=1, name="merged")
        encoded = {
            at: self._on_rows(at, self._grower.encode, edges, own)
            for at, own in zip(self._training, sent, strict=True)
        }
        least = cluster.pooled(
            _encoding.pool_least_values,
            [
                self._on_rows(at, _encoding.least_values, encoded[at], edges)
                for at in (by_worker if merged.result() else ())
            ],
        )
        codebook = cluster.submit(_encoding.finish_codebook, least, edges)
        pieces = list(encoded.values())
        for future in wait([*pieces, codebook]).done:
            if future.status == "error":
                future.result()
        sizes = cluster.client.nbytes([piece.key for piece in pieces], summary=False)
        return codebook, pieces, sum(sizes.values()) / len(targets.values)

    def grow(self, targets: Targets, recipe: Recipe, report: Report = no_report) -> Forest:
        """Trees that have arrived are kept, whatever the cluster loses."""
        done: list[FinishedTrees] = []

        def grow_the_rest() -> None:
            trees = range(sum(each.forest.n_trees for each in done), len(recipe.seeds))
            for finished in self._grow_in_rounds(targets, recipe, trees):
                done.append(finished)
                if finished.warning:
                    gpu.warn_once(*finished.warning)
                report(finished.forest.n_trees)

        self._cluster.retrying(grow_the_rest, done.__len__)
        self._ran_on = done[0].ran_on
        return Forest.join(done.pop(0).forest for _ in range(len(done)))

    def _grow_in_rounds(
        self, targets: Targets, recipe: Recipe, trees: range
    ) -> Iterator[FinishedTrees]:
        cluster, always = self._cluster, targets.extreme_rows()
        pieces: list[Future] = []
        if recipe.sampled_tables:  # Small samples travel as floats, and are encoded on arrival.
            codebook, row_bytes = None, 8.0 * recipe.sampled_tables.n_columns
        else:
            codebook, pieces, row_bytes = cluster.held(
                "codes", partial(self._encode, targets), targets
            )
        load = WorkerLoad(recipe.for_planning(), row_bytes, self._settings.max_memory)
        load.check(workers := cluster.workers())
        takes_all = bool(pieces) and load.wants_whole_table(workers)
        sampler = cluster.shared("sampler", recipe.sampler)  # It may be as long as the table.

        def take_rows(number: int, rows: Future) -> Future:
            if not pieces:
                return self._on_rows(self._training[number], host_rows, rows)
            near = cluster.holders(self._training[number])
            return cluster.submit(Piece.rows, pieces[number], rows, near=near)

        def start(own: Recipe, address: str) -> Future:
            grow, near = partial(self._grower.grow, own), [address]
            if takes_all:
                return cluster.submit(grow, pieces, codebook, sampler, near=near)
            draw = partial(ListedDraws.of, seeds=own.seeds, always=always)
            drawn = cluster.submit(draw, sampler, near=near)
            divide = partial(_tasks.rows_by_partition, bounds=np.unique(self._bounds))
            rows = cluster.items(
                cluster.submit(divide, drawn, near=near), len(self._training), near
            )
            taken = list(itertools.starmap(take_rows, enumerate(rows)))
            return cluster.submit(grow, taken, codebook, drawn, near=near, priority=-1)

        return grow_in_rounds(cluster, load, trees, start, not takes_all)

    def map(
        self, job: Step[Result], forest: Forest, bags: Sequence[Bags] = (), every_row: bool = False
    ) -> list[Result]:
        if every_row and self.kept is not None:
            whole = copy.copy(self)
            whole._keep(None)
            return whole.map(job, forest, bags)
        cluster = self._cluster

        def run() -> list[Result]:
            packed, shared = list(self._pack_bags(bags)), cluster.send([(job, forest)])[0]
            each = []
            for at in self._training:
                task = partial(_tasks.run_job, self._settings, int(self._bounds[at]))
                each.append(self._on_rows(at, task, shared, [own[at] for own in packed]))
            return cluster.client.gather(each)

        return cluster.retrying(run)

    def _pack_bags(self, bags: Sequence[Bags]) -> Iterator[list[Future]]:
        """Draw each tree's sample once, and yield its bits for every partition."""
        cluster, workers = self._cluster, self._cluster.workers()
        turns = itertools.cycle(workers)
        for trees, seeds, sampler in bags:
            (shared,) = cluster.send([sampler])
            for own in even_slices(len(seeds), _BAG_BITS_PER_TASK // self.n_rows, len(workers)):
                near = [next(turns).address]
                task = partial(self._grower.pack_bags, trees[own], seeds[own], self._bounds)
                yield cluster.items(cluster.submit(task, shared, near=near), len(self._masks), near)

    def describe_fit(self) -> None:
        self._model._describe_fit(*self._ran_on)

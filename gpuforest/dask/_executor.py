"""A cluster as the site of a fit. Each arrow is a set of tasks.

partitions --sketch--> schema --summarise--> codebook --encode--> pieces
pieces --pick the drawn rows, or take all--> ranges of trees --join here--> forest
partitions, forest, bags --> out-of-bag answers
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from dask.utils import funcname
from distributed import wait

from gpuforest._analysis.isolation import Pool, takes_whole_table
from gpuforest._analysis.out_of_bag import (
    Bags,
    bags_of_every_row,
    is_digest_of_fit,
    trees_that_check,
)
from gpuforest._arrays import Array, gpu
from gpuforest._arrays.backend import HOST
from gpuforest._arrays.threads import even_ranges
from gpuforest._estimators.executors import Advance, Executor, RowJob, run_on_host
from gpuforest._estimators.placement import kind_of_fit
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.forest import Forest
from gpuforest._tables.opening import check_size
from gpuforest._tables.rounding import Rounded, find_rounded
from gpuforest._tables.sketches import Request, TableSketch, learn_schema, pool_sketches
from gpuforest._training.recipe import Recipe, Targets
from gpuforest._training.scaling import extreme_rows
from gpuforest.dask import _draws, _tasks, _values
from gpuforest.dask._pieces import Piece
from gpuforest.dask._predicting import for_partitions
from gpuforest.dask._rounds import Load, grow_in_rounds
from gpuforest.dask._spread import Future, Spread
from gpuforest.dask._tasks import Grower, Grown, Settings, Weighted

_BAG_BITS_PER_TASK = 2**28
_PARTITIONS_SAMPLED = 8
_NO_ROWS = np.empty(0, np.int64)

Start = Callable[[Recipe, str], Future]


class ClusterExecutor(Executor):
    def __init__(self, spread: Spread) -> None:
        self._spread = spread
        self.n_rows = int(spread.bounds[-1])
        if not self.n_rows:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        check_size(self.n_rows, 1)  # Each partition checks its own columns.

    def learn_features(
        self, model: Any, kept: Array | None, earlier: Any, target: Array | None = None
    ) -> None:
        bounds = self._spread.bounds
        self._model, self._settings, self._owner = model, Settings.of(model), type(model).__name__
        self._kept = kept
        self._bounds = bounds if kept is None else np.searchsorted(kept, bounds)
        """Where each partition starts among the kept rows."""
        self._weighted = [Weighted(None)] * (len(bounds) - 1)
        if kept is not None:
            mask = np.zeros(self.n_rows, bool)
            mask[kept] = True
            self._weighted = [Weighted(np.packbits(own)) for own in np.split(mask, bounds[1:-1])]
        self._training = np.flatnonzero(np.diff(self._bounds)).tolist()
        """The partitions that have kept rows."""
        request = Request(model.categorical_features, earlier and earlier._schema, self._owner)
        model._schema = self._spread.patiently(lambda: learn_schema(request, self._sketch, target))
        model._learn_rounding(self._spread.patiently(self._find_rounded), earlier)
        if earlier is not None:
            self._ran_on = earlier.device_, earlier.kernels_

    def _find_rounded(self) -> list[Rounded]:
        n_parts = len(self._training)
        some = np.linspace(0, n_parts - 1, min(n_parts, _PARTITIONS_SAMPLED)).astype(int)
        each = [self._on_rows(self._training[at], find_rounded) for at in some]
        return self._spread.client.gather(each)

    def _sketch(self, request: Request, ranks: Array | None) -> TableSketch:
        spread, each = self._spread, []
        shared = spread.send([request])[0]  # An earlier schema may be large.
        for at in self._training:
            own = (
                None
                if ranks is None
                else spread.send([ranks[slice(*self._bounds[at : at + 2])]])[0]
            )
            task = partial(_tasks.sketch, weighted=self._weighted[at])
            each.append(
                spread.submit(task, spread.partition(at), shared, own, near=spread.home(at))
            )
        return pool_sketches(spread.client.gather(spread.pooled(pool_sketches, each)))

    def prepare(self, recipe: Recipe, targets: Targets | None = None) -> None:
        kind = kind_of_fit(recipe, targets)
        self._grower = Grower(self._settings, recipe, kind, len(self._spread.workers()))

    def fills_leaves(self, forest: Forest, bags: Bags) -> bool:
        spread, (forest, bags) = self._spread, trees_that_check(forest, bags)
        task = partial(_tasks.digest_of_leaves, settings=self._settings)

        def digests() -> list[int]:
            bits = list(zip(*self._draw_bags(bags, self._bounds), strict=True))
            (trees,) = spread.send([forest])
            each = [self._on_rows(at, task, trees, list(bits[at])) for at in self._training]
            return spread.client.gather(each)

        return is_digest_of_fit(forest, spread.patiently(digests))

    def _on_rows(self, at: int, task: Callable[..., Any], *futures: Future) -> Future:
        """`task` of a partition's kept rows as floats, where the partition lies."""
        spread = self._spread
        bound = partial(_tasks.on_training_rows, task, self._weighted[at], self._owner)
        schema = spread.shared("schema", self._model._schema)
        given = spread.partition(at), schema, *futures
        return spread.submit(bound, *given, near=spread.home(at), name=funcname(task))

    def _encode(self, targets: Targets) -> tuple[Future, list[Future], float]:
        """The codebook, a piece for each training partition, and the mean bytes of a row."""
        spread, recipe = self._spread, self._grower.whole
        summarise, pool, choose = (
            partial(step, categorical=recipe.categorical)
            for step in (_values.summarise, _values.pool_summaries, _values.choose_edges)
        )
        by_home = sorted(self._training, key=spread.home)  # Neighbours are pooled first.
        edges = spread.submit(
            choose, spread.pooled(pool, [self._on_rows(at, summarise) for at in by_home])
        )
        spans = [slice(*self._bounds[at : at + 2]) for at in self._training]
        sent = spread.send([targets.of_rows(span) for span in spans])
        any_merged = spread.submit(_values.Edges.has_merged_codes, edges, priority=1)
        encoded = {
            at: self._on_rows(at, self._grower.encode, edges, own)
            for at, own in zip(self._training, sent, strict=True)
        }
        least = spread.pooled(
            _values.pool_least_values,
            [
                self._on_rows(at, _tasks.least_values, encoded[at], edges)
                for at in (by_home if any_merged.result() else ())
            ],
        )
        codebook = spread.submit(_values.finish_codebook, least, edges)
        pieces = list(encoded.values())
        for future in wait([*pieces, codebook]).done:
            if future.status == "error":
                future.result()
        sizes = spread.client.nbytes([piece.key for piece in pieces], summary=False)
        return codebook, pieces, sum(sizes.values()) / len(targets.values)

    def _draw(
        self, drawer: Future, sampling: Future, recipe: Recipe, always: Array, address: str
    ) -> tuple[Future, list[Future]]:
        """The samples of some trees, and their rows within each training partition."""
        spread, near = self._spread, [address]
        draw = partial(_draws.draw, seeds=recipe.seeds, always=always)
        drawn = spread.submit(draw, drawer, sampling, near=near)
        cut = partial(_draws.rows_by_partition, bounds=np.unique(self._bounds))
        return drawn, spread.items(spread.submit(cut, drawn, near=near), len(self._training), near)

    def grow(self, targets: Targets, recipe: Recipe, advance: Advance) -> Forest:
        return self._grow_from_codes(targets, recipe, advance, None)

    def _grow_from_codes(
        self, targets: Targets, recipe: Recipe, advance: Advance, pool: Pool | None
    ) -> Forest:
        spread, n_rows, always = self._spread, len(targets.values), extreme_rows(targets)
        grow = self._grower.grow if pool is None else self._grower.isolate_from_codes
        drawer = _draws.Bootstrap(n_rows) if pool is None else pool._replace(kept=None)
        planned = recipe.for_planning()  # Groups are as long as the table, so no task carries them.

        def plan() -> tuple[Load, Start, bool]:
            codebook, pieces, row_bytes = spread.held("codes", lambda: self._encode(targets))
            load, workers = (
                Load(planned, n_rows, row_bytes, self._settings.max_memory),
                spread.workers(),
            )
            load.check(workers)
            sampling = spread.shared("sampling", recipe.sampling)

            def with_all_rows(own: Recipe, address: str) -> Future:
                return spread.submit(partial(grow, own), pieces, codebook, sampling, near=[address])

            def with_drawn_rows(own: Recipe, address: str) -> Future:
                shared = spread.shared("drawer", drawer)
                drawn, rows = self._draw(shared, sampling, own, always, address)
                picked = [
                    spread.submit(Piece.rows, piece, wanted, near=spread.home(at))
                    for at, piece, wanted in zip(self._training, pieces, rows, strict=True)
                ]
                task = partial(grow, own)
                return spread.submit(task, picked, codebook, drawn, near=[address], priority=-1)

            if pool is None and load.wants_whole_table(workers):
                return load, with_all_rows, False
            return load, with_drawn_rows, True

        return self._collect(plan, advance)

    def grow_isolation_trees(self, pool: Pool, recipe: Recipe, advance: Advance) -> Forest:
        if takes_whole_table(pool, recipe):
            rows = np.arange(pool.n_rows) if pool.kept is None else pool.kept
            targets = Targets(rows.astype(np.float64), None, 0)
            return self._grow_from_codes(targets, recipe, advance, pool)
        spread = self._spread

        # Small samples are encoded among themselves, so their rows travel as floats.
        def start(own: Recipe, address: str) -> Future:
            drawer = spread.shared("drawer", pool._replace(kept=None))
            sampling = spread.shared("sampling", recipe.sampling)
            drawn, rows = self._draw(drawer, sampling, own, _NO_ROWS, address)
            picked = [
                self._on_rows(at, _tasks.floats_of_rows, wanted)
                for at, wanted in zip(self._training, rows, strict=True)
            ]
            task, given = (
                partial(self._grower.isolate_from_floats, own),
                spread.shared("pool", pool),
            )
            return spread.submit(task, picked, given, drawn, near=[address], priority=-1)

        load = Load(recipe, pool.n_rows, 8 * pool.n_columns, self._settings.max_memory)
        return self._collect(lambda: (load, start, True), advance)

    def _collect(self, plan: Callable[[], tuple[Load, Start, bool]], advance: Advance) -> Forest:
        """Trees that have arrived are kept, whatever the cluster loses."""
        done: list[Grown] = []

        def grow_the_rest() -> None:
            load, start, picks_rows = plan()
            trees = range(sum(grown.forest.n_trees for grown in done), len(load.recipe.seeds))
            for grown in grow_in_rounds(self._spread, load, trees, start, picks_rows):
                done.append(grown)
                if grown.warning:
                    gpu.warn_once(*grown.warning)
                advance(grown.forest.n_trees)

        self._spread.patiently(grow_the_rest, done.__len__)
        self._ran_on = done[0].device, done[0].kernels
        return Forest.join(done.pop(0).forest for _ in range(len(done)))

    def oob_predictions(self, forest: Forest, bags: Bags) -> Array:
        spread, bounds, weighted = self._spread, self._bounds, self._weighted
        if every_row := bags_of_every_row(bags, self._kept):
            bags, bounds, weighted = every_row, spread.bounds, [Weighted(None)] * len(weighted)

        def start() -> list[Future]:
            by_partition = zip(*self._draw_bags(bags, bounds), strict=True)
            schema, (trees,) = spread.shared("schema", self._model._schema), spread.send([forest])
            task = partial(_tasks.oob_predictions, settings=self._settings, owner=self._owner)
            return [
                spread.submit(
                    partial(task, weighted=weighted[at]),
                    *(spread.partition(at), schema, trees, list(bits)),
                    near=spread.home(at),
                )
                for at, bits in enumerate(by_partition)
            ]

        return self._gather_rows(start)

    def _draw_bags(self, bags: Bags, bounds: Array) -> Iterator[list[Future]]:
        """Each tree is drawn once, not once for each partition."""
        spread, workers = self._spread, self._spread.workers()
        turns = itertools.cycle(workers)
        for seeds, sampling in bags:
            (shared,) = spread.send([sampling])
            for part in even_ranges(len(seeds), _BAG_BITS_PER_TASK // self.n_rows, len(workers)):
                near, task = [next(turns).address], partial(self._grower.bags, seeds[part], bounds)
                bits = spread.submit(task, shared, near=near)
                yield spread.items(bits, len(self._weighted), near)

    def describe_fit(self) -> None:
        self._model._describe_fit(PortableKernels(HOST, 1))
        self._model.device_, self._model.kernels_ = self._ran_on

    def run(self, job: RowJob) -> Array:
        spread = self._spread

        def start() -> list[Future]:
            (model,) = spread.send([for_partitions(self._model)])
            return [
                spread.submit(run_on_host, model, job, spread.partition(at), near=spread.home(at))
                for at in range(len(self._weighted))
            ]

        return self._gather_rows(start)

    def _gather_rows(self, start: Callable[[], list[Future]]) -> Array:
        return np.concatenate(self._spread.patiently(lambda: self._spread.client.gather(start())))

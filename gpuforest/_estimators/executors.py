"""Executors: they hold the training rows of a fit, and do all the work that needs those rows.

An estimator decides what to grow, and its executor grows it, in this process or on a Dask cluster.
So an estimator needs no code of its own for a distributed fit.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from gpuforest._analysis import copies
from gpuforest._analysis.out_of_bag import (
    BaggedRows,
    Bags,
    leaf_digest,
    on_whole_table,
    oob_predictions,
    were_grown_on,
)
from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, to_host
from gpuforest._arrays.threads import interruptibly
from gpuforest._estimators.placement import (
    Result,
    is_slow_on_host,
    kind_of_fit,
    place_fit,
    routing_workload,
)
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._tables.matrices import matrix_rows, put_matrix, stack_matrices
from gpuforest._tables.opening import open_table
from gpuforest._tables.profile import measure_columns
from gpuforest._training.planning import memory_budget
from gpuforest._training.recipe import Recipe
from gpuforest._training.targets import Targets
from gpuforest._training.train import Report, no_report, train

Step: TypeAlias = Callable[[BaggedRows], Result]


class Executor(ABC):
    """The rows of one fit. Call `learn_features` first, and `prepare` before any other work."""

    n_rows: int
    kept: Array | None
    """The rows that have a positive weight, or None if all have. Only these are trained on."""

    @abstractmethod
    def learn_features(
        self, model: Any, kept: Array | None, earlier: Any, target: Array | None = None
    ) -> None:
        """Set the model's schema. `target` is that of the kept rows, as numbers."""

    @abstractmethod
    def prepare(self, recipe: Recipe, targets: Targets) -> None:
        """Choose the device for a fit of about this size."""

    @abstractmethod
    def grow(self, targets: Targets, recipe: Recipe, report: Report = no_report) -> Forest:
        """Grow trees on the kept rows. It may be called many times."""

    @abstractmethod
    def map(
        self, job: Step[Result], forest: Forest, bags: Sequence[Bags] = (), every_row: bool = False
    ) -> list[Result]:
        """Run `job` on each partition of the kept rows, or of every row, in order.

        `job` must be picklable and return its result on the host.
        """

    @abstractmethod
    def describe_fit(self) -> None:
        """Set the model's attributes that describe the table, the device and the kernels."""

    def _keep(self, kept: Array | None) -> None:
        self.kept = kept

    def subset(self, rows: Array) -> Self:
        """An executor that trains on only these of the kept rows."""
        subset = copy.copy(self)
        subset._keep(rows if self.kept is None else self.kept[rows])
        return subset

    def oob_predictions(self, forest: Forest, bags: Sequence[Bags]) -> Array:
        """float64 (rows, outputs), for every row."""
        bags = on_whole_table(bags, self.kept, self.n_rows)
        return np.concatenate(self.map(oob_predictions, forest, bags, every_row=True))

    def was_trained_on(self, forest: Forest, bags: Sequence[Bags]) -> bool:
        """Whether the trees of these bags were grown on the kept rows."""
        return were_grown_on(forest, bags, partial(self.map, leaf_digest))

    def find_copies(self, forest: Forest, y: Array) -> Array | None:
        """See `copies.find_copies`."""
        tree = forest.tree(0)  # These jobs use no forest, so they get the smallest.
        return copies.find_copies(
            y,
            lambda: np.concatenate(self.map(_hash_rows, tree)),
            lambda rows: stack_matrices(self.map(partial(_take_rows, rows), tree)),
        )


def _hash_rows(part: BaggedRows) -> Array:
    return copies.row_hashes(part.X)


def _take_rows(rows: Array, part: BaggedRows) -> Array:
    return to_host(matrix_rows(part.X, part.own_rows(rows)))


def open_executor(X: Any) -> Executor:
    return X if isinstance(X, Executor) else LocalExecutor(X)


class LocalExecutor(Executor):
    """A table in this process. If a step leaves a failed GPU for the CPU, later steps do too."""

    def __init__(self, X: Any) -> None:
        self._X, self._table = X, open_table(X)
        self.n_rows = self._table.n_rows

    def learn_features(
        self, model: Any, kept: Array | None, earlier: Any, target: Array | None = None
    ) -> None:
        self._model, self._earlier = model, earlier
        self._keep(kept)
        self._features = model._learn_features(self._X, self._table, kept, earlier, target)

    def _keep(self, kept: Array | None) -> None:
        self.kept = kept
        self._placed: tuple[Backend, Array, Array] | None = None

    def prepare(self, recipe: Recipe, targets: Targets) -> None:
        kind = kind_of_fit(recipe, targets)
        self._placement = place_fit(self._model, self._features, recipe.for_planning(), kind)
        if self._table.backend.is_host:
            measured = measure_columns(self._features.matrix, self.kept)
        else:
            measured = self._placement.run(lambda own: measure_columns(self._matrix(own)))
        self._model._learn_ranges([measured], len(targets.values), self._earlier)

    def _matrix(self, kernels: Kernels, every_row: bool = False) -> Array:
        """The kept rows or every row, on the kernels' backend. They are copied there once."""
        if self._placed is None or self._placed[0] != kernels.backend:
            self._placed, matrix = None, put_matrix(kernels.backend, self._features.matrix)
            self._placed = kernels.backend, self._kept_rows(matrix), matrix
        return self._placed[2] if every_row else self._placed[1]

    def _kept_rows(self, matrix: Array) -> Array:
        return matrix if self.kept is None else matrix_rows(matrix, self.kept)

    def grow(self, targets: Targets, recipe: Recipe, report: Report = no_report) -> Forest:
        reported: list[int] = []

        def count(n_trees: int) -> None:
            reported.append(n_trees)
            report(n_trees)

        def step(kernels: Kernels) -> Forest:
            if reported:  # Those trees were lost with their GPU, or their kernels.
                count(-sum(reported))
            stays = recipe.sampled_tables is not None  # Only the drawn rows go to a GPU.
            X = self._kept_rows(self._features.matrix) if stays else self._matrix(kernels)
            budget = memory_budget(kernels, self._model.max_memory)
            return train(kernels, X, targets, recipe, budget, count).backed_up()

        return self._placement.run(step)

    def map(
        self, job: Step[Result], forest: Forest, bags: Sequence[Bags] = (), every_row: bool = False
    ) -> list[Result]:
        def step(kernels: Kernels) -> Result:
            X = self._matrix(kernels, every_row)
            budget = memory_budget(kernels, self._model.max_memory)
            bagged = BaggedRows(kernels, forest.at(kernels.backend), X, bags, budget)
            is_slow = is_slow_on_host(kernels, self.n_rows * forest.n_trees)
            return interruptibly(lambda: job(bagged), is_slow)

        self._placement.expect(0, forest, self.n_rows * forest.n_outputs)
        return [self._placement.run(step, routing_workload(forest, self.n_rows * forest.n_trees))]

    def run(self, work: Callable[[Kernels, Array, int], Result]) -> Result:
        """Give `work` the kept rows and the memory budget, under the rules of `Placement.run`."""

        def step(kernels: Kernels) -> Result:
            X = self._matrix(kernels)
            return work(kernels, X, memory_budget(kernels, self._model.max_memory))

        return self._placement.run(step)

    def describe_fit(self) -> None:
        self._model._describe_fit(*self._placement.ran_on)

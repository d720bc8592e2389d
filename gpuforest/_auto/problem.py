"""The training set as the components see it: encoded once, and divided into folds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuforest._analysis.out_of_bag import BaggedRows, Bags, oob_predictions
from gpuforest._arrays import Array
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._rules import draws
from gpuforest._tables.matrices import matrix_rows
from gpuforest._training.recipe import Recipe
from gpuforest._training.samplers import Groups, least_hashed
from gpuforest._training.table import Encoded, encode_matrix
from gpuforest._training.targets import Targets
from gpuforest._training.train import Report, no_report, train

# Each random choice has a key of its own, derived from the model's seed.
FOR_FOLDS, FOR_SAMPLES, FOR_TRIALS, FOR_FOREST, FOR_BOOSTING = range(5)

_LARGE_TABLE = 100_000
_ENOUGH_CASES = 2_000
"""With fewer groups, or fewer rows outside the largest class, no table counts as large."""
_VALIDATION_ROWS = 25_000
_VALIDATION_VALUES = 2**21


def key_for(seed: int, purpose: int) -> Array:
    """int64 (1,)"""
    return draws.hashed(draws.scramble(np.array([seed])), np.array([purpose]))


def sample_of(rows: Array, most: int, seed: int) -> Array:
    """At most `most` of the rows, in their order."""
    if len(rows) <= most:
        return rows
    return rows[least_hashed(key_for(seed, FOR_SAMPLES), len(rows), most)]


def _width_of(targets: Targets) -> int:
    return int(np.sum(targets.n_classes)) or len(targets.outputs)


class Folds(NamedTuple):
    """Boosting and the additive model are fitted `n_fits` times, and fit `k` leaves out fold `k`.

    A large table has more folds than fits, because a few of them hold enough validation rows.
    """

    of_row: Array
    n_fits: int
    validation: Array
    """The rows on which components are compared. Each is left out of exactly one fit."""

    @classmethod
    def of(cls, targets: Targets, groups: Groups | None, seed: int) -> "Folds":
        """A group stays in one fold. Without groups, the folds are stratified by class."""
        n_rows = len(targets.values)
        n_units = n_rows if groups is None else groups.n_groups
        n_rare = n_rows  # The rows outside the largest class.
        if targets.n_classes:
            n_rare = max(1, n_rows - int(np.bincount(targets.values.astype(np.int64)).max()))
        scarcity = max(_LARGE_TABLE / n_rows, _ENOUGH_CASES / min(n_units, n_rare))
        n_folds = min(n_units, 5 if scarcity > 1 else 10)
        n_fits = min(n_folds, math.ceil(scarcity))
        keys = [draws.hashed(key_for(seed, FOR_FOLDS), np.arange(n_units))]
        if targets.n_classes and groups is None:
            keys.append(targets.values)
        fold = np.empty(n_units, np.int64)
        fold[np.lexsort(keys)] = np.arange(n_units) % n_folds
        of_row = fold if groups is None else fold[groups.of_row]
        most = max(_VALIDATION_ROWS, _ENOUGH_CASES * n_rows // n_rare)
        most = min(most, max(100, _VALIDATION_VALUES // _width_of(targets)))
        return cls(of_row, n_fits, sample_of(np.flatnonzero(of_row < n_fits), most, seed))


@dataclass(frozen=True)
class Problem:
    shape: tuple[int, int]
    targets: Targets
    groups: Groups | None
    categorical: tuple[int, ...]
    seed: int
    # `on` sets the rest, once the device has been chosen.
    kernels: Any = None
    X: Array = None
    """On the kernels' backend, or a CSR array."""
    budget: int = 0
    report: Report = no_report

    def on(self, kernels: Kernels, X: Array, budget: int, report: Report) -> "Problem":
        return replace(self, kernels=kernels, X=X, budget=budget, report=report)

    @property
    def n_rows(self) -> int:
        return self.shape[0]

    @property
    def n_units(self) -> int:
        """The number of groups, or of rows, that trees draw from."""
        return self.n_rows if self.groups is None else self.groups.n_groups

    @property
    def is_classification(self) -> bool:
        return bool(self.targets.n_classes)

    @property
    def width(self) -> int:
        """The number of scores in a row: one for each class or output."""
        return _width_of(self.targets)

    @cached_property
    def encoded(self) -> Encoded:
        return encode_matrix(self.kernels, self.X, self.categorical, self.budget)

    @cached_property
    def folds(self) -> Folds:
        return Folds.of(self.targets, self.groups, self.seed)

    @cached_property
    def unit(self) -> float:
        """What 1.0 stands for in `truth`, and so in every score during the fit."""
        return self.targets.rescaled()[1].target

    @cached_property
    def weights(self) -> Array:
        """The rows' weights, scaled to sum to the effective number of rows."""
        if (weights := self.targets.rescaled()[0].weights) is None:
            return np.ones(self.n_rows)
        weights = weights / weights.max()
        return weights * (weights.sum() / np.square(weights).sum())

    def truth(self, rows: Array | slice) -> Array:
        """float64 (rows, width): one-hot classes, or targets in units of `unit`."""
        values = self.targets.outputs.T[rows]
        return (
            1.0 * (values == np.arange(self.width))
            if self.is_classification
            else values / self.unit
        )

    @cached_property
    def mean(self) -> Array:
        """The weighted mean of `truth`. Half a row is added to each class, so none is zero."""
        if not self.is_classification:
            return np.average(self.truth(slice(None)), axis=0, weights=self.weights)
        totals = np.bincount(self.targets.values.astype(np.int64), self.weights, self.width) + 0.5
        return totals / totals.sum()

    @property
    def baseline(self) -> Array:
        """The scores of a model that ignores the features."""
        return np.log(self.mean) if self.is_classification else self.mean

    def sample(self, most_rows: int) -> "Problem":
        if self.n_rows <= most_rows:
            return self
        rows = sample_of(np.arange(self.n_rows), most_rows, self.seed)
        groups = self.groups and Groups.of(self.groups.of_row[rows], None)
        X, targets = matrix_rows(self.X, rows), self.targets.of_rows(rows)
        return replace(self, shape=X.shape, X=X, targets=targets, groups=groups)

    def max_features(self, fraction: float) -> int:
        """A fraction of the columns, kept within one to five times their square root."""
        n_columns = self.shape[1]
        root = math.isqrt(n_columns)
        return min(max(round(fraction * n_columns), root), 5 * root)

    def grow(self, recipe: Recipe, targets: Targets) -> Forest:
        return train(self.kernels, self.encoded, targets, recipe, self.budget, self.report)

    def validate(self, forest: Forest, bags: list[Bags]) -> Array:
        """The validation rows' out-of-bag predictions, or `mean` for a row that has none."""
        rows, forest = self.folds.validation, forest.at(self.kernels.backend)
        bagged = BaggedRows(self.kernels, forest, matrix_rows(self.X, rows), bags, self.budget)
        predictions = oob_predictions(bagged._replace(bags=bagged.bags_of(rows))) / self.unit
        return np.where(np.isnan(predictions), self.mean, predictions)

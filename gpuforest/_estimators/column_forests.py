"""A forest for each column of an encoded table, and the sweeps that fill the table with them."""

import itertools
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, to_host
from gpuforest._estimators.executors import LocalExecutor
from gpuforest._estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from gpuforest._estimators.placement import place_prediction
from gpuforest._estimators.tasks import Classifier
from gpuforest._kernels.contract import Kernels
from gpuforest._model.schema import Column, Schema
from gpuforest._prediction import best_classes, mean_predictions
from gpuforest._tables.encoding import NEARLY_ALL, ROWS_FOR_A_WARNING
from gpuforest._tables.features import Features

MOST_CLASSES = 500
"""A forest's cost rises with its classes, and the rarest categories are seldom the best guess."""
_FEWEST_TO_SPLIT, _ROWS_FOR_EACH_MORE = 8, 1000
_UNUSED = Column("empty")


class ColumnForest(NamedTuple):
    at: int
    """The column's position."""
    model: Any
    """Predicts the encoded column from the whole matrix, and never splits on that column."""
    least: float
    greatest: float
    """The range of the training values, which rounding in a mean must not leave."""
    cells: list[Any]
    """A training cell for each of the model's classes, or one that shows the column's type."""


class EncodedExecutor(LocalExecutor):
    """A matrix that is already encoded by a schema."""

    def __init__(self, matrix: Array, schema: Schema) -> None:
        super().__init__(matrix)
        self._schema = schema

    def learn_features(
        self, model: Any, kept: Array | None, earlier: Any, target: Array | None = None
    ) -> None:
        self._model, self._earlier, model._schema = model, earlier, self._schema
        self._keep(kept)
        self._features = Features(self._X, HOST)


class TrainingTable:
    """The rows that have a weight, as a float64 matrix on the host."""

    def __init__(self, schema: Schema, X: Array, weights: Array | None, groups: Array | None):
        self.X, self._weights, self._groups = X, weights, groups
        self._unused = [at for at, own in enumerate(schema.columns) if _is_unusable(own, X[:, at])]
        columns = (_UNUSED if at in self._unused else own for at, own in enumerate(schema.columns))
        self._schema = Schema(schema.names, tuple(columns))
        order = np.argsort(np.isnan(X).sum(axis=0)[: len(schema.columns)], kind="stable").tolist()
        self.targets = [at for at in order if at not in self._unused and len(self.rows_for(at))]
        """The columns that get a forest, from the fewest missing cells to the most."""

    def rows_for(self, at: int) -> Array:
        """The rows from which a column is learnt."""
        rows = np.flatnonzero(np.isfinite(self.X[:, at]))
        if len(self._schema.columns[at].categories) <= MOST_CLASSES:
            return rows
        codes = self.X[rows, at].astype(np.int64)
        weights = None if self._weights is None else self._weights[rows]
        commonest = np.argsort(-np.bincount(codes, weights), kind="stable")[:MOST_CLASSES]
        return rows[np.isin(codes, commonest)]

    def fit(
        self, at: int, filled: Array, backend: Backend, settings: dict[str, Any]
    ) -> ColumnForest:
        """Learn a column from the others, as they stand in `filled`. This leaves `cells` empty."""
        rows = self.rows_for(at)
        X, y = filled[rows], self.X[rows, at]
        X[:, [at, *self._schema.calendar_of(at), *self._unused]] = np.nan
        weights = None if self._weights is None else self._weights[rows]
        groups = None if self._groups is None else self._groups[rows]
        if groups is not None and groups.min() == groups.max():
            groups = None
        has_classes = bool(self._schema.columns[at].categories)
        kind = ExtraTreesClassifier if has_classes else ExtraTreesRegressor
        model = kind(bootstrap=groups is not None, **settings)
        if model.min_samples_split == "auto":
            model.min_samples_split = max(_FEWEST_TO_SPLIT, len(rows) // _ROWS_FOR_EACH_MORE)
        if isinstance(model.max_samples, Integral):  # Each column has its own number of rows.
            n_units = len(rows) if groups is None else len(np.unique(groups))
            model.max_samples = min(int(model.max_samples), n_units)
        executor = EncodedExecutor(backend.put(X), self._schema)
        model.fit(executor, y.astype(np.int64) if has_classes else y, weights, groups)
        return ColumnForest(at, model, float(y.min()), float(y.max()), [])


def _is_unusable(column: Column, values: Array) -> bool:
    """Whether the column is empty, or its categories are nearly all different, as IDs are."""
    n_known = int(np.count_nonzero(~np.isnan(values)))
    if not column.categories or n_known < ROWS_FOR_A_WARNING:
        return not n_known
    return column.kind == "category" and len(column.categories) >= NEARLY_ALL * n_known


def fill(
    owner: Any, X: Array, backend: Backend, *stages: tuple[Sequence[ColumnForest], int]
) -> Array:
    """A copy of the matrix, in which each stage's forests have made their number of sweeps.

    A sweep predicts the missing cells column by column, from the latest values of the others. No
    row affects another. `owner` has the settings that place the work.
    """
    filled, missing = X.copy(), np.isnan(X)
    for forests, n_sweeps in stages:
        # A row's only missing cell would come out the same in every sweep.
        has_several = missing[:, [own.at for own in forests]].sum(axis=1) > 1
        for sweep, own in itertools.product(range(n_sweeps), forests):
            if len(rows := np.flatnonzero(missing[:, own.at] & (has_several | (sweep == 0)))):
                predicted = _predict(owner, own.model, backend.put(filled[rows]))
                filled[rows, own.at] = predicted.clip(own.least, own.greatest)
    return filled


def _predict(owner: Any, model: Any, X: Array) -> Array:
    def work(kernels: Kernels) -> Array:
        placed = kernels.backend.put(X)
        if isinstance(model, Classifier):
            best = best_classes(kernels, model._forest, placed, model.n_classes_)[0]
            return model.classes_[to_host(best)]
        return to_host(mean_predictions(kernels, model._forest, placed))[:, 0]

    return place_prediction(owner, Features(X, HOST), model._forest).run(work)

"""Filling missing cells with forests, after Stekhoven and Bühlmann's missForest (2012)."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, backend_of, to_host
from gpuforest._estimators import parameters
from gpuforest._estimators.base import TableEstimator
from gpuforest._estimators.calls import progress_bar
from gpuforest._estimators.column_forests import ColumnForest, TrainingTable, fill
from gpuforest._estimators.recipes import seed_from
from gpuforest._estimators.report import Section
from gpuforest._estimators.summary import column_sections, settings_section, training_section
from gpuforest._model.schema import Column
from gpuforest._rules.draws import tree_seeds
from gpuforest._tables.cells import Cells, as_coded
from gpuforest._tables.decoding import cells_like
from gpuforest._tables.features import Features, add_calendars, encode_table, learn_features
from gpuforest._tables.formatting import show_value
from gpuforest._tables.groups import read_groups
from gpuforest._tables.matching import match_columns
from gpuforest._tables.matrices import is_sparse
from gpuforest._tables.messages import AboutColumn
from gpuforest._tables.opening import Table, open_table
from gpuforest._tables.profile import measure_columns
from gpuforest._tables.seasonality import with_calendars_for_each_column
from gpuforest._tables.targets import read_weights
from gpuforest._tables.writing import cells_at, in_order, open_editable, with_cells

_DRAFT_TREES, _DRAFT_SWEEPS = 10, 2
_PASSED_ON = (
    *("max_features", "min_samples_split", "min_samples_leaf", "max_depth", "max_samples"),
    *("n_jobs", "device", "kernels", "max_memory"),
)


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Fills missing numbers, categories, booleans and dates, with a forest for each column.

    {sections}
    """

    _parameters = parameters.IMPUTER_PARAMETERS
    _drafts: tuple[ColumnForest, ...]
    """Small forests that learnt from the table with its missing cells, and give a first guess."""
    _forests: tuple[ColumnForest, ...]
    """Forests that learnt from the table with those guesses. Both are in the order of a sweep."""

    def __init__(
        self,
        n_estimators: int = 60,
        *,
        n_sweeps: int = 2,
        max_features: str | float | None = 0.5,
        max_depth: int | None = None,
        min_samples_split: str | float = "auto",
        min_samples_leaf: float = 1,
        max_samples: float | None = None,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_forests")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow a forest for each column, whether or not it has missing cells. `y` is ignored.

        A row of zero `sample_weight` has no effect. With `groups`, each tree draws whole groups.
        """
        return self._fit_whole(X, None, sample_weight, groups)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any) -> None:
        table = _open_dense(X)
        weights = read_weights(sample_weight, table.n_rows)
        codes = read_groups(groups, table.n_rows)
        editable = open_editable(X)
        kept = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
        self._schema, features = learn_features(
            table, self.categorical_features, None if weights is None else kept
        )
        matrix = _on_host(features)[kept]
        _, self._profile = measure_columns(matrix)
        by_row = [None if own is None else own[kept] for own in (weights, codes)]
        training = TrainingTable(self._schema, matrix, *by_row)
        if self.calendar_features:
            self._schema = with_calendars_for_each_column(self._schema, matrix, training.targets)
        if self._schema.calendar:
            matrix = _on_host(add_calendars(self._schema, table, features))[kept]
            training = TrainingTable(self._schema, matrix, *by_row)

        self._grow(training, backend_of(features.matrix))
        for at, model, *_, cells in self._forests:
            rows = training.rows_for(at)
            cells += cells_at(editable.column(at), kept[rows[_examples(model, matrix[rows, at])]])
        ran_on = [(own.model.device_, own.model.kernels_) for own in self._forests]
        self._describe_fit(*ran_on[-1] if ran_on else ("cpu", "portable"))

    def _grow(self, training: TrainingTable, backend: Backend) -> None:
        X = training.X
        seeds = tree_seeds(seed_from(self.random_state), 2 * X.shape[1]).reshape(2, -1).tolist()
        settings = {name: getattr(self, name) for name in _PASSED_ON}
        incomplete = [at for at in training.targets if np.isnan(X[:, at]).any()]
        n_trees = int(self.n_estimators)
        n_draft_trees = min(_DRAFT_TREES, n_trees)
        total = n_draft_trees * len(incomplete) + n_trees * len(training.targets)
        with progress_bar(total, "tree", bool(self.verbose)) as report:

            def grow(at: int, filled: Array, n_estimators: int, seed: int) -> ColumnForest:
                own = settings | {"n_estimators": n_estimators, "random_state": seed}
                forest = training.fit(at, filled, backend, own)
                report(n_estimators)
                return forest

            self._drafts = tuple(grow(at, X, n_draft_trees, seeds[0][at]) for at in incomplete)
            filled = fill(self, X, backend, (self._drafts, _DRAFT_SWEEPS))
            self._forests = tuple(
                grow(at, filled, n_trees, seeds[1][at]) for at in training.targets
            )

    def _drop_copies(self) -> None:
        for draft in self._drafts:  # The other forests have not predicted since their own fit.
            draft.model._drop_copies()

    def transform(self, X: Any) -> Any:
        """A copy of `X` with its missing cells filled, in the same library and types.

        A known cell never changes, and no row affects another. A list of rows gives an array.
        """
        self._check_fitted()
        parameters.check(self)
        table = _open_dense(X)
        editable, forests = open_editable(X), {own.at: own for own in self._forests}
        positions = match_columns(self._schema, table, type(self).__name__)
        features = encode_table(self._schema, table, positions)
        matrix, backend = _on_host(features), backend_of(features.matrix)
        stages = (self._drafts, _DRAFT_SWEEPS), (self._forests, int(self.n_sweeps))
        filled = fill(self, matrix, backend, *stages)
        new = {}
        for at, (column, position) in enumerate(zip(self._schema.columns, positions, strict=True)):
            rows = np.flatnonzero(np.isnan(matrix[:, at]))
            if len(rows) and (column.categories or at not in forests):
                with table.backend.made_current():
                    rows = _blank_rows(column, table.read(position))
            if len(rows) and at in forests:
                numbers, chosen = np.unique(filled[rows, at], return_inverse=True)
                cells = _cells_for(forests[at], column, numbers)
                new[position] = with_cells(editable.column(position), rows, cells, chosen)
            elif len(rows):
                AboutColumn(table.names, position).warn(f"is not filled: {_why_not(column)}.")
        result = editable.copy_with(new)
        return in_order(result, positions) if self._renames_columns() else result

    def _renames_columns(self) -> bool:
        """Whether scikit-learn will label the result with the training columns, by position."""
        chosen = getattr(self, "_sklearn_output_config", {})
        return chosen.get("transform", get_config()["transform_output"]) != "default"

    def _summary_sections(self) -> list[Section]:
        forests, rows = {own.at: own.model for own in self._forests}, []
        for at, name in enumerate(map(show_value, self._schema.labels)):
            column = self._schema.columns[at]
            if at not in forests:
                rows.append((name, "", f"Nothing: {_why_not(column)}"))
                continue
            model, n_leaves = forests[at], int(forests[at]._forest.routes.first_leaf[-1])
            how = f"One of {model.n_classes_:,} categories" if column.categories else "A mean"
            rows.append((name, f"{n_leaves:,}", how))
        return [
            settings_section(self),
            training_section(self),
            Section("Forests", rows, ("Column", "Leaves", "Filled with")),
            *column_sections(self._schema, self._profile),
        ]


def _open_dense(X: Any) -> Table:
    table = open_table(X)
    if is_sparse(table.matrix):
        raise TypeError(
            "ForestImputer does not take sparse input, whose absent cells are zeros and not "
            "missing. Pass X.toarray(), with NaN in the missing cells."
        )
    return table


def _on_host(features: Features) -> Array:
    return np.asarray(to_host(features.matrix), np.float64)


def _examples(model: Any, values: Array) -> Array:
    """The first row of each class, or one row, which has a fraction if any has."""
    if hasattr(model, "classes_"):
        return np.unique(values, return_index=True)[1]
    return np.argmax(values != np.floor(values), keepdims=True)


def _blank_rows(column: Column, cells: Cells) -> Array:
    """The rows with no value. Among categories, a marker such as "N/A" may be a value."""
    codes, values, *_ = as_coded(cells)
    is_blank = [value is None or value in column.stray_set for value in values]
    return np.flatnonzero(np.array([*is_blank, True])[to_host(codes)])


def _cells_for(forest: ColumnForest, column: Column, numbers: Array) -> list[Any]:
    if column.categories:
        return [forest.cells[at] for at in forest.model.classes_.searchsorted(numbers)]
    return cells_like(forest.cells[0], column, numbers)


def _why_not(column: Column) -> str:
    if column.categories:
        return "its training values were nearly all different, as IDs are"
    return "training had no finite value for it"

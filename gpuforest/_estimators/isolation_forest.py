"""Outliers, as the rows that random splits soon set apart."""

from collections.abc import Collection
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from sklearn.base import OutlierMixin

from gpuforest._analysis.out_of_bag import BaggedRows
from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._estimators import parameters
from gpuforest._estimators.decision_tree import DecisionTreeRegressor
from gpuforest._estimators.ensemble import Ensemble, FitRecord
from gpuforest._estimators.executors import open_executor
from gpuforest._estimators.recipes import column_count, make_sampler
from gpuforest._estimators.report import Section
from gpuforest._estimators.tasks import shaped_like_y
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._model.schema import Schema
from gpuforest._prediction import mean_predictions, tree_means
from gpuforest._recipes.isolation import (
    IsolationSampler,
    expected_path_length,
    isolation_recipe,
    with_leaves_for_new,
)
from gpuforest._tables.groups import read_groups
from gpuforest._tables.messages import warn
from gpuforest._tables.targets import read_weights
from gpuforest._training.recipe import Recipe
from gpuforest._training.sampled_tables import SampledTables
from gpuforest._training.targets import Targets

_AUTO_DRAWS = 256
_ROWS_PER_CATEGORY = 10
"""With this many, at most about a tenth of later rows bring a new category by chance."""


class IsolationForest(OutlierMixin, Ensemble):
    """Scores each row by how few random splits it takes to set it apart.

    {sections}
    """

    _attributes = """
    max_samples_ : int
        The draws for each tree.
    offset_ : float
        The score below which a row is an outlier.
    estimators_features_ : list of ndarray
        The columns that each tree may split on.
    """
    _parameters = parameters.ISOLATION_PARAMETERS
    _tree_class = DecisionTreeRegressor

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: str | float = "auto",
        contamination: str | float = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the trees. `y` is ignored, and a row is drawn in proportion to its weight.

        `groups` is checked and changes nothing: no result is out of bag, and path lengths compare
        only between samples of one size.
        """
        return self._fit_whole(X, y, sample_weight, groups)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any) -> None:
        seeds, executor = self._new_seeds(earlier), open_executor(X)
        read_groups(groups, executor.n_rows)
        weights, kept = read_weights(sample_weight, executor.n_rows), None
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            weights = weights[kept]
        executor.learn_features(self, kept, earlier)
        targets = Targets.none(executor.n_rows if kept is None else len(kept))
        sampler, tables = self._sampler(len(targets.values), kept, weights), self._tables()
        recipe = isolation_recipe(seeds, sampler, tables)
        executor.prepare(recipe, targets)
        if len(seeds):
            self._grow(executor, targets, FitRecord(recipe, tables))

        self.max_samples_ = self._fits[-1].recipe.sampler.n_draws
        # The trees of a warm start may have samples of different sizes.
        recipes = [record.recipe for record in self._fits]
        sizes = np.concatenate([np.full(len(r.seeds), r.sampler.n_draws) for r in recipes])
        self._usual_length = float(expected_path_length(sizes).mean())
        self.offset_ = -0.5
        if self.contamination != "auto":
            lengths = np.concatenate(executor.map(_path_lengths_on_host, self._forest))
            self.offset_ = float(
                np.percentile(self._scores_of(lengths), 100.0 * self.contamination)
            )
        executor.describe_fit()

    def _finished(self, forest: Forest, recipe: Recipe) -> Forest:
        """Make a new category unusual, in the columns that have many rows for each category."""
        n_rows = recipe.sampler.n_rows
        columns = list(self._schema.columns)
        n_categories = np.zeros(self._schema.n_encoded, np.int64)
        for at, column in self._schema.special.items():
            if 0 < len(column.categories) * _ROWS_PER_CATEGORY <= n_rows and not column.is_strict:
                n_categories[at] = len(column.categories)
                columns[at] = replace(column, isolates_new=True)
        if not n_categories.any():
            return forest
        self._schema = Schema(self._schema.names, tuple(columns))
        return with_leaves_for_new(forest, n_categories)

    def _sampler(self, n_rows: int, kept: Array | None, weights: Array | None) -> IsolationSampler:
        wanted = min(_AUTO_DRAWS, n_rows) if self.max_samples == "auto" else self.max_samples
        if wanted > n_rows:
            warn(
                f"X has only {n_rows} rows, so max_samples will be set to n_samples for "
                f"estimation, in place of {wanted}."
            )
            wanted = n_rows
        n_draws = make_sampler(wanted, bool(self.bootstrap), n_rows).n_draws
        is_even = weights is None or weights.min() == weights.max()
        chances = None if weights is None or is_even else weights / weights.max()
        return IsolationSampler(n_rows, n_draws, bool(self.bootstrap), None, kept, chances)

    def _tables(self) -> SampledTables:
        n_columns = len(self._schema.columns)
        if isinstance(self.max_features, Integral) and int(self.max_features) > n_columns:
            raise ValueError(f"max_features={self.max_features}, but X has {n_columns} columns.")
        n_categories = {
            at: len(self._schema.columns[at].categories) for at in self._schema.categorical
        }
        per_tree = column_count(self.max_features, n_columns)
        dated = self._schema.sources[n_columns:]
        return SampledTables(n_columns, per_tree, n_categories, tuple(dated.tolist()))

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns that each tree may split on. Every tree still takes the whole of `X`."""
        self._check_fitted()
        return [tables.columns(s) for recipe, tables in self._fits for s in recipe.seeds[:, None]]

    def _own_sections(self) -> list[Section]:
        rows = [
            ("Rows per tree", f"{self.max_samples_:,}"),
            ("Threshold", f"A row is an outlier if score_samples is below {self.offset_:.4g}"),
        ]
        return [Section("Anomalies", rows)]

    def _scores(self, kernels: Kernels, forest: Forest, X: Array) -> Array:
        return self._scores_of(mean_predictions(kernels, forest, X)[:, 0])

    def _scores_of(self, lengths: Array) -> Array:
        xp = backend_of(lengths).xp
        if not self._usual_length:  # Samples of one row say nothing either way.
            return xp.full_like(lengths, -0.5)
        # Rounding in the sum over trees must not make outliers of rows of just the usual length.
        ratio = lengths / self._usual_length
        return xp.where(abs(ratio - 1.0) < 1e-12, -0.5, -(2.0**-ratio))

    def _margins(self, kernels: Kernels, forest: Forest, X: Array) -> Array:
        return self._scores(kernels, forest, X) - self.offset_

    def _labels(self, kernels: Kernels, forest: Forest, X: Array) -> Array:
        xp = kernels.backend.xp
        return 1 - 2 * xp.astype(self._margins(kernels, forest, X) < 0.0, xp.int64)

    def score_samples(self, X: Any) -> Array:
        """A score between -1 and 0 for each row. The lower it is, the more unusual the row."""
        return self._run(self._scores, X)

    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`: negative for outliers."""
        return self._run(self._margins, X)

    def predict(self, X: Any) -> Array:
        """-1 for an outlier, and 1 for any other row."""
        return self._run(self._labels, X)

    def predict_trees(self, X: Any) -> Array:
        """Each row's path length in each tree, as (rows, trees)."""
        return self._run(tree_means, X, shaped_like_y, results_per_tree=1)


def _path_lengths_on_host(part: BaggedRows) -> Array:
    return to_host(mean_predictions(part.kernels, part.forest, part.X)[:, 0])

"""What trees and forests that learn a target share."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from gpuforest._analysis.importances import impurity_importances
from gpuforest._arrays import Array
from gpuforest._estimators.base import BaseTrees
from gpuforest._estimators.executors import Executor, open_executor
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction import mean_predictions
from gpuforest._rules.criteria import CRITERIA
from gpuforest._tables.groups import read_groups
from gpuforest._tables.targets import read_numbers, read_target, read_weights
from gpuforest._training.leaves import LeafEstimator
from gpuforest._training.recipe import Relabeller
from gpuforest._training.samplers import Groups, Sampler
from gpuforest._training.targets import Targets


class TrainingSet(NamedTuple):
    """The arguments of `fit` as arrays."""

    executor: Executor
    values: Array
    """float64 (rows) or (rows, outputs): class indices or targets."""
    sample_weight: Array | None
    """The caller's own, with no class weight in it."""
    kept: Array | None
    """The rows that have a positive weight, or None if all have."""
    targets: Targets
    """Of the kept rows."""
    groups: Groups | None


class Supervised(MultiOutputMixin, BaseTrees):
    _attributes = """
    feature_importances_ : ndarray of shape (columns,)
    n_outputs_ : int
    """
    _relabeller: Relabeller | None = None
    _leaf_estimator = LeafEstimator()
    _warns_of_column_y: ClassVar[bool] = True
    _is_multi_output: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.target_tags.multi_output = True, self._is_multi_output
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, an earlier fit stays whole.

        Parameters
        ----------
        X : frame, array, sparse matrix or dicts, of shape (rows, columns)
            Numbers, text, categories and times, on the host or on a GPU. Any cell may be missing.
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), default=None
            Multiplies each row's bootstrap count. A row of weight zero has no effect.
        groups : array of shape (rows,) or (rows, keys), default=None
            Labels of any type, equal for rows that belong together, such as a patient's visits.
            Each tree draws whole groups, and a row is out of bag only if its group is. They change
            nothing where every tree takes every row, as a single decision tree does.
        """
        return self._fit_whole(X, y, sample_weight, groups)

    def _read_target(self, y: Any, n_rows: int) -> Array:
        return read_target(y, n_rows, self._warns_of_column_y)

    def _learn_target(self, y: Array, sample_weight: Array | None, earlier: Any) -> Targets:
        """Set the attributes that describe `y`. The result has every row, even of weight zero."""
        return Targets(read_numbers(y), sample_weight, 0)

    def _read_training_set(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any
    ) -> TrainingSet:
        """Also learns the schema, from the rows that have a positive weight."""
        executor = open_executor(X)
        y = self._read_target(y, executor.n_rows)
        self.n_outputs_ = 1 if y.ndim == 1 else y.shape[1]
        if earlier is not None and self.n_outputs_ != earlier.n_outputs_:
            raise ValueError(
                f"y has {self.n_outputs_} outputs, but the trees that warm_start keeps have "
                f"{earlier.n_outputs_}."
            )
        sample_weight = read_weights(sample_weight, executor.n_rows)
        targets = self._learn_target(y, sample_weight, earlier)
        values, weights, kept = targets.values, targets.weights, None
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            targets = targets.of_rows(kept)
        CRITERIA[self.criterion].check_targets(targets.values)
        if (codes := read_groups(groups, executor.n_rows)) is not None:
            groups = Groups.of(codes, kept)
            if groups.n_groups == 1:
                raise ValueError(
                    "groups has a single group with any weight, and at least two are needed."
                )
        executor.learn_features(self, kept, earlier, targets.values)
        return TrainingSet(executor, values, sample_weight, kept, targets, groups)

    def _recipe_parts(self, sampler: Sampler) -> tuple[Relabeller | None, LeafEstimator]:
        """Override this for parts that depend on the parameters or on the training set."""
        return self._relabeller, self._leaf_estimator

    def _forest_for_importances(self) -> Forest:
        return self._forest

    def _predictions(self, kernels: Kernels, forest: Forest, X: Array) -> Array:
        """float64 (rows, outputs): the class probabilities or the targets."""
        return mean_predictions(kernels, self._averaged_forest(forest), X)

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of the decrease in impurity, averaged over the trees."""
        self._check_fitted()
        return impurity_importances(self._forest_for_importances(), self._schema.sources)

"""What every forest estimator does: check, choose a device, fit, and route rows."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gpuforest._analysis.importances import impurity_importances
from gpuforest._analysis.out_of_bag import oob_answers
from gpuforest._arrays import Array
from gpuforest._arrays.place import Place, to_host
from gpuforest._estimators import parameters
from gpuforest._estimators.oob_scores import scored_rows
from gpuforest._estimators.placement import kernels_to_fit, kernels_to_predict
from gpuforest._estimators.progress import progress_bar
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.forest import Forest
from gpuforest._model.schema import Schema
from gpuforest._prediction import leaf_nodes, mean_answers
from gpuforest._tables.features import Features, learn_features, read_features
from gpuforest._tables.matrices import matrix_rows, put_matrix
from gpuforest._tables.opening import open_table
from gpuforest._tables.targets import read_target, read_weights
from gpuforest._training.planning import memory_budget
from gpuforest._training.recipe import Recipe, Targets
from gpuforest._training.train import train


class TrainingSet(NamedTuple):
    """The arguments of `fit` as arrays."""

    features: Features
    values: Array
    """float64 (rows): class indices or targets."""
    sample_weight: Array | None
    """The caller's own, with no class weight in it."""
    kept: Array | None
    """The rows that have some weight, or None if all have."""
    targets: Targets
    """Of the kept rows."""


class BaseForest(BaseEstimator):
    _criteria: ClassVar[dict[str, int]]
    _forest: Forest
    _schema: Schema

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__ and "{parameters}" in cls.__doc__:
            signature = inspect.signature(cls).parameters
            defaults = {name: parameter.default for name, parameter in signature.items()}
            section = parameters.describe(defaults, cls._parameters())
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{parameters}", section)

    @classmethod
    def _parameters(cls) -> dict[str, parameters.Parameter]:
        criterion = parameters.criterion_parameter(tuple(cls._criteria))
        oob_score = parameters.oob_score_parameter(issubclass(cls, ClassifierMixin))
        return parameters.PARAMETERS | {"criterion": criterion, "oob_score": oob_score}

    def _store(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_forest")

    def _learn_target(self, y: Array, sample_weight: Array | None) -> Targets:
        """Set the attributes that describe `y`. The result has every row, even of weight zero."""
        raise NotImplementedError

    def _keep_oob(self, answers: Array, values: Array, scored: Array) -> None:
        """Set the out-of-bag attributes. `scored` marks the rows that count in the score."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, an earlier fit stays whole.

        Parameters
        ----------
        X : frame, array, sparse matrix or dicts, of shape (rows, columns)
            Numbers, text, categories and times, on the host or on a GPU. Any cell may be missing.
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), default=None
            Multiplies each row's bootstrap count. A row of weight zero has no effect.
        """
        parameters.check(type(self).__name__, vars(self), self._parameters())
        fitted = object.__new__(type(self))
        fitted.__dict__.update(
            {name: v for name, v in vars(self).items() if not name.endswith("_")}
        )
        fitted._fit(X, y, sample_weight)
        self.__dict__ = fitted.__dict__
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        data = self._read_training_set(X, y, sample_weight)
        recipe = self._recipe(data.targets.values.shape[0])
        kernels = kernels_to_fit(self, data.features, recipe)
        with kernels.place.made_current():
            matrix = put_matrix(kernels.place, data.features.matrix)
            kept = matrix if data.kept is None else matrix_rows(matrix, data.kept)
            self._forest = self._grow(kernels, kept, data.targets, recipe)
            if self.oob_score:
                self._score_out_of_bag(kernels, data, matrix, kept, recipe)
        self._describe_fit(kernels)

    def _read_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        """Also learns the schema, from the rows that have some weight."""
        table = open_table(X)
        y = read_target(y, table.n_rows)
        sample_weight = read_weights(sample_weight, table.n_rows)
        targets = self._learn_target(y, sample_weight)
        values, weights, kept = targets.values, targets.weights, None
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            targets = targets._replace(values=values[kept], weights=weights[kept])
        self._schema, features = learn_features(table, self.categorical_features, kept)
        return TrainingSet(features, values, sample_weight, kept, targets)

    def _recipe(self, n_rows: int) -> Recipe:
        return parameters.make_recipe(self, self._criteria[self.criterion], n_rows, self._schema)

    def _grow(self, kernels: Kernels, X: Array, targets: Targets, recipe: Recipe) -> Forest:
        budget = memory_budget(kernels, self.max_memory)
        with progress_bar(len(recipe.seeds), "tree", bool(self.verbose)) as advance:
            return train(kernels, X, targets, recipe, budget, advance)

    def _score_out_of_bag(
        self, kernels: Kernels, data: TrainingSet, matrix: Array, kept: Array, recipe: Recipe
    ) -> None:
        budget = memory_budget(kernels, self.max_memory)
        answers = np.empty((matrix.shape[0], self._forest.n_outputs))
        rows = slice(None) if data.kept is None else data.kept
        answers[rows] = to_host(oob_answers(kernels, self._forest, kept, recipe, budget))
        if data.kept is not None:  # Rows of weight zero are out of every bag.
            rest = np.delete(np.arange(matrix.shape[0]), data.kept)
            answers[rest] = to_host(mean_answers(kernels, self._forest, matrix_rows(matrix, rest)))
        self._keep_oob(answers, data.values, scored_rows(answers, data.sample_weight))

    def _describe_fit(self, kernels: Kernels) -> None:
        self.n_features_in_ = len(self._schema.columns)
        if self._schema.has_text_names:
            self.feature_names_in_ = np.array(self._schema.names, object)
        self.n_outputs_ = 1
        self.n_estimators_ = self._forest.n_trees
        self.device_ = kernels.place.name
        self.kernels_ = "portable" if isinstance(kernels, PortableKernels) else "compiled"

    def _run(
        self,
        job: Callable[[Kernels, Forest, Array], Array],
        X: Any,
        deliver: Callable[[Place, Array], Array] = Place.put,
    ) -> Array:
        """Apply the forest to new rows. `deliver` takes the result to the caller's place."""
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow, so it only raises.
            check_is_fitted(self)
        features = read_features(self._schema, X, type(self).__name__)
        kernels = kernels_to_predict(self, features, self._forest.n_trees)
        with kernels.place.made_current():
            result = job(kernels, self._forest, put_matrix(kernels.place, features.matrix))
            return deliver(features.home, result)

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as (rows, trees).

        The nodes of a tree are numbered level by level, from 0 at the root.
        """
        return self._run(leaf_nodes, X)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the fall in impurity, averaged over the trees."""
        check_is_fitted(self)
        return impurity_importances(self._forest, self.n_features_in_)

"""What every forest estimator does: check, choose a device, fit, and route rows."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuforest._analysis.importances import impurity_importances
from gpuforest._analysis.out_of_bag import oob_answers
from gpuforest._arrays import Array, gpu
from gpuforest._arrays.operations import take
from gpuforest._arrays.place import Place, place_of, to_host
from gpuforest._arrays.threads import thread_count
from gpuforest._estimators import parameters
from gpuforest._estimators.progress import progress_bar
from gpuforest._kernels.choice import choose_kernels, choose_place
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.forest import Forest
from gpuforest._prediction import leaf_nodes, mean_answers
from gpuforest._tables.features import read_features
from gpuforest._tables.targets import read_target, read_weights
from gpuforest._training.planning import memory_budget
from gpuforest._training.recipe import Targets
from gpuforest._training.train import train

# The sizes from which device="auto" takes host data to a GPU. Estimates: about a second of
# fitting, and some tens of milliseconds of predicting, on a few cores.
_FIT_CELLS_FOR_GPU = 5e7  # rows x trees x candidate columns
_WALKS_FOR_GPU = 5e6  # rows x trees


class BaseForest(BaseEstimator):
    _criteria: ClassVar[dict[str, int]]
    _forest: Forest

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
        return parameters.PARAMETERS | {"criterion": criterion}

    def _store(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_forest")

    def _learn_target(self, y: Array) -> tuple[Array, int]:
        """Set the attributes that describe `y`; return its values and the number of classes."""
        raise NotImplementedError

    def _keep_oob(self, answers: Array, y: Array, scored: Array) -> None:
        """Set the out-of-bag attributes. `scored` marks the rows that count in the score."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, an earlier fit stays whole.

        Parameters
        ----------
        X : array of shape (rows, columns)
            Numbers, on the host or on a GPU. NaN is missing.
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), default=None
            Multiplies each row's bootstrap count. A row of weight zero has no effect.
        """
        parameters.check(type(self).__name__, self.get_params(deep=False), self._parameters())
        fitted = object.__new__(type(self))
        fitted.__dict__.update({name: v for name, v in vars(self).items() if not name.endswith("_")})
        fitted._fit(X, y, sample_weight)
        self.__dict__ = fitted.__dict__
        return self

    def _fit(self, table: Any, y: Any, sample_weight: Any) -> None:
        X = read_features(table, self)
        validate_data(self, table, skip_check_array=True)
        y = read_target(y, X.shape[0])
        weights = read_weights(sample_weight, X.shape[0])
        values, n_classes = self._learn_target(y)
        counted = np.ones(X.shape[0], bool) if weights is None else weights > 0
        if weights is not None:
            values, weights = values[counted], weights[counted]
        criterion = self._criteria[self.criterion]
        recipe = parameters.make_recipe(self, criterion, values.shape[0], X.shape[1])

        cells = recipe.sampling.n_draws * int(self.n_estimators) * recipe.search.max_features
        source = place_of(X)
        kernels = self._kernels(self.device, source, cells >= _FIT_CELLS_FOR_GPU)
        place = kernels.place
        with place.made_current():
            X = place.put(X)
            used = X if counted.all() else take(X, place.put(np.flatnonzero(counted)))
            budget = memory_budget(kernels, self.max_memory)
            with progress_bar(self.n_estimators, "tree", bool(self.verbose)) as advance:
                targets = Targets(values, weights, n_classes)
                self._forest = train(kernels, used, targets, recipe, budget, advance)
            if self.oob_score:
                answers = np.empty((X.shape[0], self._forest.n_outputs))
                answers[counted] = to_host(oob_answers(kernels, self._forest, used, recipe, budget))
                if used is not X:  # Rows of weight zero are out of every bag.
                    unused = take(X, place.put(np.flatnonzero(~counted)))
                    answers[~counted] = to_host(mean_answers(kernels, self._forest, unused))
                self._keep_oob(answers, y, _scored_rows(answers, counted))

        self.n_outputs_ = 1
        self.n_estimators_ = self._forest.n_trees
        self.device_ = place.name
        self.kernels_ = "portable" if isinstance(kernels, PortableKernels) else "compiled"

    def _kernels(self, device: str, source: Place, gains_from_gpu: bool) -> Kernels:
        place = choose_place(device, source, gains_from_gpu)
        return choose_kernels(self.kernels, place, thread_count(self.n_jobs))

    def _run(self, job: Callable[[Kernels, Forest, Array], Array], table: Any) -> Array:
        """Apply the forest to new rows, and give the result in their place."""
        check_is_fitted(self)
        X = read_features(table, self)
        validate_data(self, table, reset=False, skip_check_array=True)
        source = place_of(X)
        # A model fitted anywhere predicts anywhere, whatever `device` it was fitted with.
        device = self.device
        if device.startswith("cuda") and not gpu.exists(int(device.partition(":")[2] or 0)):
            device = "auto"
        kernels = self._kernels(device, source, X.shape[0] * self._forest.n_trees >= _WALKS_FOR_GPU)
        with kernels.place.made_current():
            return source.put(job(kernels, self._forest, kernels.place.put(X)))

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


def _scored_rows(answers: Array, counted: Array) -> Array:
    scored = counted & ~np.isnan(answers[:, 0])
    if n_left_out := np.count_nonzero(counted) - np.count_nonzero(scored):
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {n_left_out} of the rows, so "
            "they get NaN and are left out of oob_score_. More trees would cover them.",
            stacklevel=4,
        )
    return scored

"""Breiman's random forests."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from numpy.random import RandomState

from gpuforest._estimators.tasks import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """A random forest that averages the class shares of its trees.

    {parameters}

    Attributes
    ----------
    classes_, n_classes_
        The sorted labels, and their number.
    oob_decision_function_ : ndarray of shape (rows, classes)
        With `oob_score`: each row's class shares out of bag, or NaN if every tree drew it.
    oob_score_ : float
        With `oob_score`: the score over the rows that have an out-of-bag answer and a weight.
    feature_importances_ : ndarray of shape (columns,)
    n_features_in_, feature_names_in_, n_outputs_, n_estimators_
    device_, kernels_ : str
        Where the fit ran ("cpu" or "cuda:N"), and on which kernels ("compiled" or "portable").
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        class_weight: Mapping[Any, float] | str | None = None,
        max_samples: float | None = None,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())


class RandomForestRegressor(ForestRegressor):
    """A random forest that averages the means of its trees.

    {parameters}

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (rows,)
        With `oob_score`: each row's prediction out of bag, or NaN if every tree drew it.
    oob_score_ : float
        With `oob_score`: the score over the rows that have an out-of-bag answer and a weight.
    feature_importances_ : ndarray of shape (columns,)
    n_features_in_, feature_names_in_, n_outputs_, n_estimators_
    device_, kernels_ : str
        Where the fit ran ("cpu" or "cuda:N"), and on which kernels ("compiled" or "portable").
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        max_samples: float | None = None,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

"""Breiman's random forests."""

from collections.abc import Callable, Collection
from typing import Any

from numpy.random import RandomState

from gpuforest._estimators.class_weight import ClassWeight
from gpuforest._estimators.forest import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """A random forest that averages the class probabilities of its trees.

    {sections}
    """

    def __init__(
        self,
        n_estimators: int | str = 100,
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
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Collection[Any] | None = None,
        voting: str = "soft",
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())


class RandomForestRegressor(ForestRegressor):
    """A random forest that averages the means of its trees.

    {sections}
    """

    def __init__(
        self,
        n_estimators: int | str = 100,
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
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Collection[Any] | None = None,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

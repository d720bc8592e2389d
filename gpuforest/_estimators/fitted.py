"""What the functions that take a fitted model ask of it."""

from numbers import Integral
from typing import Any

from gpuforest._estimators.auto_forest import AutoForest
from gpuforest._estimators.base import BaseTrees
from gpuforest._estimators.causal_forest import CausalForest
from gpuforest._estimators.imputer import ForestImputer
from gpuforest._estimators.supervised import Supervised


def check_model(model: Any, needs_target: bool = False, takes_auto: bool = False) -> None:
    if isinstance(model, ForestImputer):
        raise TypeError(
            "ForestImputer has a forest for each column and no one prediction, so it cannot be "
            "exported, analysed or used with gpuforest.dask. Use its transform and summary()."
        )
    if not isinstance(model, BaseTrees):
        kind = type(model)
        advice = " Pass its last step." if hasattr(model, "steps") else ""
        advice = " Pass its best_estimator_." if hasattr(model, "best_estimator_") else advice
        raise TypeError(
            f"Expected a gpuforest estimator, not {kind.__module__}.{kind.__name__}.{advice}"
        )
    if needs_target and not isinstance(model, Supervised):
        raise TypeError(
            f"This analysis needs a classifier or a regressor: {type(model).__name__} learns no "
            "target."
        )
    if isinstance(model, AutoForest) and not takes_auto:
        raise TypeError(
            f"This needs a model that averages its trees, but {type(model).__name__} blends "
            "forests, boosted trees and an additive model, so the result would describe only part "
            "of it. Use summary(), oob_permutation_importance, partial_dependence or to_onnx, or "
            "fit a random forest."
        )
    model._check_fitted()


def check_leaves_predict(model: Any) -> None:
    """Refuse to show, explain or export leaves that do not hold predictions."""
    if isinstance(model, CausalForest):
        raise TypeError(
            "This needs leaves that hold predictions, but a CausalForest divides averages over all "
            "its trees to get an effect. To see what the effect depends on, use "
            "oob_permutation_importance, or fit a regressor to oob_prediction_ and examine that."
        )


def check_counts(least: int, *, takes_none: bool = True, **arguments: Any) -> None:
    """Refuse an argument that is not an integer of at least `least`. None may mean no limit."""
    for name, value in arguments.items():
        is_integer = isinstance(value, Integral) and not isinstance(value, bool)
        if not ((is_integer and value >= least) or (takes_none and value is None)):
            raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")

"""What the functions that take a fitted model ask of it."""

from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._estimators.base import BaseTrees
from gpuforest._estimators.supervised import Supervised


def check_model(model: Any, needs_target: bool = False) -> None:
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
    model._check_fitted()


def column_names(model: Any) -> Array:
    """The names of the training table's columns, as text. An array's are x0, x1 and so on."""
    names = model._schema.names or [f"x{at}" for at in range(model.n_features_in_)]
    return np.array([str(name) for name in names], object)

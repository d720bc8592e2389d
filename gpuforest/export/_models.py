"""What the exports need to know of any estimator."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, check_room
from gpuforest._estimators.decision_tree import BaseDecisionTree
from gpuforest._estimators.fitted import check_model
from gpuforest._estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest._model.forest import Forest
from gpuforest._model.schema import Schema


def averaged_forest(model: Any, target: str) -> Forest:
    """The trees, on the host, whose mean answer the model predicts from."""
    check_model(model)
    if isinstance(model, RandomForestQuantileRegressor):
        raise ValueError(
            f"{target} averages the trees' answers, and a quantile is no such average. To export "
            "the mean, fit a RandomForestRegressor."
        )
    forest = model._forest.at(HOST)
    return model._averaged_forest(forest) if getattr(model, "voting", None) == "hard" else forest


def check_sizes(forest: Forest, target: str, n_copies: int) -> None:
    """For a target that holds a value for every class in every leaf, `n_copies` times over."""
    n_leaves = len(forest.statistics.weight)
    check_room(HOST, n_leaves, forest.n_outputs, f"The leaves in {target}", n_copies)
    largest = float(np.abs(forest.stored_leaf_values.values).max(initial=0.0)) * forest.units.target
    if largest * forest.n_trees == np.inf:
        raise ValueError(
            f"{target} adds up the trees' predictions, and {forest.n_trees} values as large "
            f"as {largest:.3g} would overflow. Fit on smaller targets."
        )


def column_name(schema: Schema, at: int) -> str:
    return repr(at if schema.names is None else schema.names[at])


def classes_of(model: Any) -> list[Array]:
    """The labels of each output. Empty unless the model is a classifier."""
    if not is_classifier(model):
        return []
    return [model.classes_] if model.n_outputs_ == 1 else list(model.classes_)


def tree_of(model: Any, tree: int) -> BaseDecisionTree:
    """One tree of a forest, or the model itself if it is a single tree."""
    n_trees = model._forest.n_trees
    if not isinstance(tree, Integral) or isinstance(tree, bool):
        raise TypeError(f"tree must be an integer, not {tree!r}.")
    if not -n_trees <= tree < n_trees:
        raise IndexError(f"There is no tree {tree}: the model's are 0 to {n_trees - 1}.")
    return model if isinstance(model, BaseDecisionTree) else model.estimators_[tree]

"""Importance as the mean fall in impurity."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.place import to_host
from gpuforest._model.forest import Forest


def impurity_importances(forest: Forest, n_columns: int) -> Array:
    """Each column's share of a tree's total gain, averaged over the trees that gained anything."""
    with forest.place.made_current():
        sizes = np.diff(to_host(forest.routes.first_split))
        column, gain = to_host(forest.routes.column), to_host(forest.statistics.gain)
    column = np.where(column < 0, ~column, column)
    tree = np.repeat(np.arange(forest.n_trees), sizes)
    tree_gain = np.bincount(tree, gain, forest.n_trees)
    shares = np.bincount(column, gain / np.where(tree_gain > 0, tree_gain, 1.0)[tree], n_columns)
    return shares / (shares.sum() or 1.0)

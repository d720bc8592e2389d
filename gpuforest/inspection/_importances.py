"""Which columns a model relies on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuforest._analysis.importances import importances_by_tree
from gpuforest.inspection._models import check_model, column_names


@dataclass(frozen=True, eq=False)
class Importances:
    """How much each column, or group of columns, matters.

    Attributes
    ----------
    feature_names : ndarray of str, of shape (features,)
    importances_mean, importances_std : ndarray of shape (features,)
        The mean and the standard deviation over the trees.
    importances : ndarray of shape (features, trees)
    measure : str
        What the numbers are, in words that fit an axis.
    """

    feature_names: NDArray[np.object_]
    importances_mean: NDArray[np.float64]
    importances_std: NDArray[np.float64]
    importances: NDArray[np.float64]
    measure: str


@dataclass(frozen=True, eq=False)
class ImpurityImportances(Importances):
    """The fields of `Importances`, and one more.

    Attributes
    ----------
    split_counts : ndarray of int, of shape (features,)
        The splits on each column, in all the trees together.
    """

    split_counts: NDArray[np.int64]


def impurity_importance(model: Any) -> ImpurityImportances:
    """Each column's share of the fall in impurity, tree by tree.

    It needs no data, but it also credits splits that fit noise, and so favours columns with many
    distinct values. `oob_permutation_importance` does not.

    Parameters
    ----------
    model : fitted classifier or regressor

    Returns
    -------
    ImpurityImportances
        Its mean is `model.feature_importances_`. A tree that lowers no impurity has zeros, and is
        left out of the mean and the spread.
    """
    check_model(model, needs_target=True)
    shares, split_counts = importances_by_tree(model._forest, model.n_features_in_)
    counted = shares[:, shares.any(axis=0)] if shares.any() else shares
    return ImpurityImportances(
        feature_names=column_names(model),
        importances_mean=counted.mean(axis=1),
        importances_std=counted.std(axis=1),
        importances=shares,
        measure="Share of the fall in impurity",
        split_counts=split_counts,
    )

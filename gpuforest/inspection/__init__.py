"""What a fitted forest has learnt, and how far to trust it."""

from gpuforest.inspection._importances import (
    Importances,
    ImpurityImportances,
    impurity_importance,
    oob_permutation_importance,
)
from gpuforest.inspection._out_of_bag import OOBCurve, TreeCorrelation, oob_curve, tree_correlation
from gpuforest.inspection._proximity import proximity, proximity_embedding

__all__ = [
    "Importances",
    "ImpurityImportances",
    "OOBCurve",
    "TreeCorrelation",
    "impurity_importance",
    "oob_curve",
    "oob_permutation_importance",
    "proximity",
    "proximity_embedding",
    "tree_correlation",
]

"""What a fitted forest has learnt, and how far to trust it."""

from gpuforest._estimators.pickle_paths import publish as _publish
from gpuforest.inspection._importances import (
    Importances,
    ImpurityImportances,
    impurity_importance,
    oob_permutation_importance,
)
from gpuforest.inspection._out_of_bag import OOBCurve, TreeCorrelation, oob_curve, tree_correlation
from gpuforest.inspection._partial_dependence import PartialDependence, partial_dependence
from gpuforest.inspection._proximity import proximity, proximity_embedding
from gpuforest.inspection._shap import ShapValues, shap_values

__all__ = [
    "Importances",
    "ImpurityImportances",
    "OOBCurve",
    "PartialDependence",
    "ShapValues",
    "TreeCorrelation",
    "impurity_importance",
    "oob_curve",
    "oob_permutation_importance",
    "partial_dependence",
    "proximity",
    "proximity_embedding",
    "shap_values",
    "tree_correlation",
]

_publish(__name__)

"""What a fitted forest has learnt, and how far to trust it."""

from gpuforest.inspection._importances import ImpurityImportances, impurity_importance

__all__ = [
    "ImpurityImportances",
    "impurity_importance",
]

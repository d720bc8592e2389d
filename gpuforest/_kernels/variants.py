"""Which variant of the cuda level kernels a fit needs. Asking this imports nothing of CUDA."""

from gpuforest._kernels.contract import SplitParameters
from gpuforest._rules import gains


def variant_name(search: SplitParameters, has_classes: bool, has_more: bool) -> str:
    """`has_more` stands for weights, categories, monotonic constraints or several outputs."""
    if has_more or search.random_splits or search.criterion != gains.GINI:
        return "general"
    return "classes" if has_classes else "regression"

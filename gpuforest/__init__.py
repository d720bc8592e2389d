"""Random forests that grow the same trees on a GPU and on a CPU."""

from gpuforest._estimators.random_forest import RandomForestClassifier, RandomForestRegressor

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]
__version__ = "0.1.0"

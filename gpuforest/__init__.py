"""Random forests that grow the same trees on a GPU and on a CPU."""

from gpuforest._analysis.effects import AverageEffect
from gpuforest._estimators.auto_forest import AutoForestClassifier, AutoForestRegressor
from gpuforest._estimators.bagged_trees import BaggedTreesClassifier, BaggedTreesRegressor
from gpuforest._estimators.causal_forest import CausalForest
from gpuforest._estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuforest._estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from gpuforest._estimators.honest_forest import HonestForestRegressor
from gpuforest._estimators.imputer import ForestImputer
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest._estimators.pickle_paths import publish as _publish
from gpuforest._estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest._estimators.random_forest import RandomForestClassifier, RandomForestRegressor
from gpuforest._estimators.survival_forest import RandomSurvivalForest
from gpuforest._precompile import precompile
from gpuforest._storage import load, save
from gpuforest._versions import show_versions

__all__ = [
    "AutoForestClassifier",
    "AutoForestRegressor",
    "AverageEffect",
    "BaggedTreesClassifier",
    "BaggedTreesRegressor",
    "CausalForest",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "HonestForestRegressor",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "load",
    "precompile",
    "save",
    "show_versions",
]
__version__ = "0.1.0"

_publish(__name__)

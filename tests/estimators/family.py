"""Every estimator, built alike."""

import numpy as np

import gpuforest
from tests.backends import CPU

FORESTS = [
    getattr(gpuforest, family + task)
    for family in ("RandomForest", "ExtraTrees", "BaggedTrees")
    for task in ("Classifier", "Regressor")
]
TREES = [gpuforest.DecisionTreeClassifier, gpuforest.DecisionTreeRegressor]
ESTIMATORS = [*FORESTS, *TREES, gpuforest.IsolationForest]


def build(kind, backend=CPU, **settings):
    defaults = {"kernels": backend.kernels, "device": backend.device, "random_state": 0}
    if kind not in TREES:
        defaults["n_estimators"] = 4
    return kind(**defaults | settings)


def target_for(kind, numbers, labels):
    return labels if kind.__name__.endswith("Classifier") else numbers


def fit_any(model, X, numbers, labels, weights=None):
    """Fit any kind of estimator, with events or treatments for the rows of the first label."""
    is_first, given = labels == labels[0], {"sample_weight": weights}
    if isinstance(model, gpuforest.RandomSurvivalForest):
        return model.fit(X, np.column_stack([is_first, abs(numbers)]), **given)
    if isinstance(model, gpuforest.CausalForest):
        given["treatment"] = is_first
    return model.fit(X, target_for(type(model), numbers, labels), **given)

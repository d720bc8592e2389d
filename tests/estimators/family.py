"""Every estimator, built alike."""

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

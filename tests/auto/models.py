"""Small tables on which every component earns some weight, and models fitted to them once."""

import functools

import numpy as np

from gpuforest import AutoForestClassifier, AutoForestRegressor
from tests.backends import CPU

KINDS = [AutoForestClassifier, AutoForestRegressor]
CATEGORY, NOISE = 3, 4


def table(kind, n_rows=400, seed=0):
    """A trend, an interaction, a categorical column and a noise column, with missing values."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    X[:, CATEGORY] = rng.integers(6, size=n_rows)
    y = 2 * X[:, 0] + 2 * (X[:, 1] * X[:, 2] > 0) + X[:, CATEGORY] % 2 + rng.normal(0, 0.5, n_rows)
    X[::13, 1] = X[::17, CATEGORY] = np.nan
    return X, np.digitize(y, [0.5, 2.5]) if kind is AutoForestClassifier else 100 + y


def auto(kind, backend=CPU, n_trees=40, **settings):
    return backend.estimator(kind, n_trees, **{"categorical_features": [CATEGORY]} | settings)


@functools.cache
def fitted(kind):
    model = auto(kind).fit(*table(kind))
    assert {"boosted trees", "additive model"} < {each["name"] for each in model.components_}
    assert model._blend.forest_weight > 0 or kind is AutoForestRegressor
    return model


def predictions(model, X):
    """(rows, classes) or (rows, 1)"""
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)[:, None]

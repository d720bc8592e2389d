"""The fits and analyses in which a GPU must give the CPU's results."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import gpuforest
from gpuforest import inspection
from gpuforest._arrays import Array

_LEAST_ROWS = 400  # Fewer would give 8-bit codes, and so compile other kernels.
_N_COLUMNS = 12
_CATEGORICAL = [3, 4]
_N_ANALYSED = 20


class Data(NamedTuple):
    X: Array
    y: Array
    weights: Array | None
    X_test: Array


def _predictions(model: Any, data: Data) -> dict[str, Array]:
    methods = ("predict", "predict_proba", "score_samples", "apply")
    attributes = ("oob_decision_function_", "oob_prediction_")
    return {name: getattr(model, name)(data.X_test) for name in methods if hasattr(model, name)} | {
        name: getattr(model, name) for name in attributes if hasattr(model, name)
    }


def _quantiles(model: Any, data: Data) -> dict[str, Array]:
    return {"quantiles": model.predict(data.X_test, [0.05, 0.5, 0.95])}


def _oob_curve(model: Any, data: Data) -> dict[str, Array]:
    return {"loss": inspection.oob_curve(model, data.X, data.y).loss}


def _tree_correlation(model: Any, data: Data) -> dict[str, Array]:
    return vars(inspection.tree_correlation(model, data.X, data.y))


def _permutation_importance(model: Any, data: Data) -> dict[str, Array]:
    return {"importances": inspection.oob_permutation_importance(model, data.X, data.y).importances}


def _partial_dependence(model: Any, data: Data) -> dict[str, Array]:
    return {"average": inspection.partial_dependence(model, data.X, 0, grid_resolution=10).average}


def _proximity(model: Any, data: Data) -> dict[str, Array]:
    return {"proximity": inspection.proximity(model, data.X[:_N_ANALYSED], data.X_test)}


def _shap_values(model: Any, data: Data) -> dict[str, Array]:
    return {"values": inspection.shap_values(model, data.X_test[:_N_ANALYSED]).values}


class Case(NamedTuple):
    name: str
    estimator: type = gpuforest.RandomForestClassifier
    parameters: Mapping[str, Any] = {}
    n_classes: int = 2
    """Zero for regression."""
    traits: tuple[str, ...] = ()
    """How the data differs from a float32 NumPy matrix of distinct numbers. See `generate`."""
    n_rows: int = 70_000
    """The default gives nodes of every tier, and columns whose values are merged into codes."""
    n_columns: int = _N_COLUMNS
    n_trees: int = 4
    results: Callable[[Any, Data], dict[str, Array]] = _predictions
    kernels: str = "compiled"
    tolerance: float = 1e-12


def generate(case: Case, scale: float) -> Data:
    """The same table in every process, with half as many test rows as training rows."""
    n_train = max(_LEAST_ROWS, round(case.n_rows * scale))
    n_rows, rng, traits = n_train + n_train // 2, np.random.default_rng(0), case.traits
    dtype = np.float64 if "float64" in traits else np.float32
    X = rng.standard_normal((n_rows, case.n_columns), dtype)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.standard_normal(n_rows)
    if "categories" in traits:
        for column, count in zip(_CATEGORICAL, (5, 300), strict=True):
            X[:, column] = category = rng.integers(count, size=n_rows)
            signal += rng.standard_normal(count)[category]
    signals = [signal, X[:, 5] - signal] if "two outputs" in traits else [signal]
    y = np.column_stack([_target(each[:n_train], case.n_classes) for each in signals]).squeeze()
    if "few values" in traits:
        X[:] = np.round(8 * X)
    if "missing" in traits:
        X[:, 1::2][rng.random((n_rows, case.n_columns // 2)) < 0.1] = np.nan
    weights = None
    if "weights" in traits:
        weights = rng.exponential(size=n_train) * (rng.random(n_train) > 0.02)
    return Data(X[:n_train], y, weights, X[n_train:])


def _target(signal: Array, n_classes: int) -> Array:
    if not n_classes:
        return np.abs(signal + 3)  # The Poisson criterion takes no negative target.
    return signal.argsort().argsort() * n_classes // len(signal)


def _regression(name: str, estimator: type = gpuforest.RandomForestRegressor, **rest: Any) -> Case:
    return Case(name, estimator, n_classes=0, **rest)


def _analysis(name: str, results: Callable[[Any, Data], dict[str, Array]]) -> Case:
    return Case(name, traits=("missing",), n_rows=3000, results=results, tolerance=1e-9)


_BY_CATEGORY = {"categorical_features": _CATEGORICAL}
_MONOTONIC = {"monotonic_cst": [1, -1] + [0] * (_N_COLUMNS - 2)}
_LIMITS = {"min_samples_leaf": 5, "min_weight_fraction_leaf": 1e-4, "min_impurity_decrease": 1e-6}

# Compiling takes nearly all the time. The commonest kinds come first, in case it runs out.
FITS = (
    Case("two classes", parameters={"oob_score": True}, n_trees=100, n_rows=20_000),
    Case("a million rows", n_rows=1_000_000, n_trees=2),
    Case("1,000 columns", n_rows=10_000, n_columns=1000, traits=("missing",)),
    Case("missing values", n_classes=3, traits=("missing",)),
    Case("sample weights", n_classes=3, traits=("missing", "weights")),
    Case("class weights", parameters={"class_weight": "balanced_subsample"}),
    Case("stopping parameters", parameters=_LIMITS | {"max_depth": 12}, traits=("weights",)),
    Case("pruning", parameters={"max_leaf_nodes": 200, "ccp_alpha": 1e-4, "max_samples": 0.5}),
    Case("hard voting", parameters={"voting": "hard", "max_depth": 8}),
    Case("arrays on the GPU", traits=("on the device",)),
    Case("float64", traits=("float64", "missing")),
    Case("decision tree classifier", gpuforest.DecisionTreeClassifier),
    Case("bagged trees classifier", gpuforest.BaggedTreesClassifier),
    Case("100 classes", n_classes=100),
    Case("100 classes with weights", n_classes=100, traits=("missing", "weights")),
    _regression("regression", parameters={"oob_score": True}, n_trees=100, n_rows=10_000),
    _regression("regression with weights", traits=("missing", "weights")),
    _regression("decision tree regressor", gpuforest.DecisionTreeRegressor),
    _regression("bagged trees regressor", gpuforest.BaggedTreesRegressor),
    Case("portable kernels, classes", traits=("missing",), n_rows=5000, kernels="portable"),
    _regression("portable kernels, regression", n_rows=5000, kernels="portable"),
    Case("entropy", parameters={"criterion": "entropy"}, n_classes=3, traits=("missing",)),
    Case("misclassification", parameters={"criterion": "misclassification"}, traits=("weights",)),
    Case("categories", parameters=_BY_CATEGORY, n_classes=3, traits=("categories", "missing")),
    Case("monotonic classifier", parameters=_MONOTONIC),
    Case("extra trees classifier", gpuforest.ExtraTreesClassifier, traits=("missing",)),
    Case("two outputs of classes", n_classes=3, traits=("two outputs",)),
    _regression("two outputs of numbers", traits=("two outputs", "weights")),
    _regression("Poisson", parameters={"criterion": "poisson"}),
    _regression("regression on categories", parameters=_BY_CATEGORY, traits=("categories",)),
    _regression("monotonic regressor", parameters=_MONOTONIC),
    _regression("extra trees regressor", gpuforest.ExtraTreesRegressor),
    _regression("isolation forest", gpuforest.IsolationForest, parameters={"max_samples": 1.0}),
    _regression(
        "quantile forest",
        gpuforest.RandomForestQuantileRegressor,
        n_rows=10_000,
        results=_quantiles,
    ),
    Case("8-bit codes", traits=("few values", "missing")),
)
ANALYSES = (
    _analysis("out-of-bag curve", _oob_curve),
    _analysis("tree correlation", _tree_correlation),
    _analysis("permutation importance", _permutation_importance),
    _analysis("partial dependence", _partial_dependence),
    _analysis("proximity", _proximity),
    _analysis("SHAP values", _shap_values),
)

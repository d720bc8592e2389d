"""The fits and analyses in which a GPU must give the CPU's results."""

from collections.abc import Callable, Mapping
from functools import partial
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
    treatment: Array | None


def _predictions(model: Any, data: Data) -> dict[str, Array]:
    methods = ("predict", "predict_proba", "score_samples", "apply", "transform")
    attributes = ("oob_decision_function_", "oob_prediction_")
    return {name: getattr(model, name)(data.X_test) for name in methods if hasattr(model, name)} | {
        name: getattr(model, name) for name in attributes if hasattr(model, name)
    }


def _quantiles(model: Any, data: Data) -> dict[str, Array]:
    return {"quantiles": model.predict(data.X_test, [0.05, 0.5, 0.95])}


def _curves(model: Any, data: Data) -> dict[str, Array]:
    return {"curves": model.predict_survival_function(data.X_test, [2.0, 3.0, 4.0])}


def _with_errors(model: Any, data: Data) -> dict[str, Array]:
    return {"estimates and errors": list(model.predict(data.X_test, return_std=True))}


def _analyse(name: str, model: Any, data: Data) -> dict[str, Array]:
    return {name: _ANALYSES[name](model, data.X, data.y, data.X_test)}


_ANALYSES: dict[str, Callable[[Any, Array, Array, Array], Array]] = {
    "out-of-bag curve": lambda model, X, y, _: inspection.oob_curve(model, X, y).loss,
    "tree correlation": lambda model, X, y, _: [
        *vars(inspection.tree_correlation(model, X, y)).values()
    ],
    "permutation importance": lambda model, X, y, _: (
        inspection.oob_permutation_importance(model, X, y).importances
    ),
    "partial dependence": lambda model, X, *_: (
        inspection.partial_dependence(model, X, 0, grid_resolution=10).average
    ),
    "proximity": lambda model, X, _, new: inspection.proximity(model, X[:_N_ANALYSED], new),
    "SHAP values": lambda model, X, _, new: inspection.shap_values(model, new[:_N_ANALYSED]).values,
}


class Check(NamedTuple):
    name: str
    estimator: type = gpuforest.RandomForestClassifier
    parameters: Mapping[str, Any] = {}
    n_classes: int = 2
    """Zero for regression."""
    traits: tuple[str, ...] = ()
    """How the data differs from a float32 NumPy matrix of distinct numbers. See `generate`."""
    n_rows: int = 70_000
    """The default gives nodes of every tier, and columns with too many values to keep exact."""
    n_columns: int = _N_COLUMNS
    n_trees: int = 4
    results: Callable[[Any, Data], dict[str, Array]] = _predictions
    kernels: str = "compiled"
    tolerance: float = 1e-12


def generate(check: Check, scale: float) -> Data:
    """The same table in every process, with half as many test rows as training rows."""
    n_train = max(_LEAST_ROWS, round(check.n_rows * scale))
    n_rows, rng, traits = n_train + n_train // 2, np.random.default_rng(0), check.traits
    dtype = np.float64 if "float64" in traits else np.float32
    X = rng.standard_normal((n_rows, check.n_columns), dtype)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.standard_normal(n_rows)
    if "categories" in traits:
        for column, count in zip(_CATEGORICAL, (5, 300), strict=True):
            X[:, column] = category = rng.integers(count, size=n_rows)
            signal += rng.standard_normal(count)[category]
    signals = [signal, X[:, 5] - signal] if "two outputs" in traits else [signal]
    y = np.column_stack([_target(each[:n_train], check.n_classes) for each in signals]).squeeze()
    if "few values" in traits:
        X[:] = np.round(8 * X)
    if "missing" in traits:
        X[:, 1::2][rng.random((n_rows, check.n_columns // 2)) < 0.1] = np.nan
    weights = None
    if "weights" in traits:
        weights = rng.exponential(size=n_train) * (rng.random(n_train) > 0.02)
    treatment = None
    if check.estimator is gpuforest.CausalForest:
        treatment = rng.random(n_train) < 0.5
        y += treatment * (X[:n_train, 0] > 0)
    if check.estimator is gpuforest.RandomSurvivalForest:
        y = np.column_stack([rng.random(n_train) < 0.7, y])
    return Data(X[:n_train], y, weights, X[n_train:], treatment)


def _target(signal: Array, n_classes: int) -> Array:
    if not n_classes:
        return np.abs(signal + 3)  # The Poisson criterion takes no negative target.
    return signal.argsort().argsort() * n_classes // len(signal)


def _regression(name: str, estimator: type = gpuforest.RandomForestRegressor, **rest: Any) -> Check:
    return Check(name, estimator, n_classes=0, **rest)


_QUANTILE_FOREST = gpuforest.RandomForestQuantileRegressor
_WITH_ERRORS: dict[str, Any] = {"n_rows": 10_000, "results": _with_errors, "tolerance": 1e-9}
_BY_CATEGORY = {"categorical_features": _CATEGORICAL}
_MONOTONIC = {"monotonic_cst": [1, -1] + [0] * (_N_COLUMNS - 2)}
_STOPPING = {"min_samples_leaf": 5, "min_weight_fraction_leaf": 1e-4, "min_impurity_decrease": 1e-6}

# Compiling takes nearly all the time. The commonest kinds come first, in case it runs out.
FITS = (
    Check("two classes", parameters={"oob_score": True}, n_trees=100, n_rows=20_000),
    Check("a million rows", n_rows=1_000_000, n_trees=2),
    Check("1,000 columns", n_rows=10_000, n_columns=1000, traits=("missing",)),
    Check("missing values", n_classes=3, traits=("missing",)),
    Check("sample weights", n_classes=3, traits=("missing", "weights")),
    Check("class weights", parameters={"class_weight": "balanced_subsample"}),
    Check("stopping parameters", parameters=_STOPPING | {"max_depth": 12}, traits=("weights",)),
    Check("pruning", parameters={"max_leaf_nodes": 200, "ccp_alpha": 1e-4, "max_samples": 0.5}),
    Check("hard voting", parameters={"voting": "hard", "max_depth": 8}),
    Check("arrays on the GPU", traits=("on the device",)),
    Check("float64", traits=("float64", "missing")),
    Check("decision tree classifier", gpuforest.DecisionTreeClassifier),
    Check("bagged trees classifier", gpuforest.BaggedTreesClassifier),
    Check("100 classes", n_classes=100),
    Check("100 classes with weights", n_classes=100, traits=("missing", "weights")),
    _regression("regression", parameters={"oob_score": True}, n_trees=100, n_rows=10_000),
    _regression("regression with weights", traits=("missing", "weights")),
    _regression("decision tree regressor", gpuforest.DecisionTreeRegressor),
    _regression("bagged trees regressor", gpuforest.BaggedTreesRegressor),
    Check("portable kernels, classes", traits=("missing",), n_rows=5000, kernels="portable"),
    _regression("portable kernels, regression", n_rows=5000, kernels="portable"),
    Check("entropy", parameters={"criterion": "entropy"}, n_classes=3, traits=("missing",)),
    Check("misclassification", parameters={"criterion": "misclassification"}, traits=("weights",)),
    Check("categories", parameters=_BY_CATEGORY, n_classes=3, traits=("categories", "missing")),
    Check("monotonic classifier", parameters=_MONOTONIC),
    Check("extra trees classifier", gpuforest.ExtraTreesClassifier, traits=("missing",)),
    Check("two outputs of classes", n_classes=3, traits=("two outputs",)),
    _regression("two outputs of numbers", traits=("two outputs", "weights")),
    _regression("Poisson", parameters={"criterion": "poisson"}),
    _regression("regression on categories", parameters=_BY_CATEGORY, traits=("categories",)),
    _regression("monotonic regressor", parameters=_MONOTONIC),
    _regression("extra trees regressor", gpuforest.ExtraTreesRegressor),
    _regression("isolation forest", gpuforest.IsolationForest, parameters={"max_samples": 1.0}),
    _regression("quantile forest", _QUANTILE_FOREST, n_rows=10_000, results=_quantiles),
    _regression("absolute error", parameters={"criterion": "absolute_error"}, n_rows=10_000),
    _regression("survival forest", gpuforest.RandomSurvivalForest, n_rows=10_000, results=_curves),
    _regression("honest forest", gpuforest.HonestForestRegressor, **_WITH_ERRORS),
    _regression("causal forest", gpuforest.CausalForest, **_WITH_ERRORS),
    Check("imputer", gpuforest.ForestImputer, traits=("missing",), n_rows=5000),
    Check("auto classifier", gpuforest.AutoForestClassifier, n_classes=3, n_rows=2000),
    _regression("auto regressor", gpuforest.AutoForestRegressor, traits=("weights",), n_rows=2000),
    Check("8-bit codes", traits=("few values", "missing")),
)
ANALYSES = tuple(
    Check(name, traits=("missing",), n_rows=3000, results=partial(_analyse, name), tolerance=1e-9)
    for name in _ANALYSES
)

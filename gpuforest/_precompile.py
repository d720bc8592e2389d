"""Compiling the CPU's kernels ahead of their first use, by giving each of them a tiny job."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse

from gpuforest._estimators.extra_trees import ExtraTreesClassifier
from gpuforest._estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest._estimators.random_forest import RandomForestClassifier
from gpuforest._prediction.routing import NARROW_COLUMNS

_SETTINGS: dict[str, Any] = {"device": "cpu", "kernels": "compiled", "random_state": 0}
_N_ROWS = 400
_DISTINCT_VALUES = (8, _N_ROWS)  # A column's codes take one byte, or two.


def precompile(*, only_predict: bool = False) -> None:
    """Compile the CPU's kernels now, and store them in the disk cache.

    It covers fitting, predicting and the analyses, on dense and sparse tables of float32 and
    float64. Kernels that are already in the cache are only loaded, so a service can also call this
    as it starts, to keep the wait out of its requests.

    Parameters
    ----------
    only_predict : bool, default=False
        Whether to compile only what predictions need, which is much quicker.
    """
    settings = _SETTINGS.copy()
    settings.update(categorical_features=[1], max_depth=4, max_features=None)
    if only_predict:
        settings["kernels"] = "portable"
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, _N_ROWS)
    for dtype, n_values in itertools.product((np.float32, np.float64), _DISTINCT_VALUES):
        X = np.column_stack([rng.permutation(_N_ROWS) % n for n in (n_values, 20)]).astype(dtype)
        X[y == 0, 1] = np.nan
        classifier = RandomForestClassifier(2, **settings).fit(X, y)
        quantiles = RandomForestQuantileRegressor(2, **settings).fit(X, y)
        for model, rows in itertools.product((classifier, quantiles), (X, X[:1])):
            model.set_params(**_SETTINGS).predict(rows)
        if not only_predict:
            _analyse(classifier, X, y)
            table = sparse.csr_array(X * (rng.random(X.shape) < 0.1))
            _analyse(RandomForestClassifier(2, **_SETTINGS).fit(table, y), table, y)
            raw, encoded = rng.random(X.shape).astype(dtype), np.where(X == 0, np.inf, X)
            for each in raw, encoded, table:
                ExtraTreesClassifier(1, max_depth=2, max_leaf_nodes=3, **_SETTINGS).fit(each, y)
    wide = sparse.eye_array(_N_ROWS, NARROW_COLUMNS + 1, format="csr")
    stump = RandomForestClassifier(1, max_depth=1, device="cpu", kernels="portable").fit(wide, y)
    stump.set_params(**_SETTINGS).predict(wide)


def _analyse(model: RandomForestClassifier, X: Any, y: Any) -> None:
    from gpuforest import inspection  # `import gpuforest` does not pay for this.

    inspection.shap_values(model, X[:1], verbose=False)
    inspection.partial_dependence(model, X, 0, verbose=False)
    inspection.oob_permutation_importance(model, X, y, verbose=False)
    inspection.proximity(model, X, top_k=2, verbose=False)
    inspection.proximity_embedding(model, X, verbose=False)

"""Small tables, and the prediction that SHAP values and partial dependence are about."""

import numpy as np
import pytest

import gpuforest
from gpuforest._arrays.backend import HOST
from gpuforest._kernels import choice
from gpuforest._kernels.portable import PortableKernels
from tests.estimators.family import build

KINDS = {
    "regressor": (gpuforest.RandomForestRegressor, "number", {}),
    "two_targets": (gpuforest.ExtraTreesRegressor, "numbers", {}),
    "binary": (gpuforest.RandomForestClassifier, "binary", {"class_weight": "balanced"}),
    "impure_leaves": (gpuforest.RandomForestClassifier, "label", {"min_samples_leaf": 3}),
    "hard_voting": (gpuforest.RandomForestClassifier, "label", {"voting": "hard", "max_depth": 3}),
    "two_labels": (gpuforest.RandomForestClassifier, "labels", {"max_depth": 4}),
    "one_tree": (gpuforest.DecisionTreeClassifier, "label", {}),
    "isolation": (gpuforest.IsolationForest, "number", {}),
    "no_split": (gpuforest.RandomForestRegressor, "number", {"min_samples_split": 1000}),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def without_compiler(monkeypatch):
    """Run the analyses in plain Python, as on a machine where numba cannot be used."""
    monkeypatch.setattr(choice, "choose_kernels", lambda *_: PortableKernels(HOST, 1))


def fitted(kind, backend):
    """A model on four columns with NaN, the last of them categorical. It predicts on `backend`."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(60, 2)), rng.integers(0, 6, (60, 2))])
    number = 1e3 * (X[:, 0] * X[:, 1] + X[:, 3] % 2 + 0.3 * X[:, 2])
    label = np.searchsorted(np.quantile(number, [0.2, 0.5, 0.7]), number)
    X[rng.random(X.shape) < 0.1] = np.nan
    estimator, target, settings = KINDS[kind]
    y = {
        "number": number,
        "numbers": np.column_stack([number, label]),
        "binary": label == 1,
        "label": label,
        "labels": np.column_stack([label, X[:, 0] > 0]),
    }[target]
    model = build(estimator, categorical_features=[3], **settings).fit(X, y, rng.uniform(1, 3, 60))
    return moved(model, backend), X


def moved(model, backend):
    return model.set_params(kernels=backend.kernels, device=backend.device)


def predictions(model, X):
    """(rows, outputs), by the cpu set."""
    settings = {"kernels": model.kernels, "device": model.device}
    model.set_params(kernels="compiled", device="cpu")
    if isinstance(model, gpuforest.IsolationForest):
        result = model.predict_trees(X).mean(axis=1)
    else:
        result = getattr(model, "predict_proba", model.predict)(X)
    model.set_params(**settings)
    return np.column_stack(result if isinstance(result, list) else [result])


def raw_frame(n_rows=120):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "town": rng.choice(["Oslo", "Lima", "Pune", None], n_rows, p=[0.4, 0.3, 0.2, 0.1]),
            "day": np.datetime64("2020-01-01", "s") + 86400 * rng.integers(0, 900, n_rows),
            "grade": pd.Categorical(rng.choice(["hi", "lo"], n_rows), ["lo", "hi"], ordered=True),
            "wait": rng.integers(0, 5, n_rows).astype("m8[s]"),
            "serial": 2**60 + rng.integers(0, 4, n_rows),
            "key": rng.choice([-(2**62), 2**62, 2**62 + 1], n_rows),
        }
    )
    y = frame["size"].fillna(3) + (frame.town == "Lima") + frame.day.dt.year + frame.serial % 2
    return frame, y + frame.key % 2 + frame.grade.cat.codes + frame.wait.dt.seconds

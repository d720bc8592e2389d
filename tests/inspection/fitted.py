"""Small awkward forests, grown once on the CPU and then analysed on each backend."""

import copy
import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tests.backends import CPU
from tests.cases import make_case

_MIXED = ["distinct", "gappy", "few_levels", "gappy_levels"]
CASES = {
    "regression": {"criterion": "squared_error", "weights": "small"},
    "two classes": {"criterion": "gini", "n_classes": 2, "voting": "hard", "max_depth": 3},
    "classes": {"criterion": "gini", "min_samples_split": 6, "bootstrap": False, "max_samples": 30},
    "several numbers": {"criterion": "squared_error", "n_outputs": 2, "max_depth": 4},
    "several classes": {"criterion": "gini", "n_outputs": 2, "n_classes": 2, "max_depth": 4},
    "sparse": {"criterion": "gini", "kinds": ["tied", "tied", "binary", "tied"], "max_depth": 5},
}


class Fitted(NamedTuple):
    model: object
    X: np.ndarray
    y: np.ndarray
    kept: np.ndarray
    """Whether each row had a weight."""
    is_out: np.ndarray
    """bool (trees, rows)"""
    is_sparse: bool

    def on(self, backend):
        """The model, X and y, as this backend's users would hold them."""
        model = copy.copy(self.model).set_params(kernels=backend.kernels, device=backend.device)
        X = sparse.csc_array(self.X) if self.is_sparse else backend.array(self.X)
        return model, X, backend.array(self.y)

    def predictions(self, tree, X):
        """For each output, one tree's class probabilities or its prediction, as (rows, width)."""
        tree = self.model[tree]
        if not hasattr(tree, "classes_"):
            return list(tree.predict(X).reshape(len(X), -1).T[:, :, None])
        probabilities = tree.predict_proba(X)
        probabilities = probabilities if isinstance(probabilities, list) else [probabilities]
        return (
            [as_votes(each) for each in probabilities]
            if self.model.voting == "hard"
            else probabilities
        )

    def losses(self, predictions, rows):
        """Each row's squared error or Brier score, averaged over the outputs."""
        losses = []
        for each, true in zip(predictions, self.y.reshape(len(self.y), -1)[rows].T, strict=True):
            width = each.shape[1]
            wanted = true[:, None] if width == 1 else np.eye(width)[true]
            losses.append(((each - wanted) ** 2).sum(axis=1) / (2 if width == 2 else 1))
        return np.mean(losses, axis=0)


def as_votes(probabilities):
    return np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)]


@functools.cache
def fitted(name, n_trees=5):
    case = make_case(3, n_rows=60, **{"kinds": _MIXED} | CASES[name])
    if "categorical" in case.settings:
        case.settings["categorical_features"] = case.settings.pop("categorical")
    model = case.fit(CPU, n_trees)
    is_out = np.array([~np.isin(np.arange(60), drawn) for drawn in model.estimators_samples_])
    kept = np.ones(60, bool) if case.weights is None else case.weights > 0
    return Fitted(model, case.X, case.y, kept, is_out, name == "sparse")

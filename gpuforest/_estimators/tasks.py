"""What sets classifiers and regressors apart: their targets, predictions and scores."""

import math
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take
from gpuforest._arrays.place import place_of, to_host
from gpuforest._estimators.base import BaseForest
from gpuforest._prediction import mean_answers
from gpuforest._rules import gains
from gpuforest._tables.targets import read_labels, read_numbers, read_target, read_weights


class ForestClassifier(ClassifierMixin, BaseForest):
    _criteria: ClassVar[dict[str, int]] = {
        "gini": gains.GINI,
        "entropy": gains.ENTROPY,
        "log_loss": gains.ENTROPY,
        "misclassification": gains.MISCLASSIFICATION,
    }

    def _learn_target(self, y: Array) -> tuple[Array, int]:
        self.classes_, index = read_labels(y)
        self.n_classes_ = len(self.classes_)
        return index.astype(np.float64), self.n_classes_

    def _keep_oob(self, answers: Array, y: Array, scored: Array) -> None:
        self.oob_decision_function_ = answers
        predicted = self.classes_[answers.argmax(axis=1)]
        self.oob_score_ = _oob_score(self.oob_score, _accuracy, y[scored], predicted[scored])

    def predict_proba(self, X: Any) -> Array:
        """The mean over trees of the class shares in each row's leaf, in order of `classes_`."""
        return self._run(mean_answers, X)

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        place = place_of(shares)
        with place.made_current(), np.errstate(divide="ignore"):
            return place.xp.log(shares)

    def predict(self, X: Any) -> Array:
        """The most probable class. Labels that only NumPy can hold come as a NumPy array."""
        shares = self.predict_proba(X)
        place = place_of(shares)
        with place.made_current():
            best = place.xp.argmax(shares, axis=1)
            if self.classes_.dtype.kind in "biuf":
                return take(place.put(self.classes_), best)
            return self.classes_[to_host(best)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        return _accuracy(to_host(y), to_host(self.predict(X)), to_host(sample_weight))


class ForestRegressor(RegressorMixin, BaseForest):
    _criteria: ClassVar[dict[str, int]] = {"squared_error": gains.SQUARED_ERROR}

    def _learn_target(self, y: Array) -> tuple[Array, int]:
        return read_numbers(y), 0

    def _keep_oob(self, answers: Array, y: Array, scored: Array) -> None:
        self.oob_prediction_ = answers[:, 0]
        truth = read_numbers(y)[scored]
        self.oob_score_ = _oob_score(self.oob_score, r2_score, truth, answers[scored, 0])

    def predict(self, X: Any) -> Array:
        """The mean over trees of the mean target in each row's leaf."""
        return self._run(mean_answers, X)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        predicted = to_host(self.predict(X))
        return float(r2_score(to_host(y), predicted, sample_weight=to_host(sample_weight)))


def _accuracy(truth: Any, predicted: Array, sample_weight: Any = None) -> float:
    """scikit-learn's accuracy, also for labels such as dates and bytes, which it refuses."""
    truth = read_target(truth, predicted.shape[0])
    if predicted.dtype.kind in "biufU" and truth.dtype.kind != predicted.dtype.kind:
        return float(accuracy_score(truth, predicted, sample_weight=sample_weight))
    weights = read_weights(sample_weight, predicted.shape[0])
    return float(np.average(truth == predicted, weights=weights))


def _oob_score(setting: Any, default: Any, truth: Array, predicted: Array) -> float:
    metric = setting if callable(setting) else default
    return float(metric(truth, predicted)) if truth.shape[0] else math.nan

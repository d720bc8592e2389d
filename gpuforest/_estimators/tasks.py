"""What sets classifiers and regressors apart: their targets, predictions and scores."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take
from gpuforest._arrays.place import HOST, Place, place_of, to_host
from gpuforest._estimators.base import BaseForest
from gpuforest._estimators.class_weight import weigh_classes
from gpuforest._estimators.oob_scores import class_score, regression_score
from gpuforest._prediction import mean_answers
from gpuforest._rules import gains
from gpuforest._tables.targets import read_labels, read_numbers, read_target, read_weights
from gpuforest._training.recipe import Targets


class ForestClassifier(ClassifierMixin, BaseForest):
    _criteria: ClassVar[dict[str, int]] = {
        "gini": gains.GINI,
        "entropy": gains.ENTROPY,
        "log_loss": gains.ENTROPY,
        "misclassification": gains.MISCLASSIFICATION,
    }

    def _learn_target(self, y: Array, sample_weight: Array | None) -> Targets:
        self.classes_, index = read_labels(y)
        self.n_classes_ = len(self.classes_)
        weights = weigh_classes(self.class_weight, self.classes_, index, sample_weight)
        return Targets(index.astype(np.float64), weights, self.n_classes_)

    def _keep_oob(self, answers: Array, values: Array, scored: Array) -> None:
        self.oob_decision_function_ = answers
        index = values[scored].astype(np.int64)
        self.oob_score_ = class_score(self.oob_score, self.classes_, index, answers[scored])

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
        """The most probable class. Labels that `X`'s library cannot hold come as NumPy's."""
        return self._run(mean_answers, X, self._best_labels)

    def _best_labels(self, home: Place, shares: Array) -> Array:
        place = place_of(shares)
        if place is HOST and home is HOST:
            return self.classes_[shares.argmax(axis=1)]
        best = place.xp.argmax(shares, axis=1)
        if home is HOST or not _can_hold(home, self.classes_):
            return self.classes_[to_host(best)]
        return home.put(take(place.put(self.classes_), best))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        return _accuracy(y, self._run(mean_answers, X, self._host_labels), sample_weight)

    def _host_labels(self, _: Place, shares: Array) -> Array:
        return self._best_labels(HOST, shares)


class ForestRegressor(RegressorMixin, BaseForest):
    _criteria: ClassVar[dict[str, int]] = {"squared_error": gains.SQUARED_ERROR}

    def _learn_target(self, y: Array, sample_weight: Array | None) -> Targets:
        return Targets(read_numbers(y), sample_weight, 0)

    def _keep_oob(self, answers: Array, values: Array, scored: Array) -> None:
        self.oob_prediction_ = answers[:, 0]
        self.oob_score_ = regression_score(self.oob_score, values[scored], answers[scored, 0])

    def predict(self, X: Any) -> Array:
        """The mean over trees of the mean target in each row's leaf."""
        return self._run(mean_answers, X, lambda home, means: home.put(means[:, 0]))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        predicted = self._run(mean_answers, X, lambda _, means: to_host(means)[:, 0])
        truth = read_numbers(read_target(y, predicted.shape[0]))
        weights = read_weights(sample_weight, predicted.shape[0])
        return float(r2_score(truth, predicted, sample_weight=weights))


def _can_hold(place: Place, labels: Array) -> bool:
    """No other library has text, and JAX by default cuts numbers to 32 bits."""
    return labels.dtype.kind in "biuf" and to_host(place.put(labels)).tolist() == labels.tolist()


def _accuracy(truth: Any, predicted: Array, sample_weight: Any = None) -> float:
    """scikit-learn's accuracy, also for labels such as dates and bytes, which it refuses."""
    truth = read_target(truth, predicted.shape[0])
    weights = read_weights(sample_weight, predicted.shape[0])
    if predicted.dtype.kind in "biufU" and truth.dtype.kind != predicted.dtype.kind:
        return float(accuracy_score(truth, predicted, sample_weight=weights))
    return float(np.average(truth == predicted, weights=weights))

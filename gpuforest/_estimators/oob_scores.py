"""`oob_score_`, from the out-of-bag predictions.

Every scored row counts once, as in scikit-learn: weights shape the forest, not its score.
"""

import math
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from gpuforest._arrays import Array
from gpuforest._tables.formatting import show_category
from gpuforest._tables.messages import warn

_REGRESSION_WORDS = ("r2", "error", "deviance", "variance")
_OF_ONE_CLASS = ("f1", "fbeta", "precision", "recall", "jaccard", "average_precision")


def is_scorer_name(name: Any, for_classes: bool) -> bool:
    if not isinstance(name, str) or name not in metrics.get_scorer_names():
        return False
    return for_classes != any(word in name for word in _REGRESSION_WORDS)


def metric_name(setting: Any, classes: Any = None) -> str:
    """What `oob_score_` measures. A binary metric names the class that it took as positive."""
    if not callable(setting) and not isinstance(setting, str):
        return "R²" if classes is None else "accuracy"
    # These attributes are those of a scorer, and then those of a `functools.partial`.
    function = getattr(setting, "_score_func", getattr(setting, "func", setting))
    options = getattr(setting, "_kwargs", getattr(setting, "keywords", {}))
    name = setting if isinstance(setting, str) else getattr(function, "__name__", "score")
    if not isinstance(classes, np.ndarray) or len(classes) != 2:
        return name
    is_binary = options.get("average", "binary") == "binary"
    if name.endswith("likelihood_ratio"):
        positive = classes[1]
    elif name.removesuffix("_score") in _OF_ONE_CLASS and is_binary:
        is_first = _has_label_one(classes) and classes[0] == 1
        positive = options.get("pos_label", classes[0 if is_first else 1])
    else:
        return name
    return f"{name} of class {show_category(positive)}"


def _has_label_one(classes: Array) -> bool:
    """Binary scorers take 1 as the positive label. Where there is none, it is the last class."""
    return classes.dtype.kind in "biuf" and 1 in classes


def scored_rows(predictions: Array, weights: Array | None) -> Array:
    """The rows that have a prediction, and to which the caller gave some weight."""
    wanted = np.ones(predictions.shape[0], bool) if weights is None else weights > 0
    scored = wanted & ~np.isnan(predictions[:, 0])
    if n_left_out := np.count_nonzero(wanted) - np.count_nonzero(scored):
        warn(
            f"Some inputs do not have OOB scores: every tree drew {n_left_out} of the rows, so "
            "they get NaN and are left out of oob_score_. More trees would cover them."
        )
    return scored


def regression_score(setting: Any, truth: Array, predicted: Array) -> float:
    if truth.shape[0] == 0:
        return math.nan
    if _is_scorer(setting):
        return float(metrics.get_scorer(setting)(_KnownNumbers(), predicted, truth))
    return float((setting if callable(setting) else r2_in_any_units)(truth, predicted))


def r2_in_any_units(truth: Array, predicted: Array, weights: Array | None = None) -> float:
    """scikit-learn's R², on values near 1: the squares of others may overflow or vanish."""
    power = -math.frexp(np.abs(truth).max())[1]
    truth, predicted = np.ldexp(truth, power), np.ldexp(predicted.astype(np.float64), power)
    return float(metrics.r2_score(truth, predicted, sample_weight=weights))


def class_score(setting: Any, classes: Any, index: Array, proba: Array) -> float:
    """The score of `proba` for rows whose true classes are `classes[index]`.

    With several outputs, `classes` is a list and `proba` is (rows, classes, outputs).
    """
    if index.shape[0] == 0:
        return math.nan
    if isinstance(setting, str) and index.ndim == 1:
        return _named_score(setting, classes, index, proba)
    known = _KnownProbabilities(classes) if index.ndim == 1 else _KnownOutputs(classes)
    if _is_scorer(setting):
        return float(metrics.get_scorer(setting)(known, proba, known.labels(index)))
    if callable(setting):
        return float(setting(known.labels(index), known.predict(proba)))
    return float(np.mean((index == proba.argmax(axis=1)).reshape(len(index), -1).all(axis=1)))


def _is_scorer(setting: Any) -> bool:
    """Whether this is a name or comes from `make_scorer`, and so asks an estimator itself."""
    return isinstance(setting, str) or hasattr(setting, "set_score_request")


def _named_score(name: str, classes: Array, index: Array, proba: Array) -> float:
    if name.startswith("roc_auc"):
        return _area_under_curve(name, index, proba)
    labels = np.arange(len(classes))
    # Without `labels`, these two take the classes from the scored rows, which may lack some.
    if name == "neg_log_loss":
        return -float(metrics.log_loss(index, proba, labels=labels)) if labels[-1] else 0.0
    if name == "neg_brier_score":
        return -float(metrics.brier_score_loss(index, proba, labels=labels)) if labels[-1] else 0.0
    if _has_label_one(classes):
        labels = classes
    return float(metrics.get_scorer(name)(_KnownProbabilities(labels), proba, labels[index]))


def _area_under_curve(name: str, index: Array, proba: Array) -> float:
    """Over the classes that the rows hold. Plain "roc_auc" sets each against the rest."""
    present = np.unique(index)
    if len(present) < 2:
        return math.nan
    if len(present) == 2:
        present = present[1:]
    if "ovo" in name and len(present) > 2:
        kept = proba[:, present] + np.finfo(float).tiny
        kept = proba if len(present) == proba.shape[1] else kept / kept.sum(1, keepdims=True)
        return float(metrics.get_scorer(name)(_KnownProbabilities(present), kept, index))
    areas = [metrics.roc_auc_score(index == at, proba[:, at]) for at in present]
    sizes = np.bincount(index)[present] if name.endswith("weighted") else None
    return float(np.average(areas, weights=sizes))


class _KnownNumbers(RegressorMixin, BaseEstimator):
    """A stand-in estimator for a scorer. It is given the predictions as `X`, and returns them."""

    def predict(self, X: Array) -> Array:
        return X


class _KnownProbabilities(ClassifierMixin, BaseEstimator):
    """The same for a classifier, given class probabilities."""

    def __init__(self, classes_: Array) -> None:
        self.classes_ = classes_

    def labels(self, index: Array) -> Array:
        return self.classes_[index]

    def predict(self, X: Array) -> Array:
        return self.labels(X.argmax(axis=1))

    def predict_proba(self, X: Array) -> Array:
        return X


class _KnownOutputs(_KnownProbabilities):
    """The same for several outputs."""

    def labels(self, index: Array) -> Array:
        return np.stack([own[at] for own, at in zip(self.classes_, index.T, strict=True)], axis=1)

    def predict_proba(self, X: Array) -> Array:
        return list(X.transpose(2, 0, 1))

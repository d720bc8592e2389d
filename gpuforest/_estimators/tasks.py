"""What sets classifiers and regressors apart: their targets, predictions and scores."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, backend_of, to_host
from gpuforest._arrays.operations import take
from gpuforest._estimators.class_weight import weigh_classes
from gpuforest._estimators.oob_scores import r2_in_any_units
from gpuforest._estimators.supervised import Supervised
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest, each_output
from gpuforest._prediction import best_classes, mean_predictions
from gpuforest._rules import gains
from gpuforest._tables.row_order import check_row_order
from gpuforest._tables.targets import (
    indices_among,
    match_labels,
    read_labels,
    read_numbers,
    read_target,
    read_weights,
)
from gpuforest._training.recipe import Targets


class Classifier(ClassifierMixin, Supervised):
    _attributes = """
    classes_, n_classes_
        The sorted labels, and their number. With several outputs, a list of each.
    """
    _criteria: ClassVar[dict[str, int]] = {
        "gini": gains.GINI,
        "entropy": gains.ENTROPY,
        "log_loss": gains.ENTROPY,
        "misclassification": gains.MISCLASSIFICATION,
    }
    classes_: Any
    n_classes_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _learn_target(self, y: Array, sample_weight: Array | None, earlier: Any) -> Targets:
        if y.ndim > 1 and self.criterion == "misclassification":
            raise ValueError("criterion='misclassification' takes one output. Use 'gini'.")
        outputs = [y] if y.ndim == 1 else list(y.T)
        if earlier is None:
            classes, indices = map(list, zip(*map(read_labels, outputs), strict=True))
        else:
            classes = earlier._classes
            indices = list(map(match_labels, outputs, classes))
        if y.ndim == 1:
            self.classes_, self.n_classes_, index = classes[0], len(classes[0]), indices[0]
        else:
            self.classes_, self.n_classes_ = classes, list(map(len, classes))
            index = np.stack(indices, axis=1)
        weights = weigh_classes(self.class_weight, classes, indices, sample_weight)
        return Targets(index.astype(np.float64), weights, self._n_classes)

    @property
    def _n_classes(self) -> int | tuple[int, ...]:
        return self.n_classes_ if self.n_outputs_ == 1 else tuple(self.n_classes_)

    @property
    def _classes(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _class_shares(self, kernels: Kernels, forest: Forest, X: Array) -> list[Array]:
        return each_output(
            mean_predictions(kernels, self._averaged_forest(forest), X), self._n_classes
        )

    def _best_classes(self, kernels: Kernels, forest: Forest, X: Array) -> list[Array]:
        return best_classes(kernels, self._averaged_forest(forest), X, self._n_classes)

    def predict_proba(self, X: Any) -> Array:
        """Each row's class shares, in order of `classes_`. With several outputs, a list of them."""
        shares = self._run(
            self._class_shares, X, lambda input_backend, each: list(map(input_backend.put, each))
        )
        return shares[0] if self.n_outputs_ == 1 else shares

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        return _logarithm(shares) if self.n_outputs_ == 1 else list(map(_logarithm, shares))

    def predict(self, X: Any) -> Array:
        """The most probable class. Labels that `X`'s library cannot hold come as NumPy's."""
        return self._run(self._best_classes, X, self._labels, results_per_row=1)

    def _labels(self, input_backend: Backend, indices: list[Array]) -> Array:
        """The classes that each output's indices stand for. Several outputs add a last axis."""
        if input_backend is HOST and len(indices) == 1 and type(indices[0]) is np.ndarray:
            return self.classes_[indices[0]]
        pairs = zip(self._classes, indices, strict=True)
        if input_backend is HOST or not all(
            _can_hold(input_backend, classes) for classes in self._classes
        ):
            backend = input_backend = HOST
        else:
            backend = backend_of(indices[0])
        labels = [take(backend.put(classes), backend.put(index)) for classes, index in pairs]
        return input_backend.put(
            labels[0] if len(labels) == 1 else backend.xp.stack(labels, axis=-1)
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`. With several outputs, a row must be right in all of them."""
        best = self._run(self._best_classes, X, _stacked_on_host, results_per_row=1)
        check_row_order(X, y=y, sample_weight=sample_weight)
        return _accuracy(y, best, self._classes, sample_weight)


class Regressor(RegressorMixin, Supervised):
    _criteria: ClassVar[dict[str, int]] = {
        "squared_error": gains.SQUARED_ERROR,
        "poisson": gains.POISSON,
    }

    def _learn_target(self, y: Array, sample_weight: Array | None, earlier: Any) -> Targets:
        y = read_numbers(y)
        if self.criterion == "poisson":
            _check_counts(y if sample_weight is None else y[sample_weight > 0])
        return Targets(y, sample_weight, 0)

    def predict(self, X: Any) -> Array:
        """The mean target in each row's leaf, averaged over the trees."""
        return self._run(mean_predictions, X, shaped_like_y)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`, averaged over the outputs."""
        predicted = self._run(mean_predictions, X, lambda _, means: shaped_like_y(HOST, means))
        return r2_of(X, y, predicted, sample_weight)


def r2_of(X: Any, y: Any, predicted: Array, sample_weight: Any) -> float:
    check_row_order(X, y=y, sample_weight=sample_weight)
    truth = read_numbers(read_target(y, predicted.shape[0], warn_of_column=False))
    return r2_in_any_units(truth, predicted, _score_weights(sample_weight, predicted.shape[0]))


def _score_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Scaled exactly, so that their sum cannot overflow."""
    weights = read_weights(sample_weight, n_rows)
    return None if weights is None else np.ldexp(weights, -np.frexp(weights.max())[1])


def shaped_like_y(input_backend: Backend, means: Array) -> Array:
    """`means` in the caller's place, with no axis for a single output."""
    return input_backend.put(means[..., 0] if means.shape[-1] == 1 else means)


def _check_counts(y: Array) -> None:
    if y.min() < 0:
        raise ValueError(f"criterion='poisson' needs y >= 0, but y has the value {y.min()}.")
    if not y.any(axis=0).all():
        raise ValueError("criterion='poisson' needs some y > 0 in each output.")


def _logarithm(shares: Array) -> Array:
    backend = backend_of(shares)
    with backend.made_current(), np.errstate(divide="ignore"):
        return backend.xp.log(shares)


def _can_hold(backend: Backend, labels: Array) -> bool:
    """No other library has text, and JAX by default cuts numbers to 32 bits."""
    return labels.dtype.kind in "biuf" and to_host(backend.put(labels)).tolist() == labels.tolist()


def _stacked_on_host(_: Backend, indices: list[Array]) -> Array:
    return np.stack(list(map(to_host, indices)), axis=1)


def _accuracy(truth: Any, predicted: Array, classes: list[Array], sample_weight: Any) -> float:
    """`predicted` holds indices among each output's `classes`."""
    truth = read_target(truth, predicted.shape[0], warn_of_column=False)
    weights = _score_weights(sample_weight, predicted.shape[0])
    outputs = truth.reshape(len(truth), -1).T
    if len(outputs) != len(classes):
        shape = predicted.shape[: min(len(classes), 2)]
        raise ValueError(f"y has shape {truth.shape}, but the predictions have {shape}.")
    indices = np.stack(list(map(indices_among, outputs, classes)), axis=1)
    return float(np.average((indices == predicted).all(axis=1), weights=weights))

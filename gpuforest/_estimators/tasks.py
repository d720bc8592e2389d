"""What sets classifiers and regressors apart: their targets, predictions and scores."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, backend_of, to_host
from gpuforest._arrays.operations import take
from gpuforest._estimators import parameters
from gpuforest._estimators.class_weight import weigh_classes
from gpuforest._estimators.oob_scores import r2_in_any_units
from gpuforest._estimators.supervised import Supervised
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest, each_output
from gpuforest._prediction import best_classes
from gpuforest._tables.row_order import check_row_order
from gpuforest._tables.targets import (
    indices_among,
    match_labels,
    read_labels,
    read_numbers,
    read_target,
    read_weights,
)
from gpuforest._training.targets import Targets


class Classifier(ClassifierMixin, Supervised):
    _attributes = """
    classes_, n_classes_
        The sorted labels, and their number. With several outputs, a list of each.
    """
    _parameters = parameters.supervised(for_classes=True)
    classes_: Any
    n_classes_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._is_multi_output
        return tags

    def _learn_target(self, y: Array, sample_weight: Array | None, earlier: Any) -> Targets:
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

    def _probabilities(self, kernels: Kernels, forest: Forest, X: Array) -> list[Array]:
        return each_output(self._predictions(kernels, forest, X), self._n_classes)

    def _best_classes(self, kernels: Kernels, forest: Forest, X: Array) -> list[Array]:
        return best_classes(kernels, self._averaged_forest(forest), X, self._n_classes)

    def predict_proba(self, X: Any) -> Array:
        """Each row's class probabilities, in order of `classes_`. Several outputs give a list."""
        found = self._run(self._probabilities, X, lambda caller, each: list(map(caller.put, each)))
        return found[0] if self.n_outputs_ == 1 else found

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`."""
        found = self.predict_proba(X)
        return _logarithm(found) if self.n_outputs_ == 1 else list(map(_logarithm, found))

    def predict(self, X: Any) -> Array:
        """The most probable class. Labels that `X`'s library cannot hold come as NumPy's."""
        return self._run(self._best_classes, X, self._labels, results_per_row=1)

    def _labels(self, caller: Backend, indices: list[Array]) -> Array:
        """The classes that each output's indices stand for. Several outputs add a last axis."""
        if caller is HOST and len(indices) == 1 and type(indices[0]) is np.ndarray:
            return self.classes_[indices[0]]
        pairs = zip(self._classes, indices, strict=True)
        if caller is HOST or not all(_can_hold(caller, classes) for classes in self._classes):
            backend = caller = HOST
        else:
            backend = backend_of(indices[0])
        labels = [take(backend.put(classes), backend.put(index)) for classes, index in pairs]
        return caller.put(labels[0] if len(labels) == 1 else backend.xp.stack(labels, axis=-1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`. With several outputs, a row must be right in all of them."""
        best = self._run(self._best_classes, X, _stacked_on_host, results_per_row=1)
        check_row_order(X, y=y, sample_weight=sample_weight)
        y = read_target(y, len(best), warn_of_column=False)
        weights = _score_weights(sample_weight, len(best))
        outputs = y.reshape(len(y), -1).T
        if len(outputs) != self.n_outputs_:
            shape = best.shape[: min(self.n_outputs_, 2)]
            raise ValueError(f"y has shape {y.shape}, but the predictions have {shape}.")
        indices = np.stack(list(map(indices_among, outputs, self._classes)), axis=1)
        return float(np.average((indices == best).all(axis=1), weights=weights))


class Regressor(RegressorMixin, Supervised):
    _parameters = parameters.supervised(for_classes=False)

    def _store(self, arguments: dict[str, Any]) -> None:
        if isinstance(name := arguments.get("criterion"), str) and name == "friedman_mse":
            message = "criterion='friedman_mse' is deprecated. It equals 'squared_error'."
            warnings.warn(message, FutureWarning, stacklevel=3)
            arguments = arguments | {"criterion": "squared_error"}
        super()._store(arguments)

    def predict(self, X: Any) -> Array:
        """The mean target in each row's leaf, averaged over the trees."""
        return self._run(self._predictions, X, shaped_like_y)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`, averaged over the outputs."""
        predicted = self._run(self._predictions, X, lambda _, means: shaped_like_y(HOST, means))
        return r2_of(X, y, predicted, sample_weight)


def r2_of(X: Any, y: Any, predicted: Array, sample_weight: Any) -> float:
    check_row_order(X, y=y, sample_weight=sample_weight)
    truth = read_numbers(read_target(y, predicted.shape[0], warn_of_column=False))
    return r2_in_any_units(truth, predicted, _score_weights(sample_weight, predicted.shape[0]))


def _score_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """The weights, scaled exactly so that their sum cannot overflow."""
    weights = read_weights(sample_weight, n_rows)
    return None if weights is None else np.ldexp(weights, -np.frexp(weights.max())[1])


def shaped_like_y(caller: Backend, means: Array) -> Array:
    """`means` on the caller's backend, with no axis for a single output."""
    return caller.put(means[..., 0] if means.shape[-1] == 1 else means)


def _logarithm(probabilities: Array) -> Array:
    backend = backend_of(probabilities)
    with backend.made_current(), np.errstate(divide="ignore"):
        return backend.xp.log(probabilities)


def _can_hold(backend: Backend, labels: Array) -> bool:
    """No other library has text, and JAX by default cuts numbers to 32 bits."""
    return labels.dtype.kind in "biuf" and to_host(backend.put(labels)).tolist() == labels.tolist()


def _stacked_on_host(_: Backend, indices: list[Array]) -> Array:
    return np.stack(list(map(to_host, indices)), axis=1)

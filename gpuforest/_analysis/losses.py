"""Squared error, the Brier score and the error rate, as sums of squared residuals."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, backend_of
from gpuforest._kernels.scalar.permutation import Truth
from gpuforest._rules.primitives import to_float
from gpuforest._training.targets import Targets


def make_truth(backend: Backend, targets: Targets, unit: float, of_votes: bool = False) -> Truth:
    """Prepare the mean loss over the outputs, for predictions in which 1.0 stands for `unit`.

    With classes it is the Brier score, halved for two classes as in scikit-learn. With `of_votes`,
    it is the error rate of predictions that are wholly for one class.
    """
    values = targets.outputs.T / unit
    n_outputs = values.shape[1]
    n_classes = np.broadcast_to(targets.n_classes, n_outputs)
    output = np.repeat(np.arange(n_outputs), np.maximum(n_classes, 1))
    level = np.concatenate([np.arange(count, dtype=np.float64) for count in n_classes])
    factor = np.where(of_votes | (n_classes == 2), 0.5, 1.0)[output] / n_outputs
    flat, output, level, factor = map(backend.put, (values.ravel(), output, level, factor))
    return Truth(flat, output, level, factor, n_outputs)


def true_values(truth: Truth) -> Array:
    """float64 (rows, outputs)"""
    return backend_of(truth.values).xp.reshape(truth.values, (-1, truth.n_outputs))


def residuals(truth: Truth, predictions: Array, values: Array) -> Array:
    """How far each column of `predictions` is above the truth, given those rows' `true_values`."""
    wanted = backend_of(values).xp.take(values, truth.output, axis=1)
    return predictions - (to_float(wanted == truth.label) if truth.label.shape[0] else wanted)

"""Squared error, the Brier score and the error rate, and how they fall as trees are added."""

import numpy as np

from gpuforest._analysis.out_of_bag import BaggedRows
from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, backend_of, to_host
from gpuforest._arrays.operations import take, where_true
from gpuforest._kernels.scalar.permutation import Truth
from gpuforest._model.forest import each_output
from gpuforest._prediction.routing import add_leaf_values
from gpuforest._rules.primitives import to_float
from gpuforest._training.targets import Targets
from gpuforest._training.train import Report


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


def oob_losses(bagged: BaggedRows, targets: Targets, report_trees: Report) -> tuple[Array, Array]:
    """On the host, float64 (trees): the loss, and the error rate (zero in regression).

    Each is over the rows that some tree so far has left out, and is NaN while there are none.
    """
    kernels, forest, n_rows = bagged.kernels, bagged.forest, bagged.X.shape[0]
    backend, unit = kernels.backend, forest.units.target
    xp, truth = backend.xp, make_truth(backend, targets, unit)
    weights = np.ones(n_rows) if targets.weights is None else targets.weights
    weights = backend.put(weights / weights.max())
    totals = backend.zeros((n_rows, forest.n_outputs), "float64")
    n_trees, counted, losses, errors = (backend.zeros(n_rows, "float64") for _ in range(4))
    sums = []
    for batch in bagged.batches():
        counts = bagged.counts(batch)
        for at, tree in enumerate(batch.trees):
            own = counts[at : at + 1, :]
            add_leaf_values(kernels, forest, bagged.X, range(tree, tree + 1), own, totals)
            n_trees += to_float(is_out := own[0, :] == 0)
            rows = where_true(is_out)  # The predictions of the others have not changed.
            predictions = take(totals, rows) / take(n_trees, rows)[:, None]
            values, weight = take(true_values(truth), rows), take(weights, rows)
            counted[is_out] = weight
            residual = residuals(truth, predictions, values)
            losses[is_out] = weight * xp.sum(residual * residual * truth.factor, axis=1)
            if targets.n_classes:
                errors[is_out] = weight * to_float(_is_wrong(predictions, values, targets))
            sums.append(xp.stack([xp.sum(each) for each in (counted, losses, errors)]))
            report_trees(1)
    total_weight, loss, error = to_host(xp.stack(sums)).T
    divisor = np.where(total_weight > 0, total_weight, np.nan)
    return loss / divisor * unit * unit, error / divisor


def _is_wrong(probabilities: Array, values: Array, targets: Targets) -> Array:
    """Whether the most probable class is wrong in any output."""
    xp = backend_of(probabilities).xp
    best = [xp.argmax(each, axis=1) for each in each_output(probabilities, targets.n_classes)]
    return xp.any(to_float(xp.stack(best, axis=1)) != values, axis=1)

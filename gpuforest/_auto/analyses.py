"""Permutation importance, partial dependence and SHAP values of the whole blend."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from gpuforest._analysis.out_of_bag import BaggedRows
from gpuforest._analysis.partial_dependence import Axis, Sample
from gpuforest._analysis.permutation import Question
from gpuforest._analysis.shuffling import loss_increases, rows_to_shuffle, with_columns
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._auto.blend import Blend
from gpuforest._auto.problem import Folds
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._tables.matrices import matrix_rows
from gpuforest._training.targets import Targets
from gpuforest._training.train import Report


def permutation_importances(
    bagged: BaggedRows,
    blend: Blend,
    folds: Folds,
    targets: Targets,
    question: Question,
    report: Report,
) -> Array:
    """float64 (groups of columns, shuffles): the increase in the out-of-bag loss."""
    kernels = bagged.kernels
    rows = rows_to_shuffle(folds.validation, targets.weights, question.seed)
    targets, fold = targets.of_rows(rows), folds.of_row[rows]
    fits = [(blend.of_fit(fit), np.flatnonzero(fold == fit)) for fit in np.unique(fold).tolist()]

    def loss(X: Array, predictions: Array) -> float:
        for own_blend, own in fits:
            own_bagged = kernels.backend.put(predictions[own])
            predictions[own] = to_host(
                own_blend.corrected(kernels, own_bagged, matrix_rows(X, own))
            )
        return _mean_loss(predictions, targets, question.of_votes)

    return loss_increases(bagged, rows, loss, blend.used_columns(bagged.forest), question, report)


def _mean_loss(predictions: Array, targets: Targets, of_votes: bool) -> float:
    """The error rate, Brier score or squared error of the rows that have a prediction."""
    truth, has_prediction = targets.outputs.T, ~np.isnan(predictions[:, 0])
    if of_votes:
        losses = predictions.argmax(axis=1) != truth[:, 0]
    elif targets.n_classes:
        errors = predictions - (truth == np.arange(predictions.shape[1]))
        losses = np.square(errors).sum(axis=1) / (2 if targets.n_classes == 2 else 1)
    else:
        losses = np.square(predictions - truth).mean(axis=1)
    weights = 1.0 if targets.weights is None else targets.weights / targets.weights.max()
    return float(np.average(np.where(has_prediction, losses, 0), weights=weights * has_prediction))


def mean_probabilities(
    kernels: Kernels,
    forest: Forest,
    blend: Blend,
    sample: Sample,
    axes: Sequence[Axis],
    report: Report,
) -> Array:
    """A classifier's partial dependence. A softmax is no sum over trees, so this is brute force."""
    (columns, points), means = _grid_points(axes), []
    for point in points:
        X = with_columns(sample.X, columns, np.tile(point, (sample.X.shape[0], 1)))
        means.append(_mean(blend.predict(kernels, forest, X), sample.weights))
        report(1)
    return kernels.backend.put(_on_grid(np.stack(means), axes))


def additive_means(kernels: Kernels, blend: Blend, sample: Sample, axes: Sequence[Axis]) -> Array:
    """What the intercept and the additive model add to a regressor's partial dependence."""
    columns, points = _grid_points(axes)
    grid = with_columns(sparse.csr_array((len(points), sample.X.shape[1])), columns, points)
    is_on_grid = np.isin(blend.additive.terms.column, columns)
    others = blend.additive.of_terms(~is_on_grid).scores(kernels.backend, sample.X)
    means = blend.additive.of_terms(is_on_grid).scores(HOST, grid) + _mean(others, sample.weights)
    return kernels.backend.put(_on_grid(means + blend.intercept, axes))


def _grid_points(axes: Sequence[Axis]) -> tuple[list[int], Array]:
    """The columns that the grid sets, and their values (points, columns)."""
    columns = [column for axis in axes for column in (axis.column, *axis.further)]
    values = (np.column_stack([axis.points, *axis.further_points]) for axis in axes)
    return columns, np.array(list(map(np.concatenate, itertools.product(*values))))


def _mean(values: Array, weights: Array | None) -> Array:
    return np.average(to_host(values), 0, None if weights is None else weights / weights.max())


def _on_grid(means: Array, axes: Sequence[Axis]) -> Array:
    return means.reshape(*(len(axis.points) for axis in axes), -1)


def add_shap_values(
    kernels: Kernels, blend: Blend, X: Array, sources: Array, values: Array
) -> None:
    """Add the additive model's SHAP values to the trees'.

    The terms are centred on their means, so a column's SHAP value is the sum of its terms.
    """
    term_columns = sources[blend.additive.terms.column]
    for column in np.unique(term_columns).tolist():
        own = blend.additive.of_terms(term_columns == column)
        values[:, column, :] += own.scores(kernels.backend, X)

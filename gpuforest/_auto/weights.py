"""The components' weights, fitted to their out-of-bag scores.

Weights are never negative. A Gaussian prior pulls them towards a default, which stops a small table
from overfitting them and a separable one from making every probability 0 or 1.
"""

import numpy as np
from scipy import linalg, optimize, special

from gpuforest._arrays import Array
from gpuforest._auto.problem import Problem

_PRIOR_PRECISION = 8.0
_LEAST_VARIANCE = 1e-12
"""As a fraction of the targets' variance. It keeps an exact fit from dividing by zero."""


def least_squares_weights(problem: Problem, scores: Array, default: Array) -> Array:
    """`scores` is (components, validation rows, width), less the baseline."""
    rows = problem.folds.validation
    residuals, row_weights = problem.truth(rows) - problem.mean, problem.weights[rows]
    weighted = scores * row_weights[:, None]
    gram = np.einsum("arw,brw->ab", weighted, scores)
    products = np.einsum("arw,rw->a", weighted, residuals)
    total = np.einsum("r,rw,rw->", row_weights, residuals, residuals)
    least_error = max((total - 2 * products + gram.diagonal()).min(), _LEAST_VARIANCE * total)
    if not least_error:
        return default
    penalty = max(_PRIOR_PRECISION * least_error / row_weights.sum(), _LEAST_VARIANCE * gram.max())
    root = linalg.cholesky(gram + penalty * np.eye(len(default)))
    wanted = linalg.solve_triangular(root, products + penalty * default, trans="T")
    return optimize.nnls(root, wanted)[0]


def log_loss_weights(problem: Problem, scores: Array, default: Array) -> Array:
    """As `least_squares_weights`, for a softmax. A last weight is added for the baseline itself."""
    rows = problem.folds.validation
    truth, row_weights = problem.truth(rows), problem.weights[rows, None]
    scores = np.concatenate([scores, np.broadcast_to(problem.baseline, truth.shape)[None]])
    default = np.append(default, 1.0)

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        logarithms = special.log_softmax(np.einsum("a,arw->rw", weights, scores), axis=1)
        errors, change = row_weights * (np.exp(logarithms) - truth), weights - default
        loss = _PRIOR_PRECISION / 2 * change @ change - np.sum(row_weights * truth * logarithms)
        return loss, np.einsum("arw,rw->a", scores, errors) + _PRIOR_PRECISION * change

    bounds = [(0.0, None)] * len(default)
    return optimize.minimize(loss_and_gradient, default, jac=True, bounds=bounds, tol=1e-7).x

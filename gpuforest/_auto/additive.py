"""The additive model: a ridge regression on piecewise linear terms and on common categories.

Trees approximate a smooth trend in steps, and learn a sum of many small effects slowly. This model
does both well.
"""

import itertools
import math
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend
from gpuforest._arrays.operations import as_float64
from gpuforest._arrays.threads import even_slices
from gpuforest._auto.problem import Problem, sample_of
from gpuforest._tables.matrices import host_rows, is_sparse

_MOST_ROWS = 10_000
_MOST_OPERATIONS = 2e9
"""The terms are limited so that their Gram matrix takes no more multiplications than this."""
_MOST_TERMS = 5_000
_MOST_PIECES = 8
_ROWS_PER_PIECE = 20
_LEAST_CATEGORY_ROWS = 3
_PENALTIES = 10.0 ** np.arange(-2.0, 6.0, 0.5)
_VALUES_AT_ONCE = 2**18
_GPU_VALUES_AT_ONCE = 2**24
_BLAS_LIMIT = threading.Lock()  # Overlapping limits would restore one another's thread count.


class Terms(NamedTuple):
    """Functions of one column each, with values in [0, 1]. Every field is a flat array.

    A term rises linearly from 0 at `low` to 1 at `high`, and is constant beyond them. Where `high`
    is not above `low`, it is instead 1 for the value `low` alone.
    """

    column: Array
    low: Array
    high: Array
    if_missing: Array

    @property
    def half_width(self) -> Array:
        """Half of each ramp's width, which cannot overflow. It is 1 for the other terms."""
        return np.where(self.high > self.low, self.high / 2 - self.low / 2, 1.0)

    def values(self, backend: Backend, X: Array) -> Array:
        """float64 (rows, terms)"""
        xp = backend.xp
        column, low, high, if_missing, half_width = map(backend.put, (*self, self.half_width))
        x = backend.put(X[:, self.column].toarray()) if is_sparse(X) else xp.take(X, column, axis=1)
        x = as_float64(x)
        ramp = (xp.minimum(xp.maximum(x, low), high) / 2 - low / 2) / half_width
        return xp.where(xp.isnan(x), if_missing, xp.where(high > low, ramp, as_float64(x == low)))


class AdditiveModel(NamedTuple):
    terms: Terms
    centres: Array
    """float64 (terms): each term's mean in training."""
    coefficients: Array
    """float64 (fits, width, terms). The model is the mean of the fits."""

    @classmethod
    def empty(cls, n_fits: int, width: int) -> "AdditiveModel":
        none = np.empty(0)
        terms = Terms(np.empty(0, np.int64), none, none, none)
        return cls(terms, none, np.empty((n_fits, width, 0)))

    def of_fit(self, fit: int) -> "AdditiveModel":
        return self._replace(coefficients=self.coefficients[fit : fit + 1])

    def of_terms(self, own: Array) -> "AdditiveModel":
        terms = Terms(*(field[own] for field in self.terms))
        return AdditiveModel(terms, self.centres[own], self.coefficients[:, :, own])

    def scores(self, backend: Backend, X: Array) -> Array:
        """float64 (rows, width). Without BLAS, a row's result does not depend on its batch."""
        xp = backend.xp
        coefficients = np.ascontiguousarray(self.coefficients).mean(axis=0)
        scores = backend.zeros((X.shape[0], len(coefficients)), "float64")
        if not coefficients.size:
            return scores
        at_once = (_VALUES_AT_ONCE if backend.is_host else _GPU_VALUES_AT_ONCE) // coefficients.size
        centres, coefficients = backend.put(self.centres), backend.put(coefficients)
        for rows in even_slices(X.shape[0], at_once):
            centred = self.terms.values(backend, X[rows, :]) - centres
            scores[rows, :] = xp.sum(centred[:, None, :] * coefficients, axis=2)
        return scores


def fit_additive(problem: Problem) -> AdditiveModel:
    """Fit to the centred `truth`, with the penalty that predicts the left-out folds best."""
    fold, n_fits, _ = problem.folds
    rows = sample_of(np.arange(problem.n_rows), _MOST_ROWS, problem.seed)
    X = host_rows(problem.X, rows)
    terms, scales = _choose_terms(X, problem.categorical)
    if not len(scales):
        return AdditiveModel.empty(n_fits, problem.width)
    values, weights = terms.values(HOST, X), problem.weights[rows]
    centres, roots = np.average(values, axis=0, weights=weights), np.sqrt(weights)[:, None]
    design = (values - centres) * scales * roots
    wanted = (problem.truth(rows) - problem.mean) * roots

    paths, errors = [], np.zeros(len(_PENALTIES))
    with _BLAS_LIMIT, threadpool_limits(1, "blas"):  # The sums' order depends on BLAS's threads.
        for is_out in fold[rows] == np.arange(n_fits)[:, None]:
            paths.append(_ridge_path(design[~is_out], wanted[~is_out]))
            errors += np.square(design[is_out] @ paths[-1] - wanted[is_out]).sum(axis=(1, 2))
    coefficients = np.stack([path[errors.argmin()].T for path in paths])
    return AdditiveModel(terms, centres, coefficients * scales)


def _ridge_path(design: Array, wanted: Array) -> Array:
    """The coefficients for every penalty, as (penalties, terms, width)."""
    is_tall = design.shape[0] >= design.shape[1]
    eigenvalues, vectors = linalg.eigh(design.T @ design if is_tall else design @ design.T)
    projected = vectors.T @ (design.T @ wanted if is_tall else wanted)
    solutions = vectors @ (projected / (eigenvalues + _PENALTIES[:, None])[:, :, None])
    return solutions if is_tall else design.T @ solutions


class _Candidate(NamedTuple):
    priority: float
    column: int
    low: float
    high: float
    if_missing: float = 0.0
    scale: float = 1.0
    """The term is multiplied by this in the ridge regression."""


def _choose_terms(X: Array, categorical: tuple[int, ...]) -> tuple[Terms, Array]:
    """The terms that vary in the most rows, and their scales. The targets play no part."""
    n_rows, n_columns = X.shape
    n_terms = max(math.sqrt(_MOST_OPERATIONS / n_rows), _MOST_OPERATIONS / n_rows**2)
    n_terms = int(min(n_terms, _MOST_TERMS))
    n_pieces = min(_MOST_PIECES, n_rows // _ROWS_PER_PIECE // max(1, n_columns - len(categorical)))
    columns = np.arange(n_columns)
    if is_sparse(X):
        columns = np.argsort(-np.bincount(X.indices, minlength=n_columns), stable=True)[:n_terms]
        X = X[:, columns].toarray()
    candidates: list[_Candidate] = []
    for column, values in zip(columns.tolist(), X.T, strict=True):
        known = np.sort(values[np.isfinite(values)]).astype(np.float64)
        if column in categorical:
            candidates += _category_terms(column, known, n_rows)
        elif len(known) and known[0] / 2 < known[-1] / 2:
            candidates += _numeric_terms(column, known, n_pieces)
        if 0 < (n_missing := int(np.isnan(values).sum())) < n_rows:
            priority = min(n_missing, n_rows - n_missing)
            candidates.append(_Candidate(priority, column, math.nan, math.nan, 1.0))
    chosen = sorted(candidates, key=lambda each: -each.priority)[:n_terms]
    _, column, low, high, if_missing, scales = np.array(chosen).reshape(-1, 6).T.copy()
    return Terms(column.astype(np.int64), low, high, if_missing), scales


def _category_terms(column: int, known: Array, n_rows: int) -> Iterator[_Candidate]:
    for category, count in zip(*np.unique(known, return_counts=True), strict=True):
        if _LEAST_CATEGORY_ROWS <= count < n_rows:
            yield _Candidate(min(count, n_rows - count), column, category, category)


def _numeric_terms(column: int, known: Array, n_pieces: int) -> Iterator[_Candidate]:
    """A standardised linear term, and ramps between quantiles of the sorted `known` values."""

    def ramp(low: float, high: float) -> Array:
        return (np.clip(known, low, high) / 2 - low / 2) / (high / 2 - low / 2)

    n_unusual = int(np.count_nonzero(known != known[len(known) // 2]))
    linear = ramp(known[0], known[-1])
    yield _Candidate(n_unusual, column, known[0], known[-1], linear.mean(), 1 / linear.std())
    knots = np.unique(
        known[np.rint(np.linspace(0.01, 0.99, n_pieces + 1) * (len(known) - 1)).astype(int)]
    )
    if len(knots) > 2:
        for low, high in itertools.pairwise(knots):
            if low / 2 < high / 2:
                yield _Candidate(
                    n_unusual / _ROWS_PER_PIECE, column, low, high, ramp(low, high).mean()
                )

"""Permutation importance for a loss that needs the whole model's out-of-bag predictions."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from gpuforest._analysis.out_of_bag import BaggedRows, oob_predictions
from gpuforest._analysis.permutation import Question
from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._rules import draws
from gpuforest._tables.matrices import is_sparse, matrix_rows
from gpuforest._training.samplers import least_hashed
from gpuforest._training.train import Report

_MOST_ROWS = 10_000
_LEAST_SHUFFLES, _MOST_SHUFFLES = 3, 10


def rows_to_shuffle(rows: Array, weights: Array | None, seed: int) -> Array:
    """A sample of those `rows` that have a weight, in their order."""
    rows = rows if weights is None else rows[weights[rows] > 0]
    if len(rows) < 2:
        raise ValueError(
            "Fewer than two out-of-bag rows have a weight, so there is nothing to shuffle."
        )
    key = draws.sample_key(np.array([seed]))
    return rows if len(rows) <= _MOST_ROWS else rows[least_hashed(key, len(rows), _MOST_ROWS)]


def loss_increases(
    bagged: BaggedRows,
    rows: Array,
    loss: Callable[[Array, Array], float],
    used_columns: set[int],
    question: Question,
    report: Report,
) -> Array:
    """float64 (groups of columns, shuffles): how much `loss` rises on these training rows.

    `loss` takes the rows as shuffled, and the forest's out-of-bag predictions for them.
    """
    X, groups = matrix_rows(bagged.X, rows), question.groups
    bagged = bagged._replace(bags=bagged.bags_of(rows))

    def loss_on(X: Array) -> float:
        return loss(X, oob_predictions(bagged._replace(X=X)))

    n_shuffles = min(max(2 * _MOST_ROWS // len(rows), _LEAST_SHUFFLES), _MOST_SHUFFLES)
    keys = draws.hashed(draws.scramble(np.array([question.seed])), np.arange(n_shuffles))
    orders = np.argsort(draws.hashed(keys[:, None], np.arange(len(rows))), axis=1)
    increases, unshuffled = np.zeros((len(groups), n_shuffles)), loss_on(X)
    steps = np.diff(np.linspace(0, bagged.forest.n_trees, len(groups) + 1).astype(int))
    for own, group, step in zip(increases, groups, steps.tolist(), strict=True):
        if columns := sorted(used_columns.intersection(group)):
            values = _host_columns(X, columns)
            own[:] = [loss_on(with_columns(X, columns, values[at])) - unshuffled for at in orders]
        report(step)  # Progress is counted in trees, as for other forests.
    return increases


def _host_columns(X: Array, columns: list[int]) -> Array:
    if is_sparse(X):
        return X[:, columns].toarray()
    return np.column_stack([to_host(X[:, column]) for column in columns])


def with_columns(X: Array, columns: list[int], values: Array) -> Array:
    """A float64 copy of `X` in which these columns hold the host's `values`."""
    if is_sparse(X):
        kept, new = X.tocoo(), sparse.coo_array(values)
        stays = ~np.isin(kept.col, columns)
        data = np.append(kept.data[stays], new.data.astype(np.float64))
        index = (
            np.append(kept.row[stays], new.row),
            np.append(kept.col[stays], np.take(columns, new.col)),
        )
        return sparse.csr_array((data, index), X.shape)
    backend = backend_of(X)
    changed = backend.xp.astype(X, backend.xp.float64, copy=True)
    for column, own in zip(columns, values.T.astype(np.float64, order="C"), strict=True):
        changed[:, column] = backend.put(own)
    return changed

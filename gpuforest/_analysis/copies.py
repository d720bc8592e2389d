"""Rows that are copies of one another, as a join or oversampling leaves them.

A copy in a tree's sample gives away the target of a row that is out of bag, and new rows have no
such help. Rows of a discrete table also repeat by chance. New rows repeat those just as often, so
they are not copies.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.operations import as_float64, running_total
from gpuforest._rules.draws import hashed, scramble
from gpuforest._tables.matrices import is_sparse

_FRACTION_THAT_MATTERS = 0.02  # Fewer repeated rows move a coverage of 90% by under half a point.
_FEWEST_DISTINCT = 20
_NEARLY_ALL, _REGULAR_FRACTION = 0.9, 0.7
_RARE_MATCHES = 0.005  # For each row.
_ROWS_THAT_JUDGE_COLUMNS = 2000


def find_copies(
    y: Array, hash_table: Callable[[], Array], take_rows: Callable[[Array], Array]
) -> Array | None:
    """Number the rows so that copies are equal. Return None if rows seldom repeat, or by chance.

    `hash_table` gives the `row_hashes` of the table, and `take_rows` some of its rows.
    """
    most_distinct = (1.0 - _FRACTION_THAT_MATTERS) * len(y)
    of_y = row_hashes(y.reshape(len(y), -1))
    if len(np.unique(of_y)) > most_distinct:
        return None
    of_X = hash_table()
    _, first, number = np.unique(scramble(of_X) ^ of_y, return_index=True, return_inverse=True)
    if not _FEWEST_DISTINCT <= len(first) <= most_distinct:
        return None
    # Chance gives rows unequal numbers of repeats.
    is_regular = np.bincount(np.bincount(number))[2:].max() >= _REGULAR_FRACTION * len(first)
    return number if is_regular or _are_beyond_chance(take_rows, of_X, of_y, first) else None


def _are_beyond_chance(
    take_rows: Callable[[Array], Array], of_X: Array, of_y: Array, distinct: Array
) -> bool:
    """`of_X` and `of_y` are hashes. `distinct` has one of each set of equal rows, shuffled."""
    n_rows = np.unique(of_X, return_counts=True)[1]
    n_targets = np.unique(of_X[distinct], return_counts=True)[1]
    seldom, targets_match = 1 - _NEARLY_ALL, _match_chance(of_y)
    is_continuous = len(np.unique(of_y)) >= _NEARLY_ALL * len(distinct)
    if is_continuous and targets_match < seldom**2 and n_targets.max() > 1:
        return True  # X does not determine y, so nothing else explains equal targets.
    if np.mean(n_targets[n_rows > 1] > 1) > seldom * (1 - targets_match):
        return False  # Equal rows of X often differ in y, so X repeats by chance.
    # How many others a row would equal if the columns were independent. A single column would
    # always explain its own repeats, so there the target counts as a second.
    X = take_rows(np.sort(distinct[:_ROWS_THAT_JUDGE_COLUMNS]))
    n_matches = len(distinct) * (targets_match if X.shape[1] == 1 else 1.0)
    for column in _columns(X):
        if (n_matches := n_matches * _match_chance(column)) < _RARE_MATCHES:
            return True
    return False


def _match_chance(values: Array) -> float:
    """The chance that two values drawn at random are equal."""
    return float(np.sum((np.unique_counts(values).counts / len(values)) ** 2))


def _columns(X: Array) -> Iterator[Array]:
    """The bits of each column, on the host. A sparse matrix's empty columns are left out."""
    if is_sparse(X):
        X = X.tocsc()
        return (_bits(X[:, [at]].toarray()[:, 0]) for at in np.flatnonzero(np.diff(X.indptr)))
    return (_bits(X[:, at]) for at in range(X.shape[1]))


def _bits(values: Array) -> Array:
    values = to_host(as_float64(values))
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.int64)


def row_hashes(X: Array) -> Array:
    if is_sparse(X):
        entries = hashed(scramble(_bits(X.data)), X.indices.astype(np.int64)) * (X.data != 0)
        return np.diff(running_total(entries)[X.indptr])
    hashes = np.zeros(X.shape[0], np.int64)
    for column in _columns(X):
        hashes = scramble(hashes + 1) ^ column
    return scramble(hashes)

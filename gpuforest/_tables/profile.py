"""The missing values and the range of each training column, which `summary` reports."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._tables.matrices import host_rows, is_sparse
from gpuforest._tables.rounding import Rounded, find_rounded

MOST_COLUMNS = 1000
# A table within these limits is read whole. Of a larger one, a sample keeps the fit as fast.
_MOST_ROWS, _MOST_CELLS = 2**16, 2**20
_SAMPLED_ROWS, _SAMPLED_CELLS = 10_000, 2**17
_COLUMNS_WORTH_A_LOOP = 24


class Profile(NamedTuple):
    """The arrays have an entry for each of the first `MOST_COLUMNS` columns of a dense table.

    A sparse table has no ranges, and one count of the missing values in all its columns.
    """

    n_rows: int
    """The training rows that have a weight."""
    n_sampled: int
    """Those that the arrays describe."""
    n_missing: Array
    least: Array
    """float64, as the column is encoded. NaN if every value is missing."""
    greatest: Array

    @property
    def is_sparse(self) -> bool:
        return not len(self.least)


def measure_columns(X: Array, rows: Array | None = None) -> tuple[Rounded, Profile]:
    """What a model keeps of a float matrix's `rows` (None is all), for exports and its summary."""
    return find_rounded(X, rows), _profile(X, rows)


def _profile(X: Array, rows: Array | None) -> Profile:
    n_rows = X.shape[0] if rows is None else len(rows)
    if is_sparse(X):
        n_missing = np.array([np.count_nonzero(np.isnan(X.data))], np.int64)
        return Profile(n_rows, n_rows, n_missing, np.empty(0), np.empty(0))
    is_small = n_rows <= _MOST_ROWS and n_rows * X.shape[1] <= _MOST_CELLS
    wanted = min(_SAMPLED_ROWS, _SAMPLED_CELLS // min(X.shape[1], MOST_COLUMNS))
    if wanted < n_rows and not (is_small and backend_of(X).is_host):
        chosen = np.sort(np.random.default_rng(0).choice(n_rows, wanted, replace=False))
        rows = chosen if rows is None else rows[chosen]
    X = X[:, : min(X.shape[1], MOST_COLUMNS)]
    sample = to_host(X) if rows is None else host_rows(X, rows)
    if sample.shape[1] < _COLUMNS_WORTH_A_LOOP:  # NumPy would start a loop for each short row.
        sample = np.asfortranarray(sample)
    least, greatest = (end.reduce(sample).astype(np.float64) for end in (np.fmin, np.fmax))
    return Profile(n_rows, len(sample), np.isnan(sample).sum(0, np.int64), least, greatest)


def pool_profiles(parts: Sequence[Profile], n_rows: int) -> Profile:
    """The profile of a table of `n_rows`, from those of some of its partitions."""
    _, n_sampled, n_missing, least, greatest = zip(*parts, strict=True)
    ends = np.fmin.reduce(least), np.fmax.reduce(greatest)
    return Profile(n_rows, sum(n_sampled), np.sum(n_missing, axis=0), *ends)

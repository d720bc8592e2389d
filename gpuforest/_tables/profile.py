"""What a model keeps of its training columns' values.

`summary` reports their ranges and missing values. Exports need to know which ones float32 rounds.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._tables.matrices import as_float32, host_rows, is_sparse

MOST_COLUMNS = 1000
# A table within these limits is read whole. Of a larger one, a sample keeps the fit as fast.
_MOST_ROWS, _MOST_CELLS = 2**16, 2**20
_SAMPLED_ROWS, _SAMPLED_CELLS = 10_000, 2**17
_FEWEST_ROUNDED_ROWS, _MOST_ROUNDED_ROWS = 64, 4096  # The sample that is tested for rounding.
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


class Rounded(NamedTuple):
    """The columns with values that float32 cannot hold, and the range of those values."""

    columns: Array
    """int64, sorted."""
    least: Array
    greatest: Array


Measures: TypeAlias = tuple[Rounded, Profile]
_NONE_ROUNDED = Rounded(np.empty(0, np.int64), np.empty(0), np.empty(0))


def measure_columns(X: Array, rows: Array | None = None) -> Measures:
    """Measure some `rows` of a float matrix. None is all."""
    return _find_rounded(X, rows), _profile(X, rows)


def _host_sample(X: Array, rows: Array | None, most: int) -> Array:
    n_rows = X.shape[0] if rows is None else len(rows)
    if most < n_rows:  # Rows at even steps could all fall on one phase of a series.
        chosen = np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))
        rows = chosen if rows is None else rows[chosen]
    return to_host(X) if rows is None else host_rows(X, rows)


def _profile(X: Array, rows: Array | None) -> Profile:
    n_rows = X.shape[0] if rows is None else len(rows)
    if is_sparse(X):
        n_missing = np.array([np.count_nonzero(np.isnan(X.data))], np.int64)
        return Profile(n_rows, n_rows, n_missing, np.empty(0), np.empty(0))
    is_small = n_rows <= _MOST_ROWS and n_rows * X.shape[1] <= _MOST_CELLS
    wanted = min(_SAMPLED_ROWS, _SAMPLED_CELLS // min(X.shape[1], MOST_COLUMNS))
    wanted = n_rows if is_small and backend_of(X).is_host else wanted
    sample = _host_sample(X[:, : min(X.shape[1], MOST_COLUMNS)], rows, wanted)
    if sample.shape[1] < _COLUMNS_WORTH_A_LOOP:  # NumPy would start a loop for each short row.
        sample = np.asfortranarray(sample)
    least, greatest = (end.reduce(sample).astype(np.float64) for end in (np.fmin, np.fmax))
    return Profile(n_rows, len(sample), np.isnan(sample).sum(0, np.int64), least, greatest)


def pool_profiles(parts: Sequence[Profile], n_rows: int) -> Profile:
    """The profile of a table of `n_rows`, from those of some of its partitions."""
    _, n_sampled, n_missing, least, greatest = zip(*parts, strict=True)
    ends = np.fmin.reduce(least), np.fmax.reduce(greatest)
    return Profile(n_rows, sum(n_sampled), np.sum(n_missing, axis=0), *ends)


def _find_rounded(X: Array, rows: Array | None) -> Rounded:
    if X.dtype == backend_of(X).xp.float32:
        return _NONE_ROUNDED
    row_width = X.nnz // X.shape[0] + 1 if is_sparse(X) else X.shape[1]
    wanted = min(max(_SAMPLED_CELLS // row_width, _FEWEST_ROUNDED_ROWS), _MOST_ROUNDED_ROWS)
    sample = _host_sample(X, rows, wanted)
    if is_sparse(sample):
        columns, least, greatest = sample.indices, sample.data, sample.data
    else:
        columns, is_exact = np.arange(X.shape[1]), as_float32(sample) == sample
        changed = np.where(is_exact, np.nan, sample) if is_exact.any() else sample
        least, greatest = np.fmin.reduce(changed), np.fmax.reduce(changed)
    differs = (as_float32(least) != least) & ~np.isnan(least)
    return pool_rounded([Rounded(columns[differs], least[differs], greatest[differs])])


def pool_rounded(parts: Iterable[Rounded]) -> Rounded:
    columns, least, greatest = map(np.concatenate, zip(_NONE_ROUNDED, *parts, strict=True))
    if (columns[1:] > columns[:-1]).all():
        return Rounded(columns, least, greatest)
    order = np.argsort(columns)
    distinct, first = np.unique(columns[order], return_index=True)
    least, greatest = least[order], greatest[order]
    return Rounded(distinct, np.fmin.reduceat(least, first), np.fmax.reduceat(greatest, first))

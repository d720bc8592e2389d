"""Which columns of a training table float32 would round. Exports choose their input type by it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._tables.matrices import as_float32, is_sparse, matrix_rows

_SAMPLED_CELLS = 2**17
_FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 64, 4096


class Rounded(NamedTuple):
    """The columns with values that float32 cannot hold, and the range of those values."""

    columns: Array
    """int64, sorted."""
    least: Array
    greatest: Array


_NONE_ROUNDED = Rounded(np.empty(0, np.int64), np.empty(0), np.empty(0))


def find_rounded(X: Array, rows: Array | None = None) -> Rounded:
    """Find such columns in a sample of a float matrix's `rows` (None is all)."""
    if X.dtype == backend_of(X).xp.float32:
        return _NONE_ROUNDED
    n_rows = X.shape[0] if rows is None else len(rows)
    row_width = X.nnz // X.shape[0] + 1 if is_sparse(X) else X.shape[1]
    wanted = min(max(_SAMPLED_CELLS // row_width, _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)
    if wanted < n_rows:  # Rows at even steps could all fall on one phase of a series.
        chosen = np.sort(np.random.default_rng(0).choice(n_rows, wanted, replace=False))
        rows = chosen if rows is None else rows[chosen]
    sample = X if rows is None else matrix_rows(X, rows)
    if is_sparse(sample):
        columns, least, greatest = sample.indices, sample.data, sample.data
    else:
        sample = to_host(sample)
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

"""Which columns of a training table float32 would round. Exports choose their input type by it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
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
    """Judge a float matrix by a sample of its `rows` (None is all)."""
    if str(X.dtype).endswith("float32"):
        return _NONE_ROUNDED
    n_rows = X.shape[0] if rows is None else len(rows)
    row_width = X.nnz // X.shape[0] + 1 if is_sparse(X) else X.shape[1]
    wanted = min(max(_SAMPLED_CELLS // row_width, _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)
    # Rows at even steps could all fall on one phase of a series.
    chosen = np.sort(np.random.default_rng(0).choice(n_rows, min(wanted, n_rows), replace=False))
    sample = matrix_rows(X, chosen if rows is None else rows[chosen])
    if is_sparse(sample):
        return pool_rounded([_rounded_cells(sample.indices, sample.data, sample.data)])
    sample = to_host(sample)
    changed = np.where(as_float32(sample) == sample, np.nan, sample)
    return _rounded_cells(np.arange(X.shape[1]), np.fmin.reduce(changed), np.fmax.reduce(changed))


def _rounded_cells(columns: Array, least: Array, greatest: Array) -> Rounded:
    differs = (as_float32(least) != least) & ~np.isnan(least)
    return Rounded(columns[differs].astype(np.int64), least[differs], greatest[differs])


def pool_rounded(parts: Iterable[Rounded]) -> Rounded:
    columns, least, greatest = map(np.concatenate, zip(_NONE_ROUNDED, *parts, strict=True))
    order = np.argsort(columns)
    distinct, first = np.unique(columns[order], return_index=True)
    return Rounded(
        distinct,
        np.minimum.reduceat(least[order], first),
        np.maximum.reduceat(greatest[order], first),
    )

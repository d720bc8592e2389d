"""One compiled type for a table in either memory order, read-only or not."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array


class Matrix(NamedTuple):
    values: Array
    row_step: int
    column_step: int


def as_matrix(X: Array) -> Matrix:
    """A view of `X`, or a copy if it has gaps."""
    by_column = X.flags.f_contiguous
    values = np.require(np.asarray(X.T if by_column else X), requirements=("C", "A")).reshape(-1)
    values.flags.writeable = False
    return Matrix(values, 1, X.shape[0]) if by_column else Matrix(values, X.shape[1], 1)

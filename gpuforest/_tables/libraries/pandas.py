"""pandas series."""

from typing import Any

import numpy as np
import pandas as pd

from gpuforest._tables.cells import Cells, coded, declared
from gpuforest._tables.libraries import numpy, read_column


def read(column: Any) -> Cells:
    dtype, array = column.dtype, column.array
    if isinstance(dtype, np.dtype | pd.SparseDtype):
        return numpy.read(np.asarray(array))
    if isinstance(dtype, pd.CategoricalDtype):
        known, is_ordered = array.categories, bool(array.ordered)
        return declared(array.codes, len(known), lambda at: known.take(at).tolist(), is_ordered)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return numpy.read_times(np.asarray(array.tz_convert(None)), dtype.tz)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return read_column(array.__arrow_array__())
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        values = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return numpy.with_missing(values, array.isna())
    codes, distinct = array.factorize()
    return coded(codes, list(distinct))

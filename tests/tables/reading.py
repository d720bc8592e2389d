"""Tables of each library, and the matrices that they become."""

import numpy as np
import pytest

from gpuforest._arrays.backend import to_host
from gpuforest._tables.features import learn_features, read_features
from gpuforest._tables.opening import open_table

LIBRARIES = ["pandas", "pandas_nullable", "pandas_arrow", "polars", "arrow", "dict", "records"]


def frame(library, columns):
    """A table from a dict of lists, with the types that the library itself infers."""
    if library == "dict":
        return columns
    if library == "records":
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if library == "polars":
        return pytest.importorskip("polars").DataFrame(columns)
    if library == "arrow":
        return pytest.importorskip("pyarrow").table(columns)
    pd = pytest.importorskip("pandas")
    if library == "pandas_arrow":
        return frame("arrow", columns).to_pandas(types_mapper=pd.ArrowDtype)
    if library == "pandas_nullable":
        return pd.DataFrame({name: pd.array(cells) for name, cells in columns.items()})
    return pd.DataFrame(columns)


def learn(X, categorical_features="from_dtype", rows=None, target=None):
    schema, features = learn_features(open_table(X), categorical_features, rows, target)
    return schema, to_host(features.matrix)


def encode(schema, X):
    return to_host(read_features(schema, X, "the model").matrix)


def assert_same(matrix, expected):
    np.testing.assert_array_equal(matrix, np.reshape(expected, matrix.shape))

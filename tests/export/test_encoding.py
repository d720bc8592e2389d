from datetime import date

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuforest.export import encode, to_sklearn
from tests.export.models import one_tree


def test_columns_come_in_the_order_and_terms_of_training():
    table = {"port": ["Oban", "Mull"], "day": [date(2024, 5, 1), date(2024, 5, 3)], "v": [0.1, 2.0]}
    rows = {"v": [0.1, None], "day": [date(2024, 5, 9), None], "port": ["Oban", "Skye"]}
    expected = np.array([[1.0, 8.0, 0.1], [np.nan] * 3])
    assert_array_equal(encode(one_tree(table, [0, 1]), rows), expected, strict=True)


def test_the_matrix_is_on_the_host(backend):
    X = np.arange(6, dtype=np.float32).reshape(3, 2)
    model = backend.fit(backend.regressor(1), X, X[:, 0])
    assert_array_equal(encode(model, backend.array(X)), X, strict=True)


def test_sparse_input_suits_scikit_learn():
    cells = np.arange(3, dtype=np.int64)
    X = sparse.coo_array(([1.0, 2.0, 3.0], (cells, cells)))
    model = one_tree(X.toarray(), [0, 1, 2])
    assert sparse.issparse(encode(model, X))
    assert to_sklearn(model).predict(encode(model, X)).tolist() == [0, 1, 2]

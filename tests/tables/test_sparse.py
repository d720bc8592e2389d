import numpy as np
import pytest
import scipy.sparse

from tests.tables.reading import assert_same, encode, learn

COUNTS = np.array([[0, 3, 0], [2**24 + 1, 0, 1]])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_every_format_becomes_canonical_csr(layout, family):
    X = getattr(scipy.sparse, f"{layout}_{family}")(COUNTS)
    schema, learned = learn(X)
    for matrix in (learned, encode(schema, X)):
        assert type(matrix) is scipy.sparse.csr_array
        assert matrix.dtype == np.float64
        assert_same(matrix.toarray(), COUNTS)


def test_duplicates_are_summed_without_touching_the_callers_matrix():
    X = scipy.sparse.csr_array((np.float32([1, 2, 4]), [2, 0, 2], [0, 3]), shape=(1, 3))
    _, matrix = learn(X)
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 2], [2, 5])
    assert (X.indices.tolist(), X.data.tolist()) == ([2, 0, 2], [1, 2, 4])


def test_sparse_columns_cannot_be_categories():
    with pytest.raises(ValueError, match="Categorical features not supported with sparse"):
        learn(scipy.sparse.csr_array(COUNTS), [0])

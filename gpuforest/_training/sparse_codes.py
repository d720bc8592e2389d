"""The codes of a sparse table: those of its dense copy, for the stored entries alone."""

import itertools

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.operations import concat_each, running_total
from gpuforest._arrays.threads import in_threads
from gpuforest._kernels.contract import Codebook, SparseCodes, SparseLines
from gpuforest._rules.binning import MAX_CODE, MISSING
from gpuforest._rules.draws import column_shuffles
from gpuforest._training.codebook import code_ends

_ENTRIES_SORTED_TOGETHER = 2**16


def encode(X: Array, n_threads: int = 1) -> tuple[SparseCodes, Codebook]:
    by_column = X.tocsc()
    codes, zero_code = np.empty(by_column.nnz, np.uint16), np.ones(X.shape[1], np.uint16)

    def encode_block(columns: slice) -> Codebook:
        block, start = by_column[:, columns], by_column.indptr[columns.start]
        column, values = column_values(block)
        own, codebook = _rank_within_columns(column, values, block.shape[1])
        codes[start : start + block.nnz] = own[: block.nnz]
        zero_code[columns][column[block.nnz :]] = own[block.nnz :]
        return codebook._replace(first=np.diff(codebook.first))

    starts = np.searchsorted(by_column.indptr, range(0, by_column.nnz, _ENTRIES_SORTED_TOGETHER))
    blocks = [slice(*pair) for pair in itertools.pairwise(np.union1d(starts, [0, X.shape[1]]))]
    counts, least, greatest = concat_each(in_threads(encode_block, blocks, n_threads))
    coded = sparse.csc_array((codes, by_column.indices, by_column.indptr), X.shape)
    return from_stored_codes(coded, zero_code), Codebook(running_total(counts), least, greatest)


def column_values(by_column: Array) -> tuple[Array, Array]:
    """The column and value of each stored entry, and then of one zero for each column with any."""
    n_rows, n_columns = by_column.shape
    n_stored = np.diff(by_column.indptr)
    with_zeros = np.flatnonzero(n_stored < n_rows)
    column = np.concatenate([np.repeat(np.arange(n_columns), n_stored), with_zeros])
    return column, np.concatenate([by_column.data, np.zeros(len(with_zeros), by_column.dtype)])


def from_stored_codes(coded: Array, zero_code: Array) -> SparseCodes:
    """`coded` is a sparse uint16 array, in which a stored zero is the code of a missing value."""
    n_columns = coded.shape[1]
    inverses = np.argsort(column_shuffles(n_columns).reshape(-1, n_columns), axis=1)
    lines = _lines(coded.tocsr()), _lines(coded.tocsc())
    return SparseCodes(*lines, zero_code, inverses.astype(np.uint32).ravel())


def _lines(matrix: Array) -> SparseLines:
    return SparseLines(
        matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data
    )


def _in_order(column: Array, values: Array, n_columns: int) -> Array:
    """The entries that are not missing, by column and then by value."""
    order = np.argsort(values)[: len(values) - np.count_nonzero(np.isnan(values))]
    one_each = order, column[order], np.arange(len(order) + 1)
    return sparse.csr_array(one_each, (len(order), n_columns)).tocsc().data  # A counting sort.


def _rank_within_columns(column: Array, values: Array, n_columns: int) -> tuple[Array, Codebook]:
    order = _in_order(column, values, n_columns)
    column, ordered = column[order], values[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (column[1:] != column[:-1]) | (ordered[1:] != ordered[:-1])
    distinct, column_of = np.cumsum(is_new) - 1, column[is_new]
    value = ordered[is_new].astype(np.float64) + 0.0

    first_value = np.searchsorted(column_of, np.arange(n_columns + 1))
    ends_code = np.ones(len(value), bool)
    for long in np.flatnonzero(np.diff(first_value) > MAX_CODE):
        own = slice(*first_value[long : long + 2])
        ends_code[own] = False
        ends_code[own][code_ends(value[own])] = True
    codes_before = running_total(ends_code)
    first = codes_before[first_value]
    codes = np.full(len(values), MISSING, np.uint16)
    codes[order] = (codes_before[:-1] - first[column_of] + 1)[distinct]
    return codes, Codebook(first, value[np.roll(ends_code, 1)], value[ends_code])

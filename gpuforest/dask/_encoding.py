"""Encoding a partitioned table: the codebook of the whole, and each partition's codes.

The codebook comes from two summaries of each partition. The first holds the values that decide
where codes end. Only if some codes are merged, the second holds the least value of each code.
Neither grows with the rows beyond about 70,000 values a column.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, backend_of, to_host
from gpuforest._arrays.operations import as_float64, running_total
from gpuforest._arrays.threads import even_slices
from gpuforest._kernels.contract import Codebook, Kernels, blank_codes
from gpuforest._rules.binning import MAX_CODE, MISSING
from gpuforest._tables.matrices import is_sparse, matrix_rows, stack_matrices
from gpuforest._training.codebook import code_dtype, code_ends, deciding_values, make_codebook
from gpuforest._training.sparse_codes import column_values, from_stored_codes
from gpuforest._training.table import Encoded
from gpuforest._training.targets import Targets

_CELLS_AT_ONCE = 2**18
_VALUES_WORTH_A_CALL = 32


@dataclass(frozen=True)
class Piece:
    """An encoded partition, as it is stored and sent: on the host, and with no padding."""

    codes: Array
    """Unsigned (rows, columns), or a CSR array of the stored entries' codes."""
    targets: Targets

    def __sizeof__(self) -> int:
        """Dask uses this size when it spills data and assigns tasks."""
        codes = self.codes
        arrays = [codes.data, codes.indices, codes.indptr] if is_sparse(codes) else [codes]
        return sum(a.nbytes for a in (*arrays, *self.targets[:2]) if a is not None)

    def rows(self, rows: Array) -> "Piece":
        return Piece(matrix_rows(self.codes, rows), self.targets.of_rows(rows))


def encode(kernels: Kernels, X: Array, codebook: Codebook) -> Array:
    if is_sparse(X):
        return sparse.csr_array(
            (look_up(codebook, X.indices, X.data), X.indices, X.indptr), X.shape
        )
    backend = kernels.backend
    codes = kernels.encode(
        backend.put(X), Codebook(*map(backend.put, codebook)), code_dtype(codebook)
    )
    return np.ascontiguousarray(to_host(codes)[:, : X.shape[1]])


def join(kernels: Kernels, pieces: Sequence[Piece], codebook: Codebook) -> tuple[Encoded, Targets]:
    """The pieces end to end, as training takes them."""
    parts, each = [piece.codes for piece in pieces], [piece.targets for piece in pieces]
    weights = None if each[0].weights is None else np.concatenate([own.weights for own in each])
    targets = Targets(np.concatenate([own.values for own in each]), weights, each[0].n_classes)
    shape = len(targets.values), parts[0].shape[1]
    # Received arrays may be read-only or unaligned, for which kernels would compile anew.
    codebook = Codebook(*(np.require(array, requirements=("A", "W")) for array in codebook))
    if is_sparse(parts[0]):
        codes = from_stored_codes(stack_matrices(parts), _zero_codes(codebook))
        return Encoded(codes, codebook, shape), targets

    codes, put = blank_codes(HOST, *shape, code_dtype(codebook)), kernels.backend.put
    np.concatenate(parts, out=codes[:, : shape[1]])
    return Encoded(put(codes), Codebook(*map(put, codebook)), shape), targets


def _zero_codes(codebook: Codebook) -> Array:
    """A column that holds no zero gets some code of its own, which no row takes from here."""
    n_codes = np.diff(codebook.first)
    found = look_up(codebook, np.arange(len(n_codes)), np.zeros(len(n_codes)))
    return np.where((found > n_codes) | (found == MISSING), 1, found).astype(np.uint16)


class ValueSets(NamedTuple):
    """Sorted, distinct values, column after column. They are float32 if the table is."""

    first: Array
    values: Array

    @classmethod
    def side_by_side(cls, blocks: Sequence["ValueSets"]) -> "ValueSets":
        sizes = np.concatenate([np.diff(block.first) for block in blocks])
        return cls(running_total(sizes), np.concatenate([block.values for block in blocks]))

    @classmethod
    def of_pairs(cls, pairs: Array, n_columns: int) -> "ValueSets":
        distinct = np.unique(pairs)
        return cls(np.searchsorted(distinct.real, np.arange(n_columns + 1)), distinct.imag + 0.0)

    @property
    def n_columns(self) -> int:
        return len(self.first) - 1

    def column(self, at: int) -> Array:
        return self.values[self.first[at] : self.first[at + 1]]

    def pairs(self) -> Array:
        return _pairs(np.repeat(np.arange(self.n_columns), np.diff(self.first)), self.values)

    def thinned(
        self, thin: Callable[[Array], Array], categorical: Sequence[int]
    ) -> tuple["ValueSets", list[int]]:
        """These sets with `thin` applied to the columns that are too long; and those columns."""
        sizes, parts, done = np.diff(self.first), [], 0
        long = sorted(set(np.flatnonzero(sizes > MAX_CODE).tolist()).difference(categorical))
        for at in long:
            parts += [self.values[done : self.first[at]], thin(self.column(at))]
            sizes[at], done = len(parts[-1]), self.first[at + 1]
        return ValueSets(running_total(sizes), np.concatenate([*parts, self.values[done:]])), long


class Edges(NamedTuple):
    """What it takes to encode."""

    greatest: ValueSets
    merged: list[int]
    """The columns in which some code stands for more than one value."""

    def as_codebook(self) -> Codebook:
        """With a stand-in for `least`, which encoding does not read."""
        return Codebook(self.greatest.first, self.greatest.values, self.greatest.values)


def _pairs(column: Array, values: Array) -> Array:
    """Complex numbers, which NumPy orders by column and then by value."""
    pairs = column.astype(np.complex128)
    pairs.imag = values
    return pairs


def _distinct(X: Array) -> ValueSets:
    if is_sparse(X):
        column, values = column_values(X.tocsc())
        return ValueSets.of_pairs(_pairs(column, values)[~np.isnan(values)], X.shape[1])
    backend = backend_of(X)
    with backend.made_current():
        found = make_codebook(X, range(X.shape[1]), 1)  # A categorical column is never merged.
        dtype = np.float32 if X.dtype == backend.xp.float32 else np.float64
        return ValueSets(to_host(found.first), to_host(found.greatest).astype(dtype, copy=False))


def summarise(X: Array, categorical: Sequence[int]) -> ValueSets:
    """A few columns at a time, so that no sorted copy of the whole partition is held."""
    n_rows, n_columns = X.shape
    blocks = []
    for part in even_slices(n_columns, n_columns if is_sparse(X) else _CELLS_AT_ONCE // n_rows):
        sets = _distinct(X[:, part])
        blocks.append(sets.thinned(deciding_values, [at - part.start for at in categorical])[0])
    return ValueSets.side_by_side(blocks)


def _pooled(
    parts: Sequence[ValueSets], thin: Callable[[Array], Array], categorical: Sequence[int]
) -> tuple[ValueSets, list[int]]:
    """The union, thinned. Long columns are thinned one by one, so the whole is never held."""
    n_columns = parts[0].n_columns
    if sum(len(part.values) for part in parts) < _VALUES_WORTH_A_CALL * n_columns:
        union = ValueSets.of_pairs(np.concatenate([part.pairs() for part in parts]), n_columns)
        return union.thinned(thin, categorical)
    columns, long = [], []
    for at in range(n_columns):
        values = np.unique(np.concatenate([part.column(at) for part in parts]))
        if len(values) > MAX_CODE and at not in categorical:
            values = thin(values)
            long.append(at)
        columns.append(values)
    first = running_total(np.array(list(map(len, columns))))
    return ValueSets(first, np.concatenate(columns)), long


def pool_summaries(parts: Sequence[ValueSets], categorical: Sequence[int]) -> ValueSets:
    return _pooled(parts, deciding_values, categorical)[0]


def choose_edges(parts: Sequence[ValueSets], categorical: Sequence[int]) -> Edges:
    ends, merged = _pooled(parts, lambda own: own[code_ends(own)], categorical)
    return Edges(ends._replace(values=ends.values.astype(np.float64, copy=False)), merged)


def look_up(codebook: Codebook, column: Array, values: Array) -> Array:
    """The codes of scattered entries."""
    ends = ValueSets(codebook.first, codebook.greatest).pairs()
    code = np.searchsorted(ends, _pairs(column, values)) - codebook.first[column] + 1
    return np.where(np.isnan(values), MISSING, code).astype(np.uint16)


def least_values(X: Array, piece: Piece, edges: Edges) -> Array:
    """A codebook's `least`, as far as this partition can tell. `piece` is `X`, encoded."""
    first, least = edges.greatest.first, edges.greatest.values.copy()
    for at in edges.merged:
        if is_sparse(X):
            values = _distinct(X[:, at : at + 1]).values
            code = np.searchsorted(edges.greatest.column(at), values) + 1
        else:
            with backend_of(X).made_current():
                values, code = to_host(as_float64(X[:, at])), piece.codes[:, at]
        by_code = np.append(np.nan, least[first[at] : first[at + 1]])  # Missing has code 0.
        np.fmin.at(by_code, code.astype(np.intp), values + 0.0)
        least[first[at] : first[at + 1]] = by_code[1:]
    return least


def pool_least_values(parts: Sequence[Array]) -> Array:
    return functools.reduce(np.minimum, parts)


def finish_codebook(parts: Sequence[Array], edges: Edges) -> Codebook:
    """`parts` come from `least_values`. There are none if no column is merged."""
    codebook = edges.as_codebook()
    return codebook._replace(least=pool_least_values(parts)) if parts else codebook

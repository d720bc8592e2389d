"""The codebook of a whole table, from two summaries of each partition.

The first holds the values that decide where codes end. Only if some codes are merged, the second
holds the least value of each code. Neither grows with the rows beyond about 70,000 values a column.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import as_float64, running_total
from gpuforest._arrays.place import place_of, to_host
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Codebook
from gpuforest._rules.buckets import MAX_CODE, MISSING
from gpuforest._tables.matrices import is_sparse
from gpuforest._training.codebook import code_ends, deciding_values, distinct_values
from gpuforest._training.sparse_codes import column_values

_CELLS_AT_ONCE = 2**20
_VALUES_WORTH_A_CALL = 32


class ValueSets(NamedTuple):
    """Sorted, distinct float64 values, column after column."""

    first: Array
    values: Array

    @classmethod
    def of_columns(cls, columns: Sequence[Array]) -> "ValueSets":
        return cls(running_total(np.array(list(map(len, columns)))), np.concatenate(columns))

    @classmethod
    def of_pairs(cls, cells: Array, n_columns: int) -> "ValueSets":
        distinct = np.unique(cells)
        return cls(np.searchsorted(distinct.real, np.arange(n_columns + 1)), distinct.imag + 0.0)

    @property
    def n_columns(self) -> int:
        return len(self.first) - 1

    def column(self, at: int) -> Array:
        return self.values[self.first[at] : self.first[at + 1]]

    def pairs(self) -> Array:
        return _pairs(np.repeat(np.arange(self.n_columns), np.diff(self.first)), self.values)

    def long_columns(self, categorical: Iterable[int]) -> Array:
        return np.setdiff1d(np.flatnonzero(np.diff(self.first) > MAX_CODE), list(categorical))

    def changed(self, columns: Iterable[int], change: Callable[[int, Array], Array]) -> "ValueSets":
        sizes, parts, done = np.diff(self.first), [], 0
        for at in columns:
            parts += [self.values[done : self.first[at]], change(at, self.column(at))]
            sizes[at], done = len(parts[-1]), self.first[at + 1]
        return ValueSets(running_total(sizes), np.concatenate([*parts, self.values[done:]]))


class Edges(NamedTuple):
    """What it takes to encode."""

    greatest: ValueSets
    merged: Array
    """The columns in which some code stands for more than one value."""

    def has_merged_codes(self) -> bool:
        return len(self.merged) > 0

    def as_codebook(self) -> Codebook:
        """With a stand-in for `least`, which encoding does not read."""
        return Codebook(self.greatest.first, self.greatest.values, self.greatest.values)


def _pairs(column: Array, values: Array) -> Array:
    """Complex numbers, which NumPy orders by column and then by value."""
    cells = column.astype(np.complex128)
    cells.imag = values
    return cells


def _distinct(X: Array) -> ValueSets:
    if is_sparse(X):
        column, values = column_values(X.tocsc())
        return ValueSets.of_pairs(_pairs(column, values)[~np.isnan(values)], X.shape[1])
    with place_of(X).made_current():
        found = distinct_values(X)
        return ValueSets(to_host(found.first), to_host(found.greatest))


def _union(parts: Sequence[ValueSets]) -> ValueSets:
    n_columns = parts[0].n_columns
    if sum(len(part.values) for part in parts) < _VALUES_WORTH_A_CALL * n_columns:
        return ValueSets.of_pairs(np.concatenate([part.pairs() for part in parts]), n_columns)
    pooled = (np.concatenate([part.column(at) for part in parts]) for at in range(n_columns))
    return ValueSets.of_columns(list(map(np.unique, pooled)))


def _deciding(sets: ValueSets, categorical: Iterable[int]) -> ValueSets:
    return sets.changed(sets.long_columns(categorical), lambda _, values: deciding_values(values))


def summarise(X: Array, categorical: Sequence[int]) -> ValueSets:
    """A few columns at a time, so that no sorted copy of the whole partition is held."""
    n_rows, n_columns = X.shape
    if is_sparse(X):
        return _deciding(_distinct(X), categorical)
    blocks = [
        _deciding(_distinct(X[:, part.start : part.stop]), [at - part.start for at in categorical])
        for part in even_ranges(n_columns, _CELLS_AT_ONCE // n_rows)
    ]
    sizes = np.concatenate([np.diff(block.first) for block in blocks])
    return ValueSets(running_total(sizes), np.concatenate([block.values for block in blocks]))


def pool_summaries(parts: Sequence[ValueSets], categorical: Sequence[int]) -> ValueSets:
    return _deciding(_union(parts), categorical)


def choose_edges(parts: Sequence[ValueSets], categorical: Sequence[int]) -> Edges:
    summary = _union(parts)
    merged = summary.long_columns(categorical)
    return Edges(summary.changed(merged, lambda _, values: values[code_ends(values)]), merged)


def look_up(codebook: Codebook, column: Array, values: Array) -> Array:
    """The codes of scattered cells."""
    ends = ValueSets(codebook.first, codebook.greatest).pairs()
    code = np.searchsorted(ends, _pairs(column, values)) - codebook.first[column] + 1
    return np.where(np.isnan(values), MISSING, code).astype(np.uint16)


def least_values(X: Array, codes: Array, edges: Edges) -> Array:
    """A codebook's `least`, as far as this partition can tell. `codes` are those of `X`."""
    first, least = edges.greatest.first, edges.greatest.values.copy()
    for at in edges.merged.tolist():
        if is_sparse(X):
            values = _distinct(X[:, at : at + 1]).values
            code = np.searchsorted(edges.greatest.column(at), values) + 1
        else:
            with place_of(X).made_current():
                values, code = to_host(as_float64(X[:, at])), codes[:, at]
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

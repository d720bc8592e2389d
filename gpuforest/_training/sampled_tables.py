"""Small tables of just the rows that some trees draw, so that work follows the sample's size.

This suits random splits, which depend on a column's values and not on their ranks. No table has so
many rows that two values share a code, so no tree depends on the others that share its table. A
threshold beside an infinite value depends on the column's finite range, so such trees do not share.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.threads import even_ranges
from gpuforest._rules import draws
from gpuforest._rules.binning import MAX_CODE
from gpuforest._tables.matrices import has_infinity, is_sparse, matrix_rows
from gpuforest._training.samplers import ListedDraws, Sampler, distinct_draws

_CELLS_AT_ONCE = 2**24


class SampledTables(NamedTuple):
    n_columns: int
    columns_per_tree: int
    n_categories: dict[int, int]
    """For each categorical column."""
    sources: tuple[int, ...] = ()
    """For each further column of the matrix, the column that it is drawn with. It is not stored."""

    def columns(self, seed: Array) -> Array:
        """The columns that one tree may split on, sorted."""
        key = draws.scramble(draws.sample_key(seed))
        return distinct_draws(key, self.n_columns, self.columns_per_tree)

    def each(
        self, X: Array, sampler: Sampler, seeds: Array
    ) -> Iterator[tuple[range, Array, Sampler]]:
        """Yield some of the trees, a table for them on the backend of `X`, and their draws."""
        n_rows = MAX_CODE if is_sparse(X) else min(MAX_CODE, _CELLS_AT_ONCE // self.n_columns)
        limits_columns = self.columns_per_tree < self.n_columns
        is_small = X.shape[0] <= MAX_CODE and not limits_columns
        at_once = len(seeds) if is_small else n_rows // sampler.n_draws
        waiting = deque(even_ranges(len(seeds), at_once))
        while waiting:
            trees = waiting.popleft()
            listed = ListedDraws.of(sampler, seeds[trees], np.empty(0))
            if limits_columns:
                table, listed = self._copy_for_each_tree(X, listed)
            elif listed.n_rows == X.shape[0]:
                table = X
            else:
                table = matrix_rows(X, listed.table_rows.astype(np.int64))
            if len(trees) > 1 and has_infinity(table):
                waiting.extendleft(range(tree, tree + 1) for tree in reversed(trees))
                continue
            table = self._with_every_category(table) if self.n_categories else table
            yield trees, table, replace(listed, n_rows=table.shape[0])

    def _copy_for_each_tree(self, X: Array, listed: ListedDraws) -> tuple[Array, ListedDraws]:
        """Each tree gets its own rows, in which the columns that it may not use are constant."""
        allowed, by_seed = np.zeros((len(listed.by_seed), self.n_columns), bool), {}
        for tree, (seed, rows) in enumerate(listed.by_seed.items()):
            allowed[tree, self.columns(np.array([seed]))] = True
            by_seed[seed] = rows.astype(np.int64) + tree * X.shape[0]
        allowed = np.hstack([allowed, allowed[:, list(self.sources)]])
        copies = np.unique(np.concatenate(list(by_seed.values())))
        owner, rows = np.divmod(copies, X.shape[0])
        table = matrix_rows(X, rows)
        if is_sparse(table):
            table.data[~allowed[owner.repeat(np.diff(table.indptr)), table.indices]] = 0
            table.eliminate_zeros()
        else:
            table[backend_of(table).put(~allowed[owner])] = 0
        numbers = listed.numbered(np.searchsorted(listed.table_rows, rows))
        return table, replace(listed, row_numbers=numbers, table_rows=copies, by_seed=by_seed)

    def _with_every_category(self, table: Array) -> Array:
        """Add rows that no tree draws, so that a category's code does not depend on the draws."""
        backend, height = backend_of(table), max(self.n_categories.values())
        xp, extra = backend.xp, matrix_rows(table, np.zeros(height, np.int64))
        for column, count in self.n_categories.items():
            extra[:, column] = xp.astype(backend.arange(height) % max(count, 1), table.dtype)
        return xp.concat([table, extra])

"""The class probabilities of mixed leaves without their zeros, for a forest of many classes."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, backend_of, check_room, to_host
from gpuforest._arrays.operations import owners

MOST_DENSE_CLASSES = 64
"""With more classes, a fit stores its mixed leaves in this form."""


class SparseValues(NamedTuple):
    """The rows of `LeafValues.values`, compressed as in CSR. No row is empty."""

    first_entry: Array
    """int64 (rows + 1): where each row's entries start."""
    entry_class: Array
    """int32 (entries): increasing within a row."""
    entry_value: Array
    """float64 (entries)"""

    @property
    def n_rows(self) -> int:
        return self.first_entry.shape[0] - 1

    def rows(self, start: int, stop: int) -> "SparseValues":
        first = self.first_entry[start : stop + 1]
        own = slice(int(first[0]), int(first[-1]))
        return SparseValues(first - first[0], self.entry_class[own], self.entry_value[own])

    def dense(self, n_classes: int) -> Array:
        first, classes, values = map(to_host, self)
        check_room(HOST, self.n_rows, n_classes, "The mixed leaves in dense form")
        matrix = np.zeros((self.n_rows, n_classes))
        matrix[owners(np.diff(first)), classes] = values
        return backend_of(self.first_entry).put(matrix)

    def best_classes(self) -> Array:
        """The first most probable class of each row. The arrays must be on the host."""
        first, classes, values = self
        is_best = values == np.maximum.reduceat(values, first[:-1]).repeat(np.diff(first))
        best = np.flatnonzero(is_best)
        return classes[best[np.searchsorted(best, first[:-1])]]

"""Adding up the probabilities of leaves that hold few of many classes."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._arrays.operations import running_total
from gpuforest._model.forest import Forest

_SMALL_DENSE_VALUES = 2**22
_VALUES_WORTH_AN_ENTRY = 32
"""A kernel adds about this many dense values in the time that NumPy takes for one entry."""
_ENTRIES_AT_ONCE = 2**18


def stays_sparse(forest: Forest) -> bool:
    """Whether the kernels' dense form of the leaves would be both large and mostly zeros."""
    if (sparse := forest.sparse_values) is None:
        return False
    n_values = sparse.n_rows * forest.n_outputs
    return n_values > max(_SMALL_DENSE_VALUES, _VALUES_WORTH_AN_ENTRY * sparse.entry_class.shape[0])


def rows_at_once(forest: Forest) -> int:
    sparse = forest.sparse_values
    assert sparse is not None
    per_leaf = -(-sparse.entry_class.shape[0] // sparse.n_rows)
    return max(1, _ENTRIES_AT_ONCE // (per_leaf * forest.n_trees))


def add_leaves(
    forest: Forest, leaves: Array, trees: range, counts: Array | None, totals: Array
) -> None:
    """As `Kernels.add_leaf_values`, given the result of `find_leaves`.

    The host adds in tree order, so the sums are the kernels' to the last bit.
    """
    backend, forest = forest.backend, forest.at(HOST)
    sparse, leaves = forest.sparse_values, to_host(leaves)[:, trees.start : trees.stop]
    assert sparse is not None
    row, tree = np.nonzero(
        np.ones(leaves.shape, bool) if counts is None else to_host(counts).T == 0
    )
    label, value_row = forest.decode_leaves(trees.start + tree, leaves[row, tree])
    is_mixed = label < 0
    first = sparse.first_entry[value_row]
    sizes = np.where(is_mixed, sparse.first_entry[value_row + 1] - first, 1)
    entry = np.arange(sizes.sum()) + (first - running_total(sizes)[:-1]).repeat(sizes)
    is_mixed = is_mixed.repeat(sizes)
    classes = np.where(is_mixed, sparse.entry_class[entry], label.repeat(sizes))
    sums = np.require(to_host(totals), requirements=("C", "W"))
    flat_index = row.repeat(sizes) * forest.n_outputs + classes
    np.add.at(sums.reshape(-1), flat_index, np.where(is_mixed, sparse.entry_value[entry], 1.0))
    if sums is not totals:
        totals[...] = backend.put(sums)

"""One tree, level by level, for analyses that visit every node."""

import itertools
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._model.forest import Forest, Routes
from gpuforest._model.outline import outline_of


class Level(NamedTuple):
    """On the host. The next level holds the left and the right child of each split in turn."""

    is_split: Array
    splits: slice
    leaves: slice


def levels_of(tree: Forest) -> list[Level]:
    outline = outline_of(tree)
    starts = np.searchsorted(outline.depth, np.arange(outline.depth[-1] + 2)).tolist()
    splits_before = np.concatenate([[0], np.cumsum(outline.is_split)]).tolist()
    return [
        Level(
            outline.is_split[start:stop],
            slice(splits_before[start], splits_before[stop]),
            slice(start - splits_before[start], stop - splits_before[stop]),
        )
        for start, stop in itertools.pairwise(starts)
    ]


def alternating(left: Array, right: Array) -> Array:
    """From an array for each side of a level's splits, one for the nodes of the next level."""
    xp = backend_of(left).xp
    return xp.reshape(xp.stack([left, right], axis=1), (2 * left.shape[0], *left.shape[1:]))


def values_of_leaves(tree: Forest, leaves: Array, outputs: Array) -> Array:
    """float64 (leaves, outputs), on the host."""
    answers = tree.leaf_values
    if not answers.label.size:
        return answers.values[leaves[:, None], outputs]
    label = answers.label[leaves]
    shares = (label[:, None] == outputs).astype(np.float64)
    shares[label < 0] = answers.values[~label[label < 0, None], outputs]
    return shares


def sides_at(routes: Routes, split: Array, values: Array, on_categories: Array) -> Array:
    """bool (splits, n): whether each of a split's `values` goes right."""
    xp = backend_of(values).xp
    wide = xp.broadcast_arrays(split[:, None], values, on_categories[:, None])
    flat = [xp.reshape(each, (-1,)) for each in wide]
    return xp.reshape(routes.goes_right(*flat[:2]), wide[0].shape)

"""How the nodes of a forest hang together, numbered tree after tree and level by level."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._model.forest import Forest


class Outline(NamedTuple):
    """On the host."""

    first_node: Array
    """int64 (trees + 1): each tree's root, then the number of nodes."""
    is_split: Array
    """bool (nodes). Splits and leaves each come in the order of the forest's arrays."""
    parent: Array
    """int64 (nodes): -1 at a root."""
    depth: Array
    """int64 (nodes): 0 at a root."""


def outline_of(forest: Forest) -> Outline:
    routes = forest.at(HOST).routes
    first_node = 2 * routes.first_split + np.arange(forest.n_trees + 1)
    is_split = np.insert(
        routes.children >= 0, 2 * routes.first_split[:-1], np.diff(routes.first_split) > 0
    )
    parent = np.insert(np.flatnonzero(is_split).repeat(2), 2 * routes.first_split[:-1], -1)
    # Each pass doubles the reach of `ancestor`, so a deep tree takes few of them.
    depth, ancestor = (parent >= 0).astype(np.int64), parent.copy()
    while (climbing := np.flatnonzero(ancestor >= 0)).size:
        above = ancestor[climbing]
        depth[climbing] += depth[above]
        ancestor[climbing] = ancestor[above]
    return Outline(first_node, is_split, parent, depth)

"""Where the boxes of a tree go, so that none overlap. Lengths are in points."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array

_GAP = 7.0
_EDGE_LENGTH = (54.0, 36.0)  # Rightwards and downwards, with room for the edge's words.


class Layout(NamedTuple):
    centres: Array
    """(nodes, 2): x, and y from the top."""
    sizes: Array
    """(nodes, 2): the width and height of each box."""
    extent: Array
    """The width and height of the whole."""
    growth: int
    """The axis along which the tree grows: 0 is rightwards, and 1 downwards."""


def lay_out(children: list[list[int]], sizes: Array, growth: int) -> Layout:
    """Nodes come depth first. Each pair of subtrees is pushed together until two boxes meet."""
    breadth = sizes[:, 1 - growth]
    offset, depth = np.zeros(len(sizes)), np.zeros(len(sizes), int)
    contours: dict[int, Array] = {}  # A subtree's least and greatest reach, at each level.
    for node in reversed(range(len(sizes))):
        below = np.empty((0, 2))
        if children[node]:
            first, second = (contours.pop(child) for child in children[node])
            shared = min(len(first), len(second))
            half = ((first[:shared, 1] - second[:shared, 0]).max() + _GAP) / 2
            offset[children[node]] = -half, half
            first, second = first - half, second + half
            both = np.column_stack([first[:shared, 0], second[:shared, 1]])
            below = np.concatenate([both, first[shared:], second[shared:]])
        contours[node] = np.concatenate([[[-breadth[node] / 2, breadth[node] / 2]], below])
    for node, own in enumerate(children):
        offset[own] += offset[node]
        depth[own] = depth[node] + 1

    thickness = np.zeros(depth.max() + 1)
    np.maximum.at(thickness, depth, sizes[:, growth])
    ends = np.cumsum(thickness + _EDGE_LENGTH[growth]) - _EDGE_LENGTH[growth]
    centres, sizes = np.empty_like(sizes), sizes.copy()
    centres[:, growth] = (ends - thickness / 2)[depth]
    centres[:, 1 - growth] = offset - contours[0].min()
    sizes[:, growth] = thickness[depth]  # Edges then cross no box.
    return Layout(centres, sizes, (centres + sizes / 2).max(axis=0), growth)

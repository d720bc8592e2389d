"""The prices per split at which a tree loses its branches, weakest first."""

import heapq

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._model.forest import Forest

_Link = tuple[float, float, int]
"""Splits that are cut together: minus their mean gain, their total gain, and their number."""


def weakest_links(tree: Forest) -> tuple[Array, Array]:
    """The mean and the total gain of each group of splits that pruning cuts, in order.

    A split that gains no more than the strongest link below it stands or falls with that link, so
    the two merge. Each subtree keeps its links in a heap, and the smaller heap moves into the
    larger: the time is near-linear, where cutting one link after another is quadratic.
    """
    tree = tree.at(HOST)
    children, gains = tree.routes.children.tolist(), tree.statistics.gain.tolist()
    heaps: dict[int, list[_Link]] = {}
    for split in reversed(range(len(gains))):
        heap, other = heaps.pop(children[2 * split], []), heaps.pop(children[2 * split + 1], [])
        if len(heap) < len(other):
            heap, other = other, heap
        for link in other:
            heapq.heappush(heap, link)
        total, count = gains[split], 1
        while heap and -heap[0][0] >= total / count:
            _, gain, n_splits = heapq.heappop(heap)
            total, count = total + gain, count + n_splits
        heapq.heappush(heap, (-total / count, total, count))
        heaps[split] = heap
    links = np.array(sorted(heaps.get(0, []), reverse=True)).reshape(-1, 3)
    return -links[:, 0], links[:, 1]

"""`ccp_alpha`: keep the subtree that gains most when each split has a price."""

import itertools

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import interleave, take
from gpuforest._training.grown import Grown


def prune(grown: Grown, price: Array) -> Grown:
    """`price` is per tree. A subtree that only breaks even is cut."""
    backend = backend_of(price)
    xp, nodes = backend.xp, grown.nodes
    profit = backend.zeros(nodes.tree.shape, "float64")
    profit[nodes.is_split] = grown.splits.gain - take(price, nodes.tree[nodes.is_split])
    bounds = [0, price.shape[0]]
    while bounds[-1] < nodes.tree.shape[0]:
        n_splits = int(xp.count_nonzero(nodes.is_split[bounds[-2] : bounds[-1]]))
        bounds.append(bounds[-1] + 2 * n_splits)
    levels = [slice(*pair) for pair in itertools.pairwise(bounds)]

    pays: list[Array] = []
    below = backend.zeros(0, "float64")
    for level in reversed(levels):
        total, is_split = xp.asarray(profit[level], copy=True), nodes.is_split[level]
        if below.shape[0]:
            total[is_split] = total[is_split] + (below[0::2] + below[1::2])
        pays.insert(0, total > 0.0)
        below = xp.maximum(total, 0.0)
    kept = [pays[0]]
    for level, own in zip(levels, pays[1:], strict=False):
        parent_kept = kept[-1][nodes.is_split[level]]
        kept.append(own & interleave(parent_kept, parent_kept))
    return grown.cut_back(xp.concat(kept))

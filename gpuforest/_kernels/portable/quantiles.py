"""Quantiles by bisection over the ranks: all the rows take each step together."""

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.scalar.quantiles import (
    LEFT_OUT,
    Found,
    Query,
    grid_position,
    weight_needed,
    weight_up_to,
)
from gpuforest._model.members import WHOLE, Members
from gpuforest._rules.primitives import to_int


def find_ranks(kernels: Kernels, members: Members, query: Query) -> Found:
    backend = kernels.backend
    xp = backend.xp
    counts = query.leaves != LEFT_OUT
    entry = to_int(take(members.leaf, query.first_leaf + xp.where(counts, query.leaves, 0)))
    is_pure, is_mixed = counts & (entry >= 0), counts & (entry < 0)
    mixed, sizes = ~entry[is_mixed], to_int(counts)
    n_trees = xp.sum(sizes, axis=1)
    sizes[is_mixed] = take(members.first, mixed + 1) - take(members.first, mixed)
    n_members = xp.sum(sizes, axis=1)

    def least_rank(needed: Array) -> Array:
        low, high = xp.zeros_like(needed), xp.full_like(needed, members.values.shape[0] - 1)
        for _ in range((members.values.shape[0] - 1).bit_length()):
            middle = (low + high) >> 1
            limit = xp.broadcast_to(middle[:, None], entry.shape)
            weights = to_int(is_pure & (entry <= limit)) * WHOLE
            weights[is_mixed] = weight_up_to(members, mixed, limit[is_mixed])
            is_enough = xp.sum(weights, axis=1) >= needed
            low, high = xp.where(is_enough, low, middle + 1), xp.where(is_enough, middle, high)
        return xp.astype(low, xp.int32)

    ranks = []
    for quantile in range(query.quantiles.shape[0]):
        position = grid_position(query.quantiles[quantile], n_members, query.margin)
        ranks += [least_rank(weight_needed(position, side, n_members, n_trees)) for side in (0, 1)]
    return Found(xp.stack(ranks, axis=1), n_members)

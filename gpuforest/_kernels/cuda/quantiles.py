"""Quantiles by bisection. A thread finds one rank, and neighbours read the same row's leaves."""

from gpuforest._arrays.operations import contiguous
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch_each
from gpuforest._kernels.scalar import quantiles
from gpuforest._kernels.scalar.quantiles import Found, Query
from gpuforest._model.members import Members

_SEARCHES_PER_LAUNCH = 2**24  # Threads times trees. Windows ends a launch after two seconds.


def find_ranks(kernels: Kernels, members: Members, query: Query) -> Found:
    n_rows, width = query.leaves.shape[0], 2 * query.quantiles.shape[0]
    backend = kernels.backend
    found = Found(backend.empty((n_rows, width), "int32"), backend.empty(n_rows, "int64"))
    leaves = contiguous(query.leaves)
    for part in even_ranges(n_rows, _SEARCHES_PER_LAUNCH // (width * leaves.shape[1])):
        rows = slice(part.start, part.stop)
        own = Found(found.ranks[rows, :], found.n_members[rows])
        own_query = query._replace(leaves=leaves[rows, :])
        launch_each(_find_ranks, len(part) * width, members, own_query, own)
    return found


@kernel
def _find_ranks(members: Members, query: Query, found: Found) -> None:
    thread, width = cuda.grid(1), found.ranks.shape[1]
    row, column = thread // width, thread % width
    if row >= found.ranks.shape[0]:
        return
    n_members, n_trees = quantiles.count_members(members, query, row)
    position = quantiles.grid_position(query.quantiles[column >> 1], n_members, query.margin)
    needed = quantiles.weight_needed(position, column & 1, n_members, n_trees)
    found.ranks[row, column] = quantiles.least_rank(members, query, row, needed)
    if column == 0:
        found.n_members[row] = n_members

"""`max_leaf_nodes`: choosing, from trees grown by level, the splits that best-first growth makes.

Best-first growth always splits the open leaf of greatest gain (the earlier, on a tie). So it
reaches splits in the order of the worst rank on their path from the root. The splits that share
a worst rank hang below one *gate*, and among themselves follow the same rule once it is open.
"""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import running_total, take, where_true
from gpuforest._rules.primitives import to_int
from gpuforest._training.grown import Grown


def within_reach(levels: list[Grown], newest: Grown, max_leaves: int) -> Array:
    """Which nodes of the newest level best-first growth splits, among the splits known so far.

    Deeper levels can only add rivals, so nothing below the others is ever needed.
    """
    is_split = splits_made(Grown.join([*levels, newest]), max_leaves)
    return is_split[is_split.shape[0] - newest.nodes.tree.shape[0] :]


def splits_made(grown: Grown, max_leaves: int) -> Array:
    """For each node, whether best-first growth splits it."""
    backend = backend_of(grown.nodes.tree)
    xp = backend.xp
    node = where_true(grown.nodes.is_split)
    if node.shape[0] < max_leaves:
        return grown.nodes.is_split
    n_trees = int(xp.max(grown.nodes.tree)) + 1
    parent = xp.where(node < n_trees, backend.arange(node.shape[0]), (node - n_trees) // 2)
    tree = to_int(take(grown.nodes.tree, node))
    made = _first_reached(tree, parent, grown.splits.gain, max_leaves - 1)
    made = xp.concat([backend.zeros(1, "bool"), made])
    return grown.nodes.is_split & take(made, running_total(grown.nodes.is_split)[1:])


def _first_reached(tree: Array, parent: Array, gain: Array, budget: int) -> Array:
    """Mark the first `budget` splits of each tree. A root is its own parent."""
    backend = backend_of(tree)
    xp = backend.xp
    n_splits = tree.shape[0]
    rank = xp.argsort(xp.argsort(-gain, stable=True)) + 1  # Rank 0 marks a split that is made.
    first_key = tree * (n_splits + 1)
    while True:
        worst = _worst_on_path(rank, parent)
        key = first_key + worst
        keys = xp.concat([xp.sort(key), backend.full(1, 2**62, "int64")])
        first = xp.searchsorted(keys, first_key)
        cutoff = take(keys, xp.minimum(first + budget, n_splits))
        made = key < cutoff
        has_room = xp.searchsorted(keys, cutoff) - first < budget
        gate = (key == cutoff) & (rank == worst) & has_room
        if not bool(xp.any(gate)):
            return made
        rank = xp.where(made | gate, 0, rank)


def _worst_on_path(rank: Array, ancestor: Array) -> Array:
    """Each round doubles the length of the path that a split has looked up."""
    xp = backend_of(rank).xp
    while True:
        rank = xp.maximum(rank, take(rank, ancestor))
        further = take(ancestor, ancestor)
        if bool(xp.all(further == ancestor)):
            return xp.maximum(rank, take(rank, ancestor))
        ancestor = further

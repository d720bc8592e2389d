"""What shuffling each group of columns adds to each tree's loss. A thread has one tree's row."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._kernels.cuda.compiler import cuda, device_function, kernel, launch_each
from gpuforest._kernels.scalar.permutation import Trial, column_of, donor_of, leaf_loss, step_down
from gpuforest._kernels.scalar.traversal import root_of
from gpuforest._rules.primitives import element, where

_NO_GROUP = -1
_PAST_EVERY_SPLIT = 2**31
_THREADS_PER_LAUNCH = 2**21  # Windows ends a launch after two seconds.


def loss_changes(trial: Trial) -> Array:
    shuffles = trial.shuffles
    backend = backend_of(shuffles.row)
    changes = backend.zeros((shuffles.first.shape[0] - 1, shuffles.n_groups), "int64")
    longest = int(backend.xp.max(backend.xp.diff(shuffles.first)))
    n_threads = changes.shape[0] * longest
    for first in range(0, n_threads, _THREADS_PER_LAUNCH):
        count = min(_THREADS_PER_LAUNCH, n_threads - first)
        launch_each(_add_changes, count, trial, (first, count, longest), changes)
    return changes


@device_function
def _walk(trial: Trial, tree: int, span: tuple[int, int], swap: tuple[int, int, int]) -> int:
    """Go down from reference `span[0]`, to a leaf or to a split numbered `span[1]` or more.

    `swap` is the row, a group, and the row that gives it that group's values.
    """
    (reference, stop), (row, group, donor) = span, swap
    while 0 <= reference < stop:
        split = element(trial.routes.first_split, tree) + reference
        column = column_of(trial.routes, split)
        is_shuffled = element(trial.shuffles.group, column) == group
        reference = step_down(trial, split, column, where(is_shuffled, donor, row))
    return reference


@kernel
def _add_changes(trial: Trial, threads: tuple[int, int, int], changes: Array) -> None:
    first, count, longest = threads
    if cuda.grid(1) >= count:
        return
    shuffles, member = trial.shuffles, (first + cuda.grid(1)) // longest
    position = shuffles.first[member] + first + cuda.grid(1) - member * longest
    if position >= shuffles.first[member + 1]:
        return
    tree, row = shuffles.first_tree + member, shuffles.row[position]
    reference = root_of(trial.routes, tree)
    leaf = ~_walk(trial, tree, (reference, _PAST_EVERY_SPLIT), (row, _NO_GROUP, row))
    own_loss = leaf_loss(trial, tree, leaf, row)
    while reference >= 0:
        split = element(trial.routes.first_split, tree) + reference
        column = column_of(trial.routes, split)
        group = element(shuffles.group, column)
        donor = donor_of(shuffles, member, position, group)
        own, other = step_down(trial, split, column, row), step_down(trial, split, column, donor)
        # The shuffled row may have left the path higher up. A thread has no room to note the
        # groups that did, so it looks: splits are numbered by level, which bounds the search.
        if other != own and _walk(trial, tree, (0, reference), (row, group, donor)) == reference:
            leaf = ~_walk(trial, tree, (other, _PAST_EVERY_SPLIT), (row, group, donor))
            change = leaf_loss(trial, tree, leaf, row) - own_loss
            if change:
                cuda.atomic.add(changes[member], group, change)
        reference = own

"""Permutation importance: the change in each tree's loss when a group of columns is permuted.

A block of rows goes down a tree together, so that their loads overlap. Wherever the permuted value
(taken from a *donor* row) would go the other way, a *detour* is recorded. The detours then go down
together, each from the split at which it left its row's path.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cpu.compiler import at, inline, kernel
from gpuforest._kernels.scalar.permutation import Trial, donor_of, leaf_loss, step_down
from gpuforest._kernels.scalar.traversal import column_of, root_of

_MOST_ROWS, _FEWEST_ROWS, _MOST_DETOURS = 128, 4, 2**20


class RowBlock(NamedTuple):
    member: int
    """The tree's index among the trees of the trial."""
    start: int
    """The first row's position in the lists."""
    n_rows: int


class Detours(NamedTuple):
    """A row has at most one detour for each group of columns."""

    lane: Array
    """The row's index in the block."""
    group: Array
    donor: Array
    reference: Array
    active: Array
    """The paths or the detours that have not reached a leaf."""
    taken_by: Array
    """For each row index and group: 1 + the start of the last block that took that detour."""


def loss_changes(trial: Trial) -> Array:
    n_groups = trial.shuffles.n_groups
    n_rows = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_DETOURS // n_groups))
    paths = np.empty(n_rows, np.int64)  # Each row's node, and at the end its loss.
    detours = Detours(*np.zeros((len(Detours._fields), n_rows * n_groups), np.int64))
    changes = np.zeros((trial.shuffles.first.shape[0] - 1, n_groups), np.int64)
    _add_changes(trial, paths, detours, changes)
    return changes


@kernel
def _add_changes(trial: Trial, paths: Array, detours: Detours, changes: Array) -> None:
    shuffles, most_rows = trial.shuffles, paths.shape[0]
    for member in range(changes.shape[0]):
        tree, stop = shuffles.first_tree + member, shuffles.first[member + 1]
        if root_of(trial.routes, tree) < 0:
            continue
        for start in range(shuffles.first[member], stop, most_rows):
            block = RowBlock(member, start, min(most_rows, stop - start))
            n_detours = _follow_paths(trial, block, paths, detours)
            _follow_detours(trial, block, n_detours, detours)
            for lane in range(block.n_rows):
                row = shuffles.row[at(start + lane)]
                paths[lane] = leaf_loss(trial, tree, ~paths[lane], row)
            for detour in range(n_detours):
                lane = detours.lane[detour]
                row = shuffles.row[at(start + lane)]
                loss = leaf_loss(trial, tree, ~detours.reference[detour], row)
                changes[member, at(detours.group[detour])] += loss - paths[at(lane)]


@inline
def _follow_paths(trial: Trial, block: RowBlock, paths: Array, detours: Detours) -> int:
    """Take the rows to their own leaves, and count the detours. The lists grow branch-free."""
    shuffles, active = trial.shuffles, detours.active
    first_split = trial.routes.first_split[at(shuffles.first_tree + block.member)]
    for lane in range(block.n_rows):
        active[lane], paths[lane] = lane, 0
    n_active, n_detours, stamp = block.n_rows, 0, block.start + 1
    while n_active:
        n_left = 0
        for index in range(n_active):
            lane = active[at(index)]
            split = first_split + paths[at(lane)]
            column = column_of(trial.routes, split)
            group = shuffles.group[at(column)]
            donor = donor_of(shuffles, block.member, block.start + lane, group)
            own = step_down(trial, split, column, shuffles.row[at(block.start + lane)])
            other = step_down(trial, split, column, donor)

            pair, new = at(lane * shuffles.n_groups + group), at(n_detours)
            taken_by = detours.taken_by[pair]
            detours.taken_by[pair] = max(taken_by, stamp * (other != own))
            detours.lane[new], detours.group[new] = lane, group
            detours.donor[new], detours.reference[new] = donor, other
            n_detours += (other != own) & (taken_by != stamp)

            paths[at(lane)], active[at(n_left)] = own, lane
            n_left += own >= 0
        n_active = n_left
    return n_detours


@inline
def _follow_detours(trial: Trial, block: RowBlock, n_detours: int, detours: Detours) -> None:
    shuffles, active = trial.shuffles, detours.active
    first_split = trial.routes.first_split[at(shuffles.first_tree + block.member)]
    n_active = 0
    for detour in range(n_detours):
        active[at(n_active)] = detour
        n_active += detours.reference[at(detour)] >= 0
    while n_active:
        n_left = 0
        for index in range(n_active):
            detour = active[at(index)]
            split = first_split + detours.reference[at(detour)]
            column = column_of(trial.routes, split)
            row = shuffles.row[at(block.start + detours.lane[at(detour)])]
            is_shuffled = shuffles.group[at(column)] == detours.group[at(detour)]
            row += (detours.donor[at(detour)] - row) * is_shuffled
            reference = step_down(trial, split, column, row)
            detours.reference[at(detour)], active[at(n_left)] = reference, detour
            n_left += reference >= 0
        n_active = n_left

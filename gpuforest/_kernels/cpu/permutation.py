"""What shuffling each group of columns adds to each tree's loss.

A block of rows goes down together, so that their loads overlap. Where a row's donor would turn the
other way, a detour is noted. Then the detours go down together, each from where it left the path.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.scalar.permutation import Trial, donor_of, leaf_loss, step_down
from gpuforest._kernels.scalar.traversal import column_of, root_of

_MOST_ROWS, _FEWEST_ROWS, _MOST_DETOURS = 128, 4, 2**20


class Block(NamedTuple):
    member: int
    """The tree's place among those of the trial."""
    start: int
    """The first row's position in the lists."""
    n_rows: int


class Paths(NamedTuple):
    """For each row of a block."""

    reference: Array
    loss: Array


class Detours(NamedTuple):
    """A row has at most one for each group."""

    slot: Array
    """The row's place in the block."""
    group: Array
    donor: Array
    reference: Array
    walking: Array
    """The paths or the detours that have not reached a leaf."""
    taken_by: Array
    """For each slot and group, one more than the last block's start that took that detour."""


def loss_changes(trial: Trial) -> Array:
    n_groups = trial.shuffles.n_groups
    n_rows = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_DETOURS // n_groups))
    paths = Paths(*np.empty((len(Paths._fields), n_rows), np.int64))
    detours = Detours(*np.zeros((len(Detours._fields), n_rows * n_groups), np.int64))
    changes = np.zeros((trial.shuffles.first.shape[0] - 1, n_groups), np.int64)
    _add_changes(trial, paths, detours, changes)
    return changes


@kernel
def _add_changes(trial: Trial, paths: Paths, detours: Detours, changes: Array) -> None:
    shuffles, most_rows = trial.shuffles, paths.loss.shape[0]
    for member in range(changes.shape[0]):
        tree, stop = shuffles.first_tree + member, shuffles.first[member + 1]
        if root_of(trial.routes, tree) < 0:
            continue
        for start in range(shuffles.first[member], stop, most_rows):
            block = Block(member, start, min(most_rows, stop - start))
            n_detours = _follow_paths(trial, block, paths, detours)
            _follow_detours(trial, block, n_detours, detours)
            for slot in range(block.n_rows):
                row = shuffles.row[at(start + slot)]
                paths.loss[slot] = leaf_loss(trial, tree, ~paths.reference[slot], row)
            for detour in range(n_detours):
                slot = detours.slot[detour]
                row = shuffles.row[at(start + slot)]
                loss = leaf_loss(trial, tree, ~detours.reference[detour], row)
                changes[member, at(detours.group[detour])] += loss - paths.loss[at(slot)]


@step
def _follow_paths(trial: Trial, block: Block, paths: Paths, detours: Detours) -> int:
    """Take the rows to their own leaves, and count the detours. Lists grow with no branch."""
    shuffles, walking = trial.shuffles, detours.walking
    first_split = trial.routes.first_split[at(shuffles.first_tree + block.member)]
    for slot in range(block.n_rows):
        walking[slot], paths.reference[slot] = slot, 0
    n_walking, n_detours, stamp = block.n_rows, 0, block.start + 1
    while n_walking:
        n_left = 0
        for index in range(n_walking):
            slot = walking[at(index)]
            split = first_split + paths.reference[at(slot)]
            column = column_of(trial.routes, split)
            group = shuffles.group[at(column)]
            donor = donor_of(shuffles, block.member, block.start + slot, group)
            own = step_down(trial, split, column, shuffles.row[at(block.start + slot)])
            other = step_down(trial, split, column, donor)

            pair, new = at(slot * shuffles.n_groups + group), at(n_detours)
            taken_by = detours.taken_by[pair]
            detours.taken_by[pair] = max(taken_by, stamp * (other != own))
            detours.slot[new], detours.group[new] = slot, group
            detours.donor[new], detours.reference[new] = donor, other
            n_detours += (other != own) & (taken_by != stamp)

            paths.reference[at(slot)], walking[at(n_left)] = own, slot
            n_left += own >= 0
        n_walking = n_left
    return n_detours


@step
def _follow_detours(trial: Trial, block: Block, n_detours: int, detours: Detours) -> None:
    shuffles, walking = trial.shuffles, detours.walking
    first_split = trial.routes.first_split[at(shuffles.first_tree + block.member)]
    n_walking = 0
    for detour in range(n_detours):
        walking[at(n_walking)] = detour
        n_walking += detours.reference[at(detour)] >= 0
    while n_walking:
        n_left = 0
        for index in range(n_walking):
            detour = walking[at(index)]
            split = first_split + detours.reference[at(detour)]
            column = column_of(trial.routes, split)
            row = shuffles.row[at(block.start + detours.slot[at(detour)])]
            is_shuffled = shuffles.group[at(column)] == detours.group[at(detour)]
            row += (detours.donor[at(detour)] - row) * is_shuffled
            reference = step_down(trial, split, column, row)
            detours.reference[at(detour)], walking[at(n_left)] = reference, detour
            n_left += reference >= 0
        n_walking = n_left

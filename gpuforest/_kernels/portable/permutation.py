"""What shuffling each group of columns adds to each tree's loss.

A row is walked again for a group only if its donor would turn the other way somewhere on its path.
"""

from collections.abc import Callable

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import owners, scatter, take, where_true
from gpuforest._kernels.scalar.permutation import (
    Trial,
    answer_loss,
    cell_at,
    column_of,
    donor_of,
    label_loss,
)
from gpuforest._rules.primitives import to_int


def loss_changes(trial: Trial) -> Array:
    shuffles = trial.shuffles
    backend = backend_of(shuffles.row)
    xp, n_groups = backend.xp, shuffles.n_groups
    member = owners(xp.diff(shuffles.first))
    tree = member + shuffles.first_tree
    detours = [backend.empty(0, "int64")]

    def own_step(position: Array, split: Array) -> Array:
        group = _group_of(trial, split)
        donor = donor_of(shuffles, take(member, position), position, group)
        own = _step_down(trial, split, take(shuffles.row, position))
        detours.append((position * n_groups + group)[_step_down(trial, split, donor) != own])
        return own

    own_loss = _losses(trial, tree, _leaves(trial, tree, own_step), shuffles.row)
    pairs = xp.unique_values(xp.concat(detours))
    position, group = pairs // n_groups, pairs % n_groups
    member, tree, row = (take(each, position) for each in (member, tree, shuffles.row))
    donor = donor_of(shuffles, member, position, group)

    def shuffled_step(detour: Array, split: Array) -> Array:
        is_shuffled = _group_of(trial, split) == take(group, detour)
        source = xp.where(is_shuffled, take(donor, detour), take(row, detour))
        return _step_down(trial, split, source)

    losses = _losses(trial, tree, _leaves(trial, tree, shuffled_step), row)
    after, before = (
        scatter("add", member * n_groups + group, each, shuffles.shift.shape[0], 0)
        for each in (losses, take(own_loss, position))
    )
    return xp.reshape(after - before, (-1, n_groups))


def _group_of(trial: Trial, split: Array) -> Array:
    return to_int(take(trial.shuffles.group, column_of(trial.routes, split)))


def _step_down(trial: Trial, split: Array, row: Array) -> Array:
    routes = trial.routes
    value = take(trial.cells.values, cell_at(trial.cells, row, column_of(routes, split)))
    return routes.child(split, value)


def _leaves(trial: Trial, tree: Array, step: Callable[[Array, Array], Array]) -> Array:
    """Where walks end. `step` takes some walks and their splits, and gives the next references."""
    first_split = take(trial.routes.first_split, tree)
    reference = -to_int(take(trial.routes.first_split, tree + 1) == first_split)
    while (walk := where_true(walking := reference >= 0)).shape[0]:
        reference[walking] = step(walk, take(first_split, walk) + take(reference, walk))
    return ~reference


def _losses(trial: Trial, tree: Array, leaf: Array, row: Array) -> Array:
    answers, label = trial.leaf_values, ~leaf
    if answers.label.shape[0]:
        label = to_int(take(answers.label, take(trial.routes.first_split, tree) + tree + leaf))
    losses, is_mixed = label_loss(trial.truth, row, label), label < 0
    answer = (take(answers.first_value, tree) + ~label)[is_mixed]
    losses[is_mixed] = answer_loss(trial.truth, row[is_mixed], answers.values, answer)
    return to_int(losses * take(trial.scale, row))

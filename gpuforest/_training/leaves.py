"""What the leaves of a grown batch predict."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total, take, take_each, where_true
from gpuforest._kernels.contract import MIXED, Kernels, Samples, Slices
from gpuforest._model.forest import Answers
from gpuforest._rules.primitives import to_float
from gpuforest._training import monotonic
from gpuforest._training.grown import Nodes
from gpuforest._training.task import Task


class Leaves(NamedTuple):
    answers: Answers
    weight: Array
    impurity: Array


def describe_leaves(
    kernels: Kernels, task: Task, samples: Samples, nodes: Nodes, first_leaf: Array
) -> Leaves:
    place = kernels.place
    xp, slices = place.xp, Slices(nodes.start, nodes.size)
    no_impurity = place.empty(0, "float64")
    if task.n_classes and not nodes.bounds.shape[1]:
        summaries = kernels.summarise(samples, slices, False)
        answers = _sparse_shares(
            kernels, samples, nodes, summaries.value, first_leaf, task.n_classes
        )
        return Leaves(answers, summaries.weight, no_impurity)

    columns, impurities = [], []
    for output in task.outputs:
        own = task.samples_for(output, samples)
        summaries = kernels.summarise(own, slices, task.poisson)
        if output.n_classes:
            columns.append(_shares(kernels, own, slices, output.n_classes))
        else:
            columns.append(xp.reshape(summaries.value, (-1, 1)))
            impurities.append(summaries.impurity)
    values = columns[0] if len(columns) == 1 else xp.concat(columns, axis=1)
    if nodes.bounds.shape[1]:
        last = monotonic.clipped(kernels, values[:, -1], nodes.bounds)
        values = xp.stack([1.0 - last, last] if task.n_classes == 2 else [last], axis=1)
    impurity = sum(impurities[1:], impurities[0]) / len(impurities) if impurities else no_impurity
    return Leaves(Answers(first_leaf, place.empty(0, "int32"), values), summaries.weight, impurity)


def _shares(kernels: Kernels, samples: Samples, slices: Slices, n_classes: int) -> Array:
    weights = kernels.class_weights(samples, slices, n_classes)
    return to_float(weights) / to_float(kernels.place.xp.sum(weights, axis=1, keepdims=True))


def _sparse_shares(
    kernels: Kernels,
    samples: Samples,
    nodes: Nodes,
    label: Array,
    first_leaf: Array,
    n_classes: int,
) -> Answers:
    """Class shares for the mixed leaves alone."""
    place = kernels.place
    xp = place.xp
    is_mixed = label == MIXED
    mixed, label = where_true(is_mixed), xp.astype(label, xp.int32)
    if not mixed.shape[0]:
        return Answers(xp.zeros_like(first_leaf), label, place.empty((0, n_classes), "float64"))
    mixed_before = running_total(is_mixed)
    first_value = take(mixed_before, first_leaf)
    row = xp.astype(mixed_before[:-1] - take(first_value, nodes.tree), xp.int32)
    shares = _shares(kernels, samples, take_each(Slices(nodes.start, nodes.size), mixed), n_classes)
    return Answers(first_value, xp.where(is_mixed, ~row, label), shares)

"""What the leaves of a grown batch predict."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend
from gpuforest._arrays.operations import running_total, take, take_each, where_true
from gpuforest._kernels.contract import MIXED, Kernels, Samples, Slices
from gpuforest._model.forest import LeafValues
from gpuforest._model.sparse_values import MOST_DENSE_CLASSES, SparseValues
from gpuforest._rules.primitives import to_float
from gpuforest._training import monotonic
from gpuforest._training.grown import Nodes
from gpuforest._training.task import Task

_WEIGHTS_AT_ONCE = 2**17
_GPU_WEIGHTS_AT_ONCE = 2**23  # Each step there waits for the GPU.


class Leaves(NamedTuple):
    answers: dict[str, Array]
    """The fields of `LeafValues`, and with many classes those of `SparseValues`."""
    weight: Array
    impurity: Array


def describe_leaves(
    kernels: Kernels, task: Task, samples: Samples, nodes: Nodes, first_leaf: Array
) -> Leaves:
    backend = kernels.backend
    xp, slices = backend.xp, Slices(nodes.start, nodes.size)
    no_impurity = backend.empty(0, "float64")
    if task.n_classes and not nodes.bounds.shape[1]:
        summaries = kernels.summarise(samples, slices, False)
        answers = _of_mixed_leaves(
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
    return Leaves(
        LeafValues(first_leaf, backend.empty(0, "int32"), values)._asdict(),
        summaries.weight,
        impurity,
    )


def _shares(kernels: Kernels, samples: Samples, slices: Slices, n_classes: int) -> Array:
    weights = kernels.class_weights(samples, slices, n_classes)
    return to_float(weights) / to_float(kernels.backend.xp.sum(weights, axis=1, keepdims=True))


def _of_mixed_leaves(
    kernels: Kernels,
    samples: Samples,
    nodes: Nodes,
    label: Array,
    first_leaf: Array,
    n_classes: int,
) -> dict[str, Array]:
    """Class probabilities for the mixed leaves alone."""
    backend = kernels.backend
    xp = backend.xp
    is_mixed = label == MIXED
    mixed, label = where_true(is_mixed), xp.astype(label, xp.int32)
    first_value, values = xp.zeros_like(first_leaf), backend.empty((0, n_classes), "float64")
    slices = Slices(mixed, mixed)
    if mixed.shape[0]:
        mixed_before = running_total(is_mixed)
        first_value = take(mixed_before, first_leaf)
        row = xp.astype(mixed_before[:-1] - take(first_value, nodes.tree), xp.int32)
        label = xp.where(is_mixed, ~row, label)
        slices = take_each(Slices(nodes.start, nodes.size), mixed)
    if n_classes > MOST_DENSE_CLASSES:
        sparse = _without_zeros(kernels, samples, slices, n_classes)
        return LeafValues(first_value, label, values)._asdict() | sparse._asdict()
    if mixed.shape[0]:
        values = _shares(kernels, samples, slices, n_classes)
    return LeafValues(first_value, label, values)._asdict()


def leaves_at_once(backend: Backend, n_classes: int) -> int:
    """With many classes, how many mixed leaves have a weight for every class at one time."""
    return max(1, (_WEIGHTS_AT_ONCE if backend.is_host else _GPU_WEIGHTS_AT_ONCE) // n_classes)


def _without_zeros(
    kernels: Kernels, samples: Samples, slices: Slices, n_classes: int
) -> SparseValues:
    """`_shares`, of which only a few leaves are dense at a time."""
    backend = kernels.backend
    xp = backend.xp
    n_leaves, step = slices.size.shape[0], leaves_at_once(backend, n_classes)
    parts = [(backend.empty(0, "int64"), backend.empty(0, "int32"), backend.empty(0, "float64"))]
    for start in range(0, n_leaves, step):
        own = Slices(*(field[start : min(start + step, n_leaves)] for field in slices))
        weights = kernels.class_weights(samples, own, n_classes)
        flat = xp.reshape(weights, (-1,))
        cell = where_true(flat != 0)
        leaf = cell // n_classes
        values = to_float(take(flat, cell)) / to_float(take(xp.sum(weights, axis=1), leaf))
        parts.append((leaf + start, xp.astype(cell % n_classes, xp.int32), values))
    leaf, classes, values = (xp.concat(each) for each in zip(*parts, strict=True))
    first = xp.astype(xp.searchsorted(leaf, backend.arange(n_leaves + 1)), xp.int64)
    return SparseValues(first, classes, values)

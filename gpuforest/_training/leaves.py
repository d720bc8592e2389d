"""What the leaves of a grown batch store."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend
from gpuforest._arrays.operations import running_total, take, take_each, where_true
from gpuforest._kernels.contract import MIXED, EncodedTable, Kernels, LeafNodes, Samples, Slices
from gpuforest._model.forest import Forest, LeafValues, Routes, Statistics
from gpuforest._model.members import Members
from gpuforest._model.sparse_values import MOST_DENSE_CLASSES, SparseValues
from gpuforest._rules.gains import SQUARED_ERROR
from gpuforest._rules.primitives import to_float
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.task import Task

_WEIGHTS_AT_ONCE = 2**17
_GPU_WEIGHTS_AT_ONCE = 2**23  # Each step there waits for the GPU.


class Leaves(NamedTuple):
    values: dict[str, Array]
    """The fields of `LeafValues`, and with many classes those of `SparseValues`."""
    weight: Array
    impurity: Array
    members: tuple[Members, ...] = ()


class GrownTrees(NamedTuple):
    """The trees of a batch, with their splits but nothing in their leaves."""

    kernels: Kernels
    table: EncodedTable
    task: Task
    seeds: Array
    routes: Routes
    gain: Array
    samples: Samples
    leaves: LeafNodes
    """In the order of the forest's arrays."""
    held_out: Array
    """bool (trees, rows), or None. See `Sampler.holds_out`."""

    @property
    def slices(self) -> Slices:
        return Slices(self.leaves.start, self.leaves.size)

    def leaf_rows(self) -> NodeRows:
        return NodeRows(self.kernels, self.task, self.samples, self.slices)

    def forest(self, leaves: Leaves) -> Forest:
        statistics = Statistics(self.gain, self.leaves.size, leaves.weight, leaves.impurity)
        arrays = self.routes._asdict() | leaves.values | statistics._asdict()
        return Forest(arrays, self.task.units, leaves.members)

    def leaves_of(self, *columns: Array, weight: Array = None, impurity: Array = None) -> Leaves:
        """Leaves that predict these float64 values, one array for each output."""
        backend = self.kernels.backend
        if weight is None:
            weight = self.kernels.summarise(self.samples, self.slices, SQUARED_ERROR).weight
        if impurity is None:
            impurity = backend.xp.zeros_like(weight)
        if (bounds := self.leaves.bounds).shape[1]:  # On the one target, or on the second class.
            last = columns[0][:, 1] if self.task.n_classes else columns[0]
            last = backend.xp.minimum(backend.xp.maximum(last, bounds[:, 0]), bounds[:, 1])
            columns = (1.0 - last, last) if self.task.n_classes else (last,)
        parts = [backend.xp.reshape(column, (weight.shape[0], -1)) for column in columns]
        values = parts[0] if len(parts) == 1 else backend.xp.concat(parts, axis=1)
        no_labels = backend.empty(0, "int32")
        stored = LeafValues(self.routes.first_leaf, no_labels, values)
        return Leaves(stored._asdict(), weight, impurity)


@dataclass(frozen=True)
class LeafEstimator:
    """Each leaf stores the mean target or the class probabilities. Subclasses store others."""

    bytes_per_row: ClassVar[int] = 0
    """The working memory that `estimate` needs for each row of a tree."""

    def estimate(self, trees: GrownTrees) -> Leaves:
        kernels, task, slices, bounds = trees.kernels, trees.task, trees.slices, trees.leaves.bounds
        impurity = kernels.backend.empty(0, "float64")
        if task.n_classes and not bounds.shape[1]:
            summaries = kernels.summarise(trees.samples, slices, SQUARED_ERROR)
            return Leaves(_of_mixed_leaves(trees, summaries.value), summaries.weight, impurity)

        columns, impurities = [], []
        for output in task.outputs:
            own = task.samples_for(output, trees.samples)
            summaries = kernels.summarise(own, slices, task.criterion.formula)
            if output.n_classes:
                columns.append(_probabilities(kernels, own, slices, output.n_classes))
            else:
                columns.append(summaries.value)
                impurities.append(summaries.impurity)
        if impurities:
            impurity = sum(impurities[1:], impurities[0]) / len(impurities)
        return trees.leaves_of(*columns, weight=summaries.weight, impurity=impurity)


def _probabilities(kernels: Kernels, samples: Samples, slices: Slices, n_classes: int) -> Array:
    weights = kernels.class_weights(samples, slices, n_classes)
    return to_float(weights) / to_float(kernels.backend.xp.sum(weights, axis=1, keepdims=True))


def _of_mixed_leaves(trees: GrownTrees, label: Array) -> dict[str, Array]:
    """A pure leaf stores its class, and only a mixed leaf stores probabilities."""
    kernels, samples, n_classes = trees.kernels, trees.samples, trees.task.n_classes
    first_leaf = trees.routes.first_leaf
    backend = kernels.backend
    xp = backend.xp
    is_mixed = label == MIXED
    mixed, label = where_true(is_mixed), xp.astype(label, xp.int32)
    first_value, values = xp.zeros_like(first_leaf), backend.empty((0, n_classes), "float64")
    slices = Slices(mixed, mixed)
    if mixed.shape[0]:
        mixed_before = running_total(is_mixed)
        first_value = take(mixed_before, first_leaf)
        row = xp.astype(mixed_before[:-1] - take(first_value, trees.leaves.tree), xp.int32)
        label = xp.where(is_mixed, ~row, label)
        slices = take_each(trees.slices, mixed)
    if n_classes > MOST_DENSE_CLASSES:
        sparse = _without_zeros(kernels, samples, slices, n_classes)
        return LeafValues(first_value, label, values)._asdict() | sparse._asdict()
    if mixed.shape[0]:
        values = _probabilities(kernels, samples, slices, n_classes)
    return LeafValues(first_value, label, values)._asdict()


def leaves_at_once(backend: Backend, n_classes: int) -> int:
    """With many classes, how many leaves may hold a weight for every class at the same time."""
    return max(1, (_WEIGHTS_AT_ONCE if backend.is_host else _GPU_WEIGHTS_AT_ONCE) // n_classes)


def _without_zeros(
    kernels: Kernels, samples: Samples, slices: Slices, n_classes: int
) -> SparseValues:
    """The probabilities above zero. Only a few leaves are dense at a time."""
    backend = kernels.backend
    xp = backend.xp
    n_leaves, step = slices.size.shape[0], leaves_at_once(backend, n_classes)
    parts = [(backend.empty(0, "int64"), backend.empty(0, "int32"), backend.empty(0, "float64"))]
    for start in range(0, n_leaves, step):
        own = Slices(*(field[start : min(start + step, n_leaves)] for field in slices))
        weights = kernels.class_weights(samples, own, n_classes)
        flat = xp.reshape(weights, (-1,))
        index = where_true(flat != 0)
        leaf = index // n_classes
        values = to_float(take(flat, index)) / to_float(take(xp.sum(weights, axis=1), leaf))
        parts.append((leaf + start, xp.astype(index % n_classes, xp.int32), values))
    leaf, classes, values = (xp.concat(each) for each in zip(*parts, strict=True))
    first = xp.astype(xp.searchsorted(leaf, backend.arange(n_leaves + 1)), xp.int64)
    return SparseValues(first, classes, values)

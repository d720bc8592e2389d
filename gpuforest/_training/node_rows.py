"""The rows of some nodes as flat arrays, on which relabellers and leaf estimators work."""

from functools import cached_property

from gpuforest._arrays import Array
from gpuforest._arrays.operations import owners, running_total, scatter, take
from gpuforest._kernels.contract import Kernels, Samples, Slices
from gpuforest._rules.gains import SQUARED_ERROR
from gpuforest._rules.packing import row_of
from gpuforest._rules.primitives import to_float
from gpuforest._training.task import Task


class NodeRows:
    """Each array has an element for each distinct row of each node, node after node.

    The order of the rows within a node depends on the backend. So reduce them with `mean` or with
    integer sums, whose results do not depend on that order, and never with a sum of floats.
    """

    def __init__(self, kernels: Kernels, task: Task, samples: Samples, nodes: Slices) -> None:
        self.kernels, self.task, self.xp = kernels, task, kernels.backend.xp
        self._all_samples = samples
        self.node = owners(nodes.size)
        """int64: the index of the row's node."""
        first = running_total(nodes.size)[:-1]
        self.slices = Slices(self.xp.astype(first, self.xp.int32), nodes.size)
        """Where each node's rows are in these arrays."""
        number = kernels.backend.arange(self.node.shape[0])
        self._index = number + take(nodes.start - first, self.node)
        self.entry = take(samples.entry, self._index)
        """int64: see `Samples`."""
        self.row = row_of(self.entry)
        """int64: the row's index in the table."""

    @cached_property
    def samples(self) -> Samples:
        target, weight = (take(a, self._index) if a.shape[0] else a for a in self._all_samples[1:])
        return Samples(self.entry, target, weight)

    def numbers(self) -> Array:
        """float64: the row's number in the user's table."""
        given = self.task.row_numbers
        return to_float(self.row if given is None else take(self.task.backend.put(given), self.row))

    def targets(self, output: int = 0) -> Array:
        """float64: the row's target, in the forest's units."""
        return take(self.task.outputs[output].values, self.row)

    def mean(self, values: Array) -> Array:
        """float64 (nodes): each node's weighted mean of `values`, equal on every backend."""
        labelled = self.samples._replace(target=values + 0.0)  # Adding zero turns -0.0 into 0.0.
        return self.kernels.summarise(labelled, self.slices, SQUARED_ERROR).value

    def centred(self, values: Array) -> Array:
        """`values`, less the mean of the row's node."""
        return values - take(self.mean(values), self.node)

    def set_labels(self, labels: Array) -> None:
        """Give the split search these labels. The nodes must be in the order of their slices."""
        target = self._all_samples.target
        # The array API can assign through a mask, but not through indices.
        is_own = scatter("add", self._index, self.xp.ones_like(self._index), target.shape[0], 0) > 0
        target[is_own] = labels + 0.0

"""The rows of some nodes as flat arrays, on which relabellers and leaf estimators work."""

from functools import cached_property

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total, scatter, take
from gpuforest._kernels.contract import Kernels, Samples, Slices, Summaries
from gpuforest._kernels.slices import spread_out
from gpuforest._rules.gains import SQUARED_ERROR
from gpuforest._rules.packing import count_of, row_of
from gpuforest._rules.primitives import exponent, maximum, power_of_two, to_float, to_int
from gpuforest._training.task import Task

_WEIGHT_BITS = 33  # For a whole node. Sums over a batch, or times a count of rows, fit in int64.


class NodeRows:
    """Each array has an element for each distinct row of each node, node after node.

    The order of the rows within a node depends on the backend. So reduce them with `mean` or with
    integer sums, whose results do not depend on that order, and never with a sum of floats.
    """

    def __init__(
        self, kernels: Kernels, task: Task, samples: Samples, nodes: Slices, keys: Array = None
    ) -> None:
        self.kernels, self.task, self.xp = kernels, task, kernels.backend.xp
        self._all_samples = samples
        self.keys = keys
        """int64 (nodes): while trees grow, the key for each node's random draws."""
        self.node, self.index = spread_out(nodes)
        """int64: the index of the row's node, and the row's position among the batch's samples."""
        first = running_total(nodes.size)[:-1]
        self.slices = Slices(self.xp.astype(first, self.xp.int32), nodes.size)
        """Where each node's rows are in these arrays."""
        self.entry = take(samples.entry, self.index)
        """int64: see `Samples`."""
        self.row = row_of(self.entry)
        """int64: the row's index in the table."""

    @cached_property
    def _unlabelled(self) -> Samples:
        weight = self._all_samples.weight
        return Samples(self.entry, None, take(weight, self.index) if weight.shape[0] else weight)

    @cached_property
    def integer_weights(self) -> Array:
        """int64, at least 1: the row's weight, in a unit of its node's own."""
        if not self._all_samples.weight.shape[0]:
            return count_of(self.entry)
        weight, n_nodes = self._unlabelled.weight, self.slices.size.shape[0]
        heaviest = scatter("maximum", self.node, weight, n_nodes, 0.0)
        scale = power_of_two(_WEIGHT_BITS - exponent(heaviest * to_float(self.slices.size)))
        return maximum(to_int(weight * take(scale, self.node)), 1)

    def numbers(self) -> Array:
        """float64: the row's number in the user's table."""
        given = self.task.row_numbers
        return to_float(self.row if given is None else take(self.task.backend.put(given), self.row))

    def targets(self, output: int = 0) -> Array:
        """float64: the row's target, in the forest's units."""
        return take(self.task.outputs[output].values, self.row)

    def summarise(self, values: Array) -> Summaries:
        """Each node's weight, and its weighted mean and variance of `values`."""
        # Adding zero turns -0.0 into 0.0.
        labelled = self._unlabelled._replace(target=values + 0.0)
        return self.kernels.summarise(labelled, self.slices, SQUARED_ERROR)

    def mean(self, values: Array) -> Array:
        """float64 (nodes): each node's weighted mean of `values`, equal on every backend."""
        return self.summarise(values).value

    def centred(self, values: Array) -> Array:
        """`values`, less the mean of the row's node."""
        return values - take(self.mean(values), self.node)

"""The recipe for absolute error: split on the targets' ranks in the node, and store medians.

No fixed set of sums gives a split's absolute error, so candidates are compared by ranks, which an
outlier cannot dominate. The signs of the residuals would do that too, but lose up to 10% where the
noise is small. The gain that a split then records is the exact decrease in absolute error.
"""

from dataclasses import dataclass
from typing import ClassVar

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total, scatter, take, where_true
from gpuforest._kernels.contract import Summaries
from gpuforest._rules import draws
from gpuforest._rules.primitives import to_float
from gpuforest._training.leaves import GrownTrees, LeafEstimator, Leaves
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.recipe import Relabeller


class _SortedRows:
    """The rows of each node in the order of one output."""

    def __init__(self, rows: NodeRows, output: int) -> None:
        self._rows, self._targets = rows, rows.targets(output)
        xp, (start, size), (_, position, value) = rows.xp, rows.slices, rows.task.orders[output]
        self._key = rows.node << 32 | take(take(value, position), rows.row)
        self._order = xp.argsort(self._key, stable=False)
        self._totals = running_total(take(rows.integer_weights, self._order))
        self._ends = take(self._totals, start), take(self._totals, start + size)

    def medians(self) -> Array:
        """Each node's weighted median. If just half of the weight lies below a gap, its middle."""
        xp, doubled_middle = self._rows.xp, self._ends[0] + self._ends[1]
        lower = xp.searchsorted(self._totals, (doubled_middle + 1) // 2) - 1
        upper = xp.searchsorted(self._totals, doubled_middle // 2, side="right") - 1
        low, high = (take(self._targets, take(self._order, at)) for at in (lower, upper))
        return xp.where(low == high, low, low / 2.0 + high / 2.0)

    def errors(self) -> Summaries:
        """Each node's weight and mean absolute error."""
        rows = self._rows
        return rows.summarise(abs(self._targets - take(self.medians(), rows.node)))

    def ranks(self) -> Array:
        """For each row, the fraction of its node's weight that is below it, less that above it."""
        rows, xp, key = self._rows, self._rows.xp, take(self._key, self._order)
        is_first = xp.diff(key, prepend=key[:1] - 1) != 0
        bounds = xp.concat([take(self._totals, where_true(is_first)), self._totals[-1:]])
        doubled = take(bounds[:-1] + bounds[1:], running_total(is_first)[1:] - 1)
        doubled = scatter("add", self._order, doubled, key.shape[0], 0)  # Back in the rows' order.
        low, high = self._ends
        node_weight = take(to_float(high - low), rows.node)
        return to_float(doubled - take(low + high, rows.node)) / node_weight


def _ranks(rows: NodeRows) -> tuple[Array, Array]:
    """The labels, and each node's total absolute error, averaged over the outputs."""
    xp, n_outputs = rows.xp, len(rows.task.outputs)
    labels = losses = 0.0
    for output in range(n_outputs):
        ordered = _SortedRows(rows, output)
        ranks, errors = ordered.ranks(), ordered.errors()
        if n_outputs > 1:  # A random mix of the outputs gains their total gain, on average.
            mix = draws.uniform(draws.hashed(~rows.keys, xp.full_like(rows.keys, output))) - 0.5
            ranks = ranks * take(mix * errors.value, rows.node)
        labels, losses = labels + ranks, losses + errors.value * errors.weight / n_outputs
    return labels, losses


RANKS = Relabeller(_ranks, has_losses=True)


@dataclass(frozen=True)
class Medians(LeafEstimator):
    """Each leaf stores its weighted median. Its impurity is the mean absolute error."""

    bytes_per_row: ClassVar[int] = 128
    other: LeafEstimator | None = None
    """If given, this decides what the leaves store, and only their impurity is changed."""

    def estimate(self, trees: GrownTrees) -> Leaves:
        rows = trees.leaf_rows()
        outputs = [_SortedRows(rows, output) for output in range(len(trees.task.outputs))]
        medians, errors = [o.medians() for o in outputs], [o.errors().value for o in outputs]
        leaves = self.other.estimate(trees) if self.other else trees.leaves_of(*medians)
        return leaves._replace(impurity=sum(errors[1:], errors[0]) / len(errors))

"""The recipe for absolute error: split on the side of the node's median, and store medians.

No fixed set of sums gives a split's absolute error, so candidates are compared by the signs of the
residuals, which are its gradient. The gain that a split then records is the exact decrease.
"""

from dataclasses import dataclass
from typing import ClassVar

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total, take
from gpuforest._rules import draws
from gpuforest._rules.primitives import to_float
from gpuforest._training.leaves import GrownTrees, LeafEstimator, Leaves
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.recipe import Relabeller


def _medians(rows: NodeRows, output: int) -> Array:
    """Each node's weighted median. If exactly half of the weight lies below a gap, its middle."""
    xp, (start, size) = rows.xp, rows.slices
    position = take(rows.task.orders[output].position, rows.row)
    order = xp.argsort(rows.node << 32 | position, stable=False)
    totals = running_total(take(rows.integer_weights, order))
    doubled_middle = take(totals, start) + take(totals, start + size)
    lower = xp.searchsorted(totals, (doubled_middle + 1) // 2) - 1
    upper = xp.searchsorted(totals, doubled_middle // 2, side="right") - 1
    values = rows.task.outputs[output].values
    low, high = (take(values, take(rows.row, take(order, at))) for at in (lower, upper))
    return xp.where(low == high, low, low / 2.0 + high / 2.0)


def _residuals(rows: NodeRows, output: int, medians: Array) -> Array:
    return rows.targets(output) - take(medians, rows.node)


def _signs(rows: NodeRows) -> tuple[Array, Array]:
    """The labels, and each node's total absolute error, averaged over the outputs."""
    xp, n_outputs = rows.xp, len(rows.task.outputs)
    labels = losses = 0.0
    for output in range(n_outputs):
        residuals = _residuals(rows, output, _medians(rows, output))
        signs, errors = to_float(xp.sign(residuals)), rows.summarise(abs(residuals))
        if n_outputs > 1:  # A random mix of the outputs gains their total gain, on average.
            mix = draws.uniform(draws.hashed(~rows.keys, xp.full_like(rows.keys, output))) - 0.5
            signs = signs * take(mix * errors.value, rows.node)
        labels, losses = labels + signs, losses + errors.value * errors.weight / n_outputs
    return labels, losses


SIGNS = Relabeller(_signs, has_losses=True)


@dataclass(frozen=True)
class Medians(LeafEstimator):
    """Each leaf stores its weighted median. Its impurity is the mean absolute error."""

    bytes_per_row: ClassVar[int] = 128
    other: LeafEstimator | None = None
    """If given, this decides what the leaves store, and only their impurity is changed."""

    def estimate(self, trees: GrownTrees) -> Leaves:
        rows, outputs = trees.leaf_rows(), range(len(trees.task.outputs))
        medians = [_medians(rows, output) for output in outputs]
        errors = [rows.mean(abs(_residuals(rows, at, medians[at]))) for at in outputs]
        leaves = self.other.estimate(trees) if self.other else trees.leaves_of(*medians)
        return leaves._replace(impurity=sum(errors[1:], errors[0]) / len(errors))

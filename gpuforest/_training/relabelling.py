"""Applying a recipe's relabeller to the nodes of a batch, level after level."""

from gpuforest._arrays.operations import assign, take, where_true
from gpuforest._kernels.contract import LEAF, Batch, Frontier, Slices, Splits
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.recipe import Job


class Relabelling:
    """With no relabeller in the recipe, this does nothing."""

    def __init__(self, job: Job, batch: Batch) -> None:
        self._job, self._batch, self._relabeller = job, batch, job.recipe.relabeller

    def before_split(self, frontier: Frontier, depth: int) -> None:
        own = self._relabeller
        if own and (depth == 0 or (own.depends_on_node and not own.has_losses)):
            self._relabel(frontier)

    def after_split(self, frontier: Frontier, splits: Splits) -> Splits:
        """With losses, the children are relabelled now, and a gain is the decrease in loss."""
        if not (self._relabeller and self._relabeller.has_losses):
            return splits
        xp, parents = self._job.kernels.backend.xp, where_true(splits.column != LEAF)
        if parents.shape[0]:
            starts = take(frontier.start, parents)
            before = take(self._losses, xp.searchsorted(self._starts, starts))
            self._relabel(self._batch.open_children(frontier, splits, parents)[0])
            decrease = before - (self._losses[0::2] + self._losses[1::2])
            assign(splits.gain, parents, xp.where(decrease > 0.0, decrease, 0.0))
        return splits

    def _relabel(self, nodes: Frontier) -> None:
        assert self._relabeller is not None
        job, samples = self._job, self._batch.samples
        rows = NodeRows(job.kernels, job.task, samples, Slices(nodes.start, nodes.size), nodes.key)
        labels = self._relabeller.labels(rows)
        if self._relabeller.has_losses:
            self._starts, (labels, self._losses) = nodes.start, labels
        assign(samples.target, rows.index, labels + 0.0)  # Adding zero turns -0.0 into 0.0.

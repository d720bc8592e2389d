"""The targets on the kernels' backend, in the forms that the split search and the leaves need."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend
from gpuforest._arrays.operations import owners, running_total, scatter, take
from gpuforest._kernels.contract import Samples, Slices
from gpuforest._rules.criteria import Criterion
from gpuforest._rules.packing import count_of, relabelled, row_of, undrawn_entry
from gpuforest._rules.primitives import to_float, to_int
from gpuforest._training.targets import Targets

_OUTPUTS_BETWEEN_RESCALINGS = 12
_LEAST_FACTOR = 2.0**-300


class Output(NamedTuple):
    values: Array
    """float64 (rows): class indices, or targets in the forest's units."""
    n_classes: int


class TargetOrder(NamedTuple):
    """The rows in order of one output's targets."""

    values: Array
    """float64, on the host: the distinct targets, sorted, in the user's units."""
    position: Array
    """int64 (rows): each row's position in the order. Equal targets are ordered by row."""
    rank: Array
    """int64 (rows): for each position, the index of its target in `values`."""


class Task:
    """With `is_relabelled`, the kernels see one numeric label, which a relabeller will fill in."""

    def __init__(
        self,
        backend: Backend,
        targets: Targets,
        criterion: Criterion,
        is_relabelled: bool,
        row_numbers: Array | None = None,
    ) -> None:
        self.backend, self.targets, self.criterion = backend, targets, criterion
        self.row_numbers = row_numbers
        """See `Sampler`."""
        scaled, self.units = targets.rescaled()
        columns = np.ascontiguousarray(scaled.outputs)
        counts = np.broadcast_to(targets.n_classes, len(columns)).tolist()
        self.outputs = list(map(Output, map(backend.put, columns), counts))
        self.width: int = sum(max(count, 1) for count in counts)
        """The number of values in a leaf's prediction."""
        self._is_split_on_output = len(counts) == 1 and not is_relabelled
        self.n_classes: int = counts[0] if self._is_split_on_output else 0
        """See `EncodedTable`."""
        self.gain_factor = criterion.gain_factor
        """The factor from the kernels' gain to the decrease in impurity, averaged over outputs."""
        self.distinct = np.empty((0, 1))
        """With several outputs: their distinct rows on the host, scaled unless they are classes."""

        entry, label = backend.arange(columns.shape[1]), backend.empty(0, "float64")
        weight = label if scaled.weights is None else backend.put(scaled.weights)
        if is_relabelled:
            label = backend.zeros(entry.shape, "float64")
        elif len(counts) > 1:
            label = backend.put(self._number_distinct_rows(scaled).astype(np.float64))
        elif self.n_classes:
            entry = undrawn_entry(entry, to_int(self.outputs[0].values))
        else:
            label = self.outputs[0].values
        self.rows = Samples(entry, label, weight)
        """Every row once, with a count of zero."""

    def _number_distinct_rows(self, scaled: Targets) -> Array:
        self.distinct, number = np.unique(scaled.values, axis=0, return_inverse=True)
        self.gain_factor /= len(self.outputs)
        if not scaled.n_classes:  # The kernels take numbers in [0, 1].
            heights = self.distinct - self.distinct.min(axis=0) * self.criterion.is_squared
            unit = math.ldexp(1.0, math.frexp(heights.max())[1])
            self.distinct = np.ascontiguousarray(heights / unit)
            self.gain_factor = self.criterion.in_units(self.gain_factor, unit)
        return number.ravel()

    @cached_property
    def orders(self) -> list[TargetOrder]:
        """One for each output. They are sorted once for all the batches of a fit."""
        orders = []
        for output in self.targets.outputs + 0.0:  # Adding zero turns -0.0 into 0.0.
            order = np.argsort(output, kind="stable")
            ordered, position = output[order], np.empty_like(order)
            position[order] = np.arange(len(order))
            is_new = np.append(True, ordered[1:] != ordered[:-1])
            placed = map(self.backend.put, (position, np.cumsum(is_new) - 1))
            orders.append(TargetOrder(ordered[is_new], *placed))
        return orders

    @property
    def response_bytes(self) -> int:
        return 8 * len(self.distinct) * self.width

    def responses(self, n_rows: int | None = None) -> Array:
        """See `EncodedTable`. With many classes they are large, so check the budget first."""
        distinct = responses = self.distinct[:n_rows]
        if len(distinct) and self.outputs[0].n_classes:
            first = running_total(np.array([output.n_classes for output in self.outputs]))
            responses = np.zeros((len(distinct), self.width))
            np.put_along_axis(responses, distinct.astype(np.int64) + first[:-1], 1.0, axis=1)
        return self.backend.put(responses)

    def samples_for(self, output: Output, samples: Samples) -> Samples:
        """The same samples, labelled with one output."""
        if self._is_split_on_output:
            return samples
        values = take(output.values, row_of(samples.entry))
        if not output.n_classes:
            return samples._replace(target=values)
        no_targets = self.backend.empty(0, "float64")
        return Samples(relabelled(samples.entry, to_int(values)), no_targets, samples.weight)

    def balanced(self, samples: Samples, roots: Slices) -> Samples:
        """Reweight the samples so that, in each tree, every class that it drew weighs the same."""
        xp, tree, n_trees = self.backend.xp, owners(roots.size), roots.size.shape[0]
        row, count = row_of(samples.entry), count_of(samples.entry)
        factor: Array = 1.0
        for at, output in enumerate(self.outputs):
            if at and at % _OUTPUTS_BETWEEN_RESCALINGS == 0:  # The product must stay in range.
                factor = factor / take(scatter("maximum", tree, factor, n_trees, 0.0), tree)
                factor = xp.where(factor < _LEAST_FACTOR, _LEAST_FACTOR, factor)
            index = tree * output.n_classes + to_int(take(output.values, row))
            drawn = scatter("add", index, count, n_trees * output.n_classes, 0)
            by_tree = xp.reshape(drawn, (n_trees, output.n_classes))
            even = to_float(xp.sum(by_tree, axis=1)) / to_float(xp.count_nonzero(by_tree, axis=1))
            factor = factor * (take(even, tree) / to_float(take(drawn, index)))
        weight = samples.weight if samples.weight.shape[0] else to_float(count)
        return samples._replace(weight=factor * weight)

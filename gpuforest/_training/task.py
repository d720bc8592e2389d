"""The targets in the kernels' place, in the forms that the search and the leaves need."""

import math
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, backend_of
from gpuforest._arrays.operations import running_total, take
from gpuforest._kernels.contract import Samples
from gpuforest._model.forest import Units
from gpuforest._rules import gains
from gpuforest._rules.packing import relabelled, row_of, undrawn_entry
from gpuforest._rules.primitives import to_int
from gpuforest._training.recipe import Recipe, Targets
from gpuforest._training.scaling import rescale


class Output(NamedTuple):
    values: Array
    """float64 (rows)"""
    n_classes: int


class Task(NamedTuple):
    rows: Samples
    """Every row once, with a count of zero."""
    outputs: list[Output]
    distinct: Array
    """On the host, with several outputs: their distinct rows, scaled unless they are classes."""
    poisson: bool
    gain_factor: float
    """From the kernels' gains to the fall in the criterion's impurity, averaged over outputs."""
    units: Units

    @property
    def n_classes(self) -> int:
        """See `Table`."""
        return self.outputs[0].n_classes if len(self.outputs) == 1 else 0

    @property
    def width(self) -> int:
        """The values in a leaf's prediction."""
        return sum(max(output.n_classes, 1) for output in self.outputs)

    @property
    def response_bytes(self) -> int:
        return 8 * len(self.distinct) * self.width

    def responses(self) -> Array:
        """See `Table`. A column for each class can be large, so a fit first checks its budget."""
        responses = self.distinct
        if len(responses) and self.outputs[0].n_classes:
            first = running_total(np.array([output.n_classes for output in self.outputs]))
            responses = np.zeros((len(responses), self.width))
            np.put_along_axis(responses, self.distinct.astype(np.int64) + first[:-1], 1.0, axis=1)
        return backend_of(self.rows.entry).put(responses)

    def samples_for(self, output: Output, samples: Samples) -> Samples:
        """The same samples, as if `output` were the only one."""
        if len(self.outputs) == 1:
            return samples
        values = take(output.values, row_of(samples.entry))
        if not output.n_classes:
            return samples._replace(target=values)
        no_targets = backend_of(values).empty(0, "float64")
        return Samples(relabelled(samples.entry, to_int(values)), no_targets, samples.weight)


def make_task(backend: Backend, targets: Targets, recipe: Recipe) -> Task:
    targets, units = rescale(targets)
    columns = np.ascontiguousarray(targets.values.reshape(len(targets.values), -1).T)
    counts = np.broadcast_to(targets.n_classes, len(columns)).tolist()
    outputs = [Output(backend.put(column), n) for column, n in zip(columns, counts, strict=True)]
    poisson = recipe.search.criterion == gains.POISSON
    factor = (math.log(2.0) if poisson else 1.0) / len(outputs)

    none, entry = backend.empty(0, "float64"), backend.arange(columns.shape[1])
    weight = none if targets.weights is None else backend.put(targets.weights)
    distinct = np.empty((0, 1))
    if len(outputs) > 1:
        distinct, number = np.unique(targets.values, axis=0, return_inverse=True)
        rows = Samples(entry, backend.put(number.ravel().astype(np.float64)), weight)
        if not counts[0]:
            distinct, unit = _scaled(distinct, poisson)
            factor *= unit
    elif counts[0]:
        rows = Samples(undrawn_entry(entry, to_int(outputs[0].values)), none, weight)
    else:
        rows = Samples(entry, outputs[0].values, weight)
    return Task(rows, outputs, distinct, poisson, factor, units)


def _scaled(distinct: Array, poisson: bool) -> tuple[Array, float]:
    """Several targets as columns in [0, 1], and what that scaling does to a gain."""
    heights = distinct if poisson else distinct - distinct.min(axis=0)
    unit = math.ldexp(1.0, math.frexp(heights.max())[1])
    return np.ascontiguousarray(heights / unit), unit if poisson else unit * unit

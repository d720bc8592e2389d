"""Monotonic constraints, as bounds on the mean that each node hands down to its children."""

import math

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend
from gpuforest._arrays.operations import interleave, take, where_true
from gpuforest._kernels.contract import CATEGORICAL, Frontier, Kernels, Samples, Slices
from gpuforest._rules.gains import SQUARED_ERROR
from gpuforest._rules.primitives import to_float
from gpuforest._training.grown import Grown
from gpuforest._training.recipe import Job


def root_bounds(backend: Backend, n_trees: int, is_bounded: bool) -> Array:
    if not is_bounded:
        return backend.empty((n_trees, 0), "float64")
    ends = [backend.full(n_trees, end, "float64") for end in (-math.inf, math.inf)]
    return backend.xp.stack(ends, axis=1)


def for_search(job: Job, bounds: Array) -> Array:
    """Bounds on targets say nothing about a relabeller's labels. The leaves are still clipped."""
    if job.recipe.relabeller is None or not bounds.shape[1]:
        return bounds
    return root_bounds(job.kernels.backend, bounds.shape[0], True)


def _means(kernels: Kernels, samples: Samples, nodes: Slices) -> Array:
    """The mean target, or the probability of the second of two classes."""
    if samples.target.shape[0]:
        return kernels.summarise(samples, nodes, SQUARED_ERROR).value
    weights = kernels.class_weights(samples, nodes, 2)
    return to_float(weights[:, 1]) / to_float(weights[:, 0] + weights[:, 1])


def children_bounds(job: Job, samples: Samples, level: Grown, children: Frontier) -> Array:
    """A split on a monotonic column keeps its two sides apart at the midpoint of their means."""
    kernels = job.kernels
    xp = kernels.backend.xp
    if not level.nodes.bounds.shape[1]:
        return kernels.backend.empty((children.size.shape[0], 0), "float64")
    bounds = take(level.nodes.bounds, where_true(level.nodes.is_split))
    lower, upper = bounds[:, 0], bounds[:, 1]
    samples = job.task.samples_for(job.task.outputs[0], samples)
    means = _means(kernels, samples, Slices(children.start, children.size))
    middle = xp.minimum(xp.maximum(means[0::2] * 0.5 + means[1::2] * 0.5, lower), upper)
    kind = take(job.table.kinds, level.splits.column)
    rises, falls = (kind > 0) & (kind != CATEGORICAL), kind < 0
    lowers = interleave(xp.where(falls, middle, lower), xp.where(rises, middle, lower))
    uppers = interleave(xp.where(rises, middle, upper), xp.where(falls, middle, upper))
    return xp.stack([lowers, uppers], axis=1)

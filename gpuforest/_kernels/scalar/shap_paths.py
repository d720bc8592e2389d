"""What TreeSHAP needs to know about each split's path, for any row. See `shap.py` for terms."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import roots_sh_legendre

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, to_host
from gpuforest._kernels.scalar.traversal import column_of, label_at, leaf_values_of, value_row
from gpuforest._model.forest import LeafValues, Routes
from gpuforest._rules.primitives import element, maximum, minimum, product, to_int, unsigned
from gpuforest._rules.registry import rule

ALL_STEPS = 2**62
"""Only a GPU has to divide the steps for one tree among several calls."""


class PathStatistics(NamedTuple):
    """The splits of a range of trees. An *edge* is `2 * split + side`, where right is 1."""

    first_tree: int
    extent: Array
    """int32 (trees, 2): the most splits on a path, and the most distinct columns."""
    entry: Array
    """int32 (splits): the edge, within its tree, that leads to the split."""
    earlier: Array
    """int32 (splits): `2 * level + side` of the last split above on the same column, or 0."""
    level: Array
    """int32 (splits): 1 at a root."""
    n_columns: Array
    """int32 (splits): the distinct columns from the root to here."""
    outputs: Array
    """int64 (splits): the `output_bit` of each output that is not zero in some leaf below."""
    weight: Array
    fraction: Array
    prior: Array
    sources: Array
    """int32 (columns). Columns of one source are known together, and so count as one column."""


class Points(NamedTuple):
    """Each tree's `quadrature`, padded."""

    size: Array
    point: Array
    weight: Array


@functools.cache
def quadrature(n_columns: int) -> tuple[Array, Array]:
    """Gauss-Legendre points and weights on (0, 1), for paths of this many distinct columns.

    Half as many points are exact. Fewer suffice for very long paths: a polynomial whose Bernstein
    coefficients are bounded leaves an error of about `exp(-2 * points**2 / columns)`.
    """
    below_rounding = math.isqrt(20 * n_columns) + 1
    return roots_sh_legendre(max(1, min(-(-n_columns // 2), below_rounding)))


def points_for(backend: Backend, paths: PathStatistics) -> Points:
    rules = [quadrature(n_columns) for n_columns in to_host(paths.extent)[:, 1].tolist()]
    size = np.array([len(points) for points, _ in rules], np.int32)
    table = np.zeros((2, len(rules), size.max()))
    for tree, own in enumerate(rules):
        table[:, tree, : size[tree]] = own
    return Points(*map(backend.put, (size, *table)))


@rule
def output_bit(output: int) -> int:
    return 1 << (to_int(output) & 63)


@rule
def measure_paths(
    routes: Routes,
    leaves: LeafValues,
    leaf_weight: Array,
    tree: int,
    paths: PathStatistics,
    steps: tuple[int, int],
) -> None:
    """Take a range of steps. A tree has one for each split going up, then one going down."""
    first = element(routes.first_split, tree)
    n_splits = element(routes.first_split, tree + 1) - first
    base = first - element(routes.first_split, paths.first_tree)
    for step in range(steps[0], minimum(steps[1], n_splits)):
        split = n_splits - 1 - step  # Children come after their parents.
        left, total, outputs = 0.0, 0.0, 0
        for side in range(2):
            left, child = total, to_int(element(routes.children, 2 * (first + split) + side))
            if child >= 0:
                paths.entry[unsigned(base + child)] = 2 * split + side
                total += element(paths.weight, base + child)
                outputs |= element(paths.outputs, base + child)
            else:
                total += element(leaf_weight, first + tree + ~child)
                outputs |= _outputs_of(routes, leaves, tree, ~child)
        own = unsigned(base + split)
        paths.weight[own], paths.fraction[own], paths.outputs[own] = total, left / total, outputs

    extent = paths.extent[tree - paths.first_tree]
    for split in range(maximum(steps[0] - n_splits, 0), minimum(steps[1] - n_splits, n_splits)):
        _look_up_path(routes, first, base, split, paths)
        extent[0] = maximum(extent[0], element(paths.level, base + split))
        extent[1] = maximum(extent[1], element(paths.n_columns, base + split))


@rule
def _outputs_of(routes: Routes, leaves: LeafValues, tree: int, leaf: int) -> int:
    own = leaf_values_of(routes, leaves, tree)
    label = label_at(leaves, own, leaf)
    if label >= 0:
        return output_bit(label)
    outputs, row = 0, value_row(own, label)
    for output in range(leaves.values.shape[1]):
        outputs |= output_bit(output) if leaves.values[row, output] != 0.0 else 0
    return outputs


@rule
def _look_up_path(routes: Routes, first: int, base: int, split: int, paths: PathStatistics) -> None:
    """Fill in the statistics that follow from the splits above, which are finished."""
    level, n_columns, earlier, prior = 1, 1, 0, 1.0
    if split:
        parent = base + (element(paths.entry, base + split) >> 1)
        level += element(paths.level, parent)
        n_columns += element(paths.n_columns, parent)
    source, above = element(paths.sources, column_of(routes, first + split)), split
    while above and not earlier:
        edge = to_int(element(paths.entry, base + above))
        above, side = edge >> 1, edge & 1
        if element(paths.sources, column_of(routes, first + above)) == source:
            left = element(paths.fraction, base + above)
            prior = product(element(paths.prior, base + above), 1.0 - left if side else left)
            earlier, n_columns = 2 * element(paths.level, base + above) + side, n_columns - 1
    own = unsigned(base + split)
    paths.level[own], paths.n_columns[own] = level, n_columns
    paths.earlier[own], paths.prior[own] = earlier, prior
